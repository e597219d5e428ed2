// A pass that moves elements and changes their values. Nothing here changes once the builder has
// finished.
#ifndef RESTRIDE_PLAN_STAGE_H_
#define RESTRIDE_PLAN_STAGE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/byte_range.h"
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
  Offsets() = default;
  explicit Offsets(std::vector<int64_t> values)
      : values_(std::move(values)), hulls_(size(), [this](int64_t i) { return Item(i); }) {}

  const int64_t* data() const { return values_.data(); }
  int64_t size() const { return std::ssize(values_); }

  // The least and the greatest of those in an interval of picks.
  Interval Over(Interval picks) const {
    const ByteRange hull =
        hulls_.Over(picks.low, picks.high + 1, [this](int64_t i) { return Item(i); });
    return {hull.begin, hull.end - 1};
  }

 private:
  ByteRange Item(int64_t i) const { return {values_[i], values_[i] + 1}; }

  std::vector<int64_t> values_;
  HullIndex hulls_;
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
