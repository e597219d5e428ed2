#ifndef RESTRIDE_KERNELS_WARP_H_
#define RESTRIDE_KERNELS_WARP_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/affine_map.h"
#include "kernels/plane.h"

namespace restride::internal {

struct WarpRule {
  AffineMap map;
  std::array<int64_t, AffineMap::kAxes> extents;  // of the input
  int taps;                                       // on each axis: 1 (nearest), 2 or 4 (cubic)
  int64_t item_bytes;                             // with several taps, uint8's or float32's
  bool truncate;

  // From a position back to that of its first tap, whose fraction gives the weights.
  int32_t lead() const { return (taps - 1) * (AffineMap::kOne / 2); }
};

// What a pixel outside the input gets.
struct WarpFill {
  const std::byte* data;
  int64_t stride_bytes;  // between channels; 0 if they are alike
};

// `input` holds every tap of `output` that lies in the tensor, and spans at most 1 GiB.
//
// Bytes are blended with weights of 14 bits that add up to 1, along the rows first, whose sums keep
// 6 bits of fraction. Floats are blended in the same order, and all their NaNs come out alike.
void WarpPlane(const WarpRule& rule, const InputPlane& input, WarpFill fill,
               const OutputPlane& output);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_WARP_H_
