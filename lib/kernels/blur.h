#ifndef RESTRIDE_KERNELS_BLUR_H_
#define RESTRIDE_KERNELS_BLUR_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/plane.h"
#include "kernels/real_form.h"

namespace restride::internal {

inline constexpr int64_t kMostBlurRadius = 128;

// A symmetric filter on an axis that is reflected about its first and last elements.
struct BlurAxis {
  std::vector<double> weights = {1};  // from the middle outwards; no more than `extent`
  int64_t extent = 1;

  int64_t radius() const { return std::ssize(weights) - 1; }
};

struct BlurRule {
  BlurAxis rows;
  BlurAxis columns;
  RealForm input;
  RealForm output;  // with the same reals
};

int64_t BlurScratchBytes(const BlurRule& rule);

// `input` holds all of the tensor that is within the radii of `output`.
//
// The sums are in the reals, along each row first, and from the middle outwards. Integers are
// rounded at the end, with halves to even. All NaNs come out alike.
void BlurPlane(const BlurRule& rule, const InputPlane& input, const OutputPlane& output,
               std::byte* scratch);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_BLUR_H_
