#ifndef RESTRIDE_CLIENT_CLI_EXCERPT_H_
#define RESTRIDE_CLIENT_CLI_EXCERPT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "restride/ops.h"
#include "restride/shape.h"

namespace restride::cli {

// The elements of a tensor that NumPy would print.
class Excerpt {
 public:
  // Which items of an axis are shown.
  struct Axis {
    int64_t extent;
    int64_t head;  // this many from the start,
    int64_t tail;  // and these from the end
  };

  Excerpt() = default;
  explicit Excerpt(const TensorSpec& spec);

  // The next whole elements of the tensor.
  void Add(absl::Span<const std::byte> data);

  // In place of that: a chain that picks the elements from the tensor, and then its result.
  std::vector<Operation> Picks() const;
  void SetPicked(std::vector<std::byte> data) { kept_ = std::move(data); }

  // Once it has all its elements: what str() gives for the array.
  absl::StatusOr<std::string> Text() const;

 private:
  // Where the shown element of this number lies in the tensor, in elements.
  int64_t PlaceOf(int64_t number) const;

  Dtype dtype_{};
  std::vector<Axis> axes_;
  int64_t shown_count_ = 0;
  int64_t bytes_seen_ = 0;
  std::vector<std::byte> kept_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_EXCERPT_H_
