// A pass that moves elements and changes their values. Nothing here changes once the builder has
// finished.
#ifndef RESTRIDE_PLAN_STAGE_H_
#define RESTRIDE_PLAN_STAGE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/convert.h"
#include "plan/piece.h"
#include "restride/shape.h"
#include "tensor/dtype_traits.h"
#include "tensor/extents.h"

namespace restride::internal {

// The bytes of one element, of any dtype.
using Element = std::array<std::byte, kMaxItemSize>;

// A change of values, applied to each tile while it is in cache. One of the kernels is set.
struct Step {
  std::string description;
  Dtype result;
  ConvertKernel convert = nullptr;
  CombineKernel combine = nullptr;
  // Its operands, as elements of dtype `result`: one in each, or one for each channel.
  std::vector<std::byte> first{};
  std::vector<std::byte> second{};
  bool per_channel = false;
};

// A pad's constant. It skips the steps that came before the pad.
struct Fill {
  Element value;
  size_t first_step;
};

// Where each gathered item lies in the input, in elements. Immutable, so thread-safe.
class Offsets {
 public:
  // Adds to some offsets, which are 0 and begin with that of pick `first`.
  using Locate = absl::FunctionRef<absl::Status(int64_t first, absl::Span<int64_t> offsets)>;

  // Each offset is a position times the stride.
  struct Table {
    const int64_t* positions = nullptr;
    int64_t stride = 1;

    int64_t operator[](int64_t pick) const { return positions[pick] * stride; }
  };

  // Has a few at a time located, so that they go to memory only once.
  static absl::StatusOr<Offsets> Make(int64_t count, Locate locate);

  // Makes no copy, so `positions` must outlive the result. Absent unless all are in [0, end).
  static std::optional<Offsets> Borrow(absl::Span<const int64_t> positions, int64_t end,
                                       int64_t stride);

  Table data() const { return {positions().data(), stride_}; }
  int64_t size() const { return std::ssize(positions()); }

  // The least and the greatest of those in an interval of picks.
  Interval Over(Interval picks) const;

 private:
  absl::Span<const int64_t> positions() const { return owned_.empty() ? borrowed_ : owned_; }
  void NoteBlock(absl::Span<const int64_t> block);

  std::vector<int64_t> owned_;
  absl::Span<const int64_t> borrowed_;
  int64_t stride_ = 1;
  // Of each block of positions.
  std::vector<int64_t> least_;
  std::vector<int64_t> greatest_;
};

// One pass over memory.
struct Stage {
  TensorSpec input;
  TensorSpec output;
  std::vector<Piece> pieces{};  // disjoint, and together they cover the output
  std::vector<Step> steps{};
  std::vector<Fill> fills{};
  std::vector<int64_t> lengths{};  // by Coord::row; empty unless sequences are reversed
  int64_t sequence_extent = 0;     // Coord::time is below this
  Offsets offsets{};               // by Coord::pick; empty unless items are gathered
  // If not 0, the pieces are too many to look through, and are bands from left to right across rows
  // of this many elements.
  int64_t banded_row = 0;

  int64_t ItemSizeBefore(size_t step) const {
    return ItemSize(step == 0 ? input.dtype : steps[step - 1].result);
  }
  int64_t input_bytes() const { return ElementCount(input.shape) * ItemSize(input.dtype); }
  int64_t output_bytes() const { return ElementCount(output.shape) * ItemSize(output.dtype); }
};

// Whether each element keeps its place, whatever the steps make of it.
bool MovesNothing(const Stage& stage);

// Whether the stage's output has the very bytes of its input.
bool IsIdentity(const Stage& stage);

// The memory that it takes, less its offsets, which are charged for before they are made.
int64_t Footprint(const Stage& stage);

// For people to read: a few lines, each indented.
std::string Describe(const Stage& stage);

}  // namespace restride::internal

#endif  // RESTRIDE_PLAN_STAGE_H_
