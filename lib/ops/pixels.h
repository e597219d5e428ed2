// What the operations on the values of a picture's pixels share.
#ifndef RESTRIDE_OPS_PIXELS_H_
#define RESTRIDE_OPS_PIXELS_H_

#include <cstddef>
#include <cstdint>

#include "base/errors.h"
#include "exec/tiled_pass.h"
#include "ops/builder.h"

namespace restride::internal {

inline absl::Status CheckPicture(const Builder& builder) {
  const Shape& shape = builder.shape();
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
  const bool has_pixels = shape.size() == 3 && is_channels(shape[2]);
  if (has_pixels && builder.dtype() == Dtype::kUint8) return absl::OkStatus();
  const char* advice = "";
  if (has_pixels) {
    advice = "; put this operation before the cast";
  } else if (shape.size() == 2) {
    advice = "; give a grey picture a last axis of extent 1";
  } else if (shape.size() == 3 && is_channels(shape[0])) {
    advice = "; if the channels come first, transpose with axes=[1, 2, 0]";
  } else if (shape.size() > 3) {
    advice = "; for a batch, apply it to each picture before they are stacked";
  }
  return Invalid(
      "it needs a picture, which is uint8 of height, width, and 1 or 3 channels; got %s%s",
      ToString(TensorSpec{builder.dtype(), shape}), advice);
}

inline const uint8_t* BytesOf(const InputPatch& patch) {
  return reinterpret_cast<const uint8_t*>(patch.data);
}

inline uint8_t* BytesOf(const OutputPatch& patch) { return reinterpret_cast<uint8_t*>(patch.data); }

// Calls visit(offset in `a`, offset in `b`, pixels) for each run of pixels that has no gap in
// either patch. A pixel is the last axis, and on the others the two have the same region.
template <typename A, typename B, typename Visit>
void ForEachPixelRun(const Patch<A>& a, const Patch<B>& b, Visit visit) {
  const Strides& count = a.region.count;
  size_t outer = count.size() - 1;
  int64_t pixels = 1;
  for (; outer > 0; pixels *= count[--outer]) {
    const bool dense = a.strides[outer - 1] == pixels * count.back() &&
                       b.strides[outer - 1] == pixels * b.region.count.back();
    if (!dense && count[outer - 1] > 1) break;
  }
  const auto walk = [&](const auto& self, size_t axis, int64_t in_a, int64_t in_b) -> void {
    if (axis == outer) return visit(in_a, in_b, pixels);
    for (int64_t i = 0; i < count[axis]; ++i) {
      self(self, axis + 1, in_a + (i * a.strides[axis]), in_b + (i * b.strides[axis]));
    }
  };
  walk(walk, 0, 0, 0);
}

// Calls kernel(input, output, pixels) for each run of a task whose pixels keep their places.
template <typename Kernel>
void MapPixels(const TiledPass::Task& task, Kernel kernel) {
  ForEachPixelRun(task.input, task.output, [&](int64_t from, int64_t to, int64_t pixels) {
    kernel(BytesOf(task.input) + from, BytesOf(task.output) + to, pixels);
  });
}

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_PIXELS_H_
