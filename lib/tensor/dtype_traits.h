#ifndef RESTRIDE_TENSOR_DTYPE_TRAITS_H_
#define RESTRIDE_TENSOR_DTYPE_TRAITS_H_

#include <cstdint>
#include <optional>

#include "restride/dtype.h"

namespace restride::internal {

inline constexpr int64_t kMaxItemSize = 16;

enum class Kind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex };

Kind KindOf(Dtype dtype);

// False for a number cast to Dtype that names none.
bool IsKnown(Dtype dtype);

// NumPy's own dtype of this kind and size, so never bfloat16 or a float8.
std::optional<Dtype> NumpyDtype(Kind kind, int64_t item_size);

inline bool IsNumpyDtype(Dtype dtype) {
  return NumpyDtype(KindOf(dtype), ItemSize(dtype)) == dtype;
}

inline bool IsFloat8(Dtype dtype) { return KindOf(dtype) == Kind::kFloat && ItemSize(dtype) == 1; }

}  // namespace restride::internal

#endif  // RESTRIDE_TENSOR_DTYPE_TRAITS_H_
