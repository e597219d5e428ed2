#ifndef RESTRIDE_KERNELS_SHUFFLE_H_
#define RESTRIDE_KERNELS_SHUFFLE_H_

#include <cstdint>

#include "absl/types/span.h"
#include "kernels/copy_kernel.h"

namespace restride::internal {

// Plans byte shuffles for a row whose columns lie `src_step` bytes apart in the input. A column is
// the `width`-byte elements that the `inner` loops visit; in the output it is dense and fits
// kVectorBytes. This one table serves reversal, steps, channel order, interleaving and its inverse.
// Returns false if moving the elements one by one would be as quick.
bool PlanShuffle(int64_t width, absl::Span<const Dim> inner, int64_t src_step, int vector_bytes,
                 Shuffle& shuffle);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_SHUFFLE_H_
