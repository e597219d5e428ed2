#ifndef RESTRIDE_KERNELS_WARP_H_
#define RESTRIDE_KERNELS_WARP_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/affine_map.h"
#include "kernels/plane.h"
#include "kernels/real_form.h"

namespace restride::internal {

struct WarpRule {
  AffineMap map;
  std::array<int64_t, AffineMap::kAxes> extents{};  // of the input
  int axes = 2;                                     // or 3, with the layers
  int taps = 1;  // on each axis: 1 (nearest), 2, or with two axes 4 (cubic)
  int64_t item_bytes = 0;
  std::optional<RealForm> form;  // with several taps
  bool truncate = false;

  int first_axis() const { return AffineMap::kAxes - axes; }

  // From a position back to that of its first tap, whose fraction gives the weights.
  int64_t lead() const { return (taps - 1) * (map.one() / 2); }
};

// What a pixel outside the input gets.
struct WarpFill {
  const std::byte* data;
  int64_t stride_bytes;  // between channels; 0 if they are alike
};

// `input` holds every tap of `output` that lies in the tensor, and spans at most 1 GiB.
//
// Bytes on two axes are blended with weights of 14 bits that add up to 1, along the rows first,
// whose sums keep 6 bits of fraction. All else is blended in floats in the same order, and float64
// needs a map with kFineFractionBits. A tap of weight 0 does not count, and all NaNs come out
// alike.
void WarpPlane(const WarpRule& rule, const InputPlane& input, WarpFill fill,
               const OutputPlane& output);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_WARP_H_
