// Hands the patches of a tiled pass to a kernel that knows two or three axes.
#ifndef RESTRIDE_OPS_PLANES_H_
#define RESTRIDE_OPS_PLANES_H_

#include <cstdint>

#include "exec/tiled_pass.h"
#include "kernels/plane.h"

namespace restride::internal {

// A last axis that a kernel does not work along is kept whole if it is this short.
inline constexpr int64_t kMostWholeChannels = 4;

// The last axis holds the channels of a pixel, unless it is the columns.
struct PlaneAxes {
  int rows;  // before the columns, or -1 for a single row
  int columns;
  int layers = -1;  // before the rows, or -1 for a single layer
};

template <typename Byte>
PixelPlane<Byte> FirstPlaneOf(const Patch<Byte>& patch, PlaneAxes axes, int64_t item_bytes) {
  const Region& region = patch.region;
  const auto along = [&](int axis) {
    if (axis < 0) return PlaneAxis();
    return PlaneAxis{region.first[axis], region.count[axis], patch.strides[axis] * item_bytes};
  };
  const bool has_channels = axes.columns + 1 < std::ssize(region.count);
  return {patch.data, along(axes.layers), along(axes.rows), along(axes.columns),
          has_channels ? region.count.back() : 1};
}

// Calls visit(input, output, index) for each position on the other axes, on which the two patches
// are alike. `index` is that of the output plane's first element in the tensor.
template <typename Visitor>
void ForEachPlane(const TiledPass::Terms& terms, const TiledPass::Task& task, PlaneAxes axes,
                  Visitor visit) {
  const int64_t input_bytes = ItemSize(terms.input.dtype);
  const int64_t output_bytes = ItemSize(terms.output.dtype);
  const Region& region = task.output.region;
  const bool has_input = task.input.region.elements() > 0;
  InputPlane input = FirstPlaneOf(task.input, axes, input_bytes);
  OutputPlane output = FirstPlaneOf(task.output, axes, output_bytes);
  Strides index = region.first;
  for (int axis = 0; axis >= 0;) {
    visit(input, output, index);
    for (axis = static_cast<int>(index.size()) - 2; axis >= 0; --axis) {
      if (axis == axes.layers || axis == axes.rows || axis == axes.columns) continue;
      const bool at_end = index[axis] + 1 == region.first[axis] + region.count[axis];
      const int64_t step = at_end ? 1 - region.count[axis] : 1;
      index[axis] += step;
      if (has_input) input.data += step * task.input.strides[axis] * input_bytes;
      output.data += step * task.output.strides[axis] * output_bytes;
      if (!at_end) break;
    }
  }
}

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_PLANES_H_
