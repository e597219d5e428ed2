// Copying and filling regions, for the tiled passes that do little else.
#ifndef RESTRIDE_OPS_PATCHES_H_
#define RESTRIDE_OPS_PATCHES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "exec/tiled_pass.h"
#include "kernels/copier.h"
#include "ops/spatial.h"

namespace restride::internal {

// What lies in both. Even if that is nothing, it lies within `bounds`.
inline Region Overlap(Region region, const Region& bounds) {
  for (size_t axis = 0; axis < region.first.size(); ++axis) {
    const int64_t low = bounds.first[axis];
    const int64_t high = low + bounds.count[axis];
    const int64_t end = std::clamp(region.first[axis] + region.count[axis], low, high);
    region.first[axis] = std::clamp(region.first[axis], low, high);
    region.count[axis] = end - region.first[axis];
  }
  return region;
}

// Writes a part of the patch's region, which may be empty. The first element is at `from`, and
// neighbours are `strides` elements apart there.
inline void WritePart(const OutputPatch& patch, const Region& part, int64_t width,
                      const std::byte* from, const Strides& strides) {
  if (part.elements() == 0) return;
  std::byte* to = patch.data;
  Dims dims;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    to += (part.first[axis] - patch.region.first[axis]) * patch.strides[axis] * width;
    dims.push_back({part.count[axis], patch.strides[axis] * width, strides[axis] * width});
  }
  Copier::Shared(width, dims)->Run(to, from);
}

// Calls visit(first, count, data) for the longest runs of a part of the patch's region whose
// elements are neighbours both there and in the tensor. `first` is a position in the flattened
// tensor.
template <typename Visitor>
void ForEachRunOf(const OutputPatch& patch, const Region& part, const TensorSpec& tensor,
                  Visitor visit) {
  const Strides positions = StridesOf(tensor.shape);
  Piece runs{};
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    runs.origin.dst += (part.first[axis] - patch.region.first[axis]) * patch.strides[axis];
    runs.origin.src += part.first[axis] * positions[axis];
    runs.loops.push_back({part.count[axis], {.dst = patch.strides[axis], .src = positions[axis]}});
  }
  Simplify(runs);
  int64_t length = 1;
  if (!runs.loops.empty() && runs.loops.back().step == Coord{.dst = 1, .src = 1}) {
    length = runs.loops.back().extent;
    runs.loops.pop_back();
  }
  const int64_t width = ItemSize(tensor.dtype);
  ForEachOrigin(runs.loops, runs.origin,
                [&](const Coord& at) { visit(at.src, length, patch.data + (at.dst * width)); });
}

// Immutable, so thread-safe.
class Filler {
 public:
  Filler(const ChannelFill& fill, Dtype dtype)
      : width_(ItemSize(dtype)), channel_axis_(fill.channel_axis) {
    for (const Element& value : fill.values) {
      values_.insert(values_.end(), value.begin(), value.begin() + width_);
    }
  }

  void Run(const OutputPatch& patch, const Region& part) const {
    Strides strides(part.first.size());
    const std::byte* from = values_.data();
    if (channel_axis_ >= 0) {
      strides[channel_axis_] = 1;
      from += part.first[channel_axis_] * width_;
    }
    WritePart(patch, part, width_, from, strides);
  }

 private:
  int64_t width_;
  int channel_axis_;
  std::vector<std::byte> values_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_PATCHES_H_
