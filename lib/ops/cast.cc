#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Cast& op, Builder& builder) {
  RETURN_IF_ERROR(ByteCount({op.dtype, builder.shape()}).status());
  const Kind kind = KindOf(op.dtype);
  if (KindOf(builder.dtype()) == Kind::kComplex && kind != Kind::kComplex && kind != Kind::kBool) {
    return Invalid("dtype %s would drop the imaginary part of %s; use a complex dtype or bool",
                   DtypeName(op.dtype), DtypeName(builder.dtype()));
  }
  if (op.saturate && !IsFloat8(op.dtype)) {
    return Invalid("saturate is set for dtype %s; only the float8 dtypes take it",
                   DtypeName(op.dtype));
  }
  for (const auto& [kernel, result] : CastKernels(builder.dtype(), op.dtype, op.saturate)) {
    RETURN_IF_ERROR(
        builder.AddStep({absl::StrFormat("cast to %s", DtypeName(result)), result, kernel}));
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
