// NumPy's arithmetic on single elements, as loops for a Step. A NaN that one of them computes is
// always the same NaN.
#ifndef RESTRIDE_KERNELS_ARITHMETIC_H_
#define RESTRIDE_KERNELS_ARITHMETIC_H_

#include "kernels/convert.h"
#include "restride/ops.h"

namespace restride::internal {

// Both are for bool, the integers, float32 and float64, and give that dtype. They are null where
// NumPy has no such loop.

ConvertKernel UnaryKernel(ops::UnaryFunction function, Dtype dtype);

// It computes function(src, first), or if `swapped`, function(first, src). An integer's exponent
// must not be negative.
CombineKernel BinaryKernel(ops::BinaryFunction function, Dtype dtype, bool swapped);

// The rest are for float32 and float64.

ConvertKernel SquareKernel(Dtype dtype);

// NaN in place of a value that equals either operand.
CombineKernel MaskKernel(Dtype dtype);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_ARITHMETIC_H_
