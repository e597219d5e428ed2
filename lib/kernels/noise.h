// Gaussian noise that is a function of a seed and a position. Its bits are part of the contract.
#ifndef RESTRIDE_KERNELS_NOISE_H_
#define RESTRIDE_KERNELS_NOISE_H_

#include <cstddef>
#include <cstdint>

#include "kernels/real_form.h"
#include "restride/dtype.h"

namespace restride::internal {

// Writes the values of `count` positions from `first` on, with mean 0 and deviation 1. `dst` needs
// no alignment. The dtype is float32, or float64 for the same numbers.
void GaussianNoise(Dtype dtype, uint64_t seed, int64_t first, int64_t count, std::byte* dst);

// Adds `stddev` times those values to floats, in float64. NaNs and infinities stay.
void AddGaussianNoise(const RealForm& form, double stddev, uint64_t seed, int64_t first,
                      int64_t count, std::byte* data);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_NOISE_H_
