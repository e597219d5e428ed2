#ifndef RESTRIDE_CLIENT_CPP_RESULT_CURSOR_H_
#define RESTRIDE_CLIENT_CPP_RESULT_CURSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "restride/client.h"

namespace restride::internal {

// Tells which result each byte that a Sink takes belongs to. The results take turns: one each for a
// batch, and one for every sample of a map. Several results must be read from their start.
class ResultCursor {
 public:
  struct Piece {
    size_t result;
    absl::Span<const std::byte> data;  // the next bytes of that result
  };

  ResultCursor() = default;
  explicit ResultCursor(const ResultInfo& info) {
    for (const TensorSpec& spec : info.specs) {
      turn_bytes_.push_back(*ByteCount(spec) / std::max<int64_t>(info.sample_count, 1));
    }
  }

  // From the front of `data`, which must not be empty.
  Piece Take(absl::Span<const std::byte>& data) {
    while (taken_ == turn_bytes_[current_]) {
      current_ = (current_ + 1) % turn_bytes_.size();
      taken_ = 0;
    }
    const Piece piece{current_, data.subspan(0, turn_bytes_[current_] - taken_)};
    taken_ += piece.data.size();
    data.remove_prefix(piece.data.size());
    return piece;
  }

 private:
  std::vector<size_t> turn_bytes_;
  size_t current_ = 0;
  size_t taken_ = 0;  // in this turn
};

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_RESULT_CURSOR_H_
