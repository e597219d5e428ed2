// Kernels for AVX-512 with VBMI, which can put any of 64 bytes anywhere. Highway 1.0 has no name
// for that. Only VectorKernels may hand them out, since it knows the CPU.
#ifndef RESTRIDE_KERNELS_WIDE_KERNELS_H_
#define RESTRIDE_KERNELS_WIDE_KERNELS_H_

#include "kernels/copy_kernel.h"

namespace restride::internal {

extern const ShuffleKernels kWideShuffles;

void ReverseSequencesWide(const Sequences& sequences);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_WIDE_KERNELS_H_
