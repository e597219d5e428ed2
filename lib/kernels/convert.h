// Loops that change values. They need no alignment, their buffers must not overlap, and they give
// the same bits on every CPU.
#ifndef RESTRIDE_KERNELS_CONVERT_H_
#define RESTRIDE_KERNELS_CONVERT_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "restride/dtype.h"

namespace restride::internal {

using ConvertKernel = void (*)(std::byte* dst, const std::byte* src, int64_t count);
using NormalizeKernel = void (*)(std::byte* dst, const std::byte* src, const std::byte* mean,
                                 const std::byte* stddev, int64_t count);

struct Conversion {
  ConvertKernel kernel;
  Dtype result;
};

// The loops that take `from` to `to` when run in order: none, one, or two by way of float32.
// `from` may be complex only if `to` is complex or bool.
absl::InlinedVector<Conversion, 2> CastKernels(Dtype from, Dtype to, bool saturate);

// Turns big-endian elements into little-endian ones. The item size is above 1.
ConvertKernel ByteSwapKernel(Dtype dtype);

// Kernels for the best instruction set of this CPU.
struct FloatKernels {
  // Each is null for a dtype other than uint8, float16, bfloat16 and the float8 types.
  ConvertKernel (*to_float32)(Dtype from);
  ConvertKernel (*from_float32)(Dtype to, bool saturate);
  // `mean` and `stddev` have an element for each one of `src`.
  NormalizeKernel normalize_float32;
  NormalizeKernel normalize_float64;
};
const FloatKernels& GetFloatKernels();

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_CONVERT_H_
