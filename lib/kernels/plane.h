// What the kernels that work along two or three axes see of a tensor.
#ifndef RESTRIDE_KERNELS_PLANE_H_
#define RESTRIDE_KERNELS_PLANE_H_

#include <cstddef>
#include <cstdint>

namespace restride::internal {

struct PlaneAxis {
  int64_t first = 0;  // in the tensor
  int64_t count = 1;
  int64_t stride_bytes = 0;

  int64_t last() const { return first + count - 1; }
};

// A box of pixels, each of which is some adjacent elements. It has no padding and no alignment.
template <typename Byte>
struct PixelPlane {
  Byte* data;        // the box's first pixel
  PlaneAxis layers;  // one, unless the kernel works on volumes
  PlaneAxis rows;
  PlaneAxis columns;
  int64_t channels;
};

using InputPlane = PixelPlane<const std::byte>;
using OutputPlane = PixelPlane<std::byte>;

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_PLANE_H_
