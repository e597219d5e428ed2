#ifndef RESTRIDE_DTYPE_H_
#define RESTRIDE_DTYPE_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace restride {

// Element types. The numbers are those of the enum restride.v1.Dtype.
enum class Dtype : uint8_t {
  kBool = 1,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kFloat8E4m3fn,
  kFloat8E5m2,
};

absl::Span<const Dtype> AllDtypes();

// Bytes per element.
int64_t ItemSize(Dtype dtype);

// The name as NumPy and ml_dtypes spell it.
std::string_view DtypeName(Dtype dtype);

// Takes those names in any letter case, and short ones such as "fp16", "half" and "bf16".
absl::StatusOr<Dtype> ParseDtype(std::string_view name);

}  // namespace restride

#endif  // RESTRIDE_DTYPE_H_
