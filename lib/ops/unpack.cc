#include <algorithm>
#include <vector>

#include "kernels/arithmetic.h"
#include "ops/apply.h"
#include "ops/scalar.h"

namespace restride::internal {
namespace {

// xarray's choice, unless the result has room for more.
Dtype UnpackingDtype(const Packing& packing, Dtype result) {
  const bool fits = ItemSize(packing.stored) <= (KindOf(packing.stored) == Kind::kFloat ? 4 : 2);
  const bool scales = packing.scale || packing.offset;
  return fits && (!scales || (packing.is_single && result != Dtype::kFloat64)) ? Dtype::kFloat32
                                                                               : Dtype::kFloat64;
}

absl::Status AddUnpackingSteps(const Packing& packing, Dtype result, Builder& builder) {
  if (!packing.fault.empty()) return Invalid("%s", packing.fault);
  const Dtype working = UnpackingDtype(packing, result);
  RETURN_IF_ERROR(Apply(ops::Cast{packing.stored}, builder));
  if (packing.missing.empty() && !packing.scale && !packing.offset) return absl::OkStatus();
  RETURN_IF_ERROR(Apply(ops::Cast{working}, builder));
  std::vector<double> missing = packing.missing;
  // Rounded, it would match what it does not equal.
  std::erase_if(missing, [&](double value) {
    return working == Dtype::kFloat32 && static_cast<float>(value) != value;
  });
  for (size_t i = 0; i < missing.size(); i += 2) {
    RETURN_IF_ERROR(builder.AddStep(
        {.description = "mask missing values",
         .result = working,
         .combine = MaskKernel(working),
         .first = Operands({missing[i]}, 1, working),
         .second = Operands({missing[std::min(i + 1, missing.size() - 1)]}, 1, working)}));
  }
  if (!packing.scale && !packing.offset) return absl::OkStatus();
  // Adding this zero changes nothing, not even the sign of another.
  return Apply(ops::Rescale{packing.scale.value_or(1), packing.offset.value_or(-0.0)}, builder);
}

}  // namespace

absl::Status Apply(const ops::Unpack& op, Builder& builder) {
  RETURN_IF_ERROR(ByteCount({op.dtype, builder.shape()}).status());
  if (KindOf(op.dtype) != Kind::kFloat) {
    return Invalid("dtype is %s; it must be a floating one, such as float32", DtypeName(op.dtype));
  }
  if (KindOf(builder.dtype()) == Kind::kComplex) {
    return Invalid("the input is %s; only real numbers can be unpacked",
                   DtypeName(builder.dtype()));
  }
  const auto packing = builder.TakePacking();
  if (!packing) {
    return Invalid(
        "the values are no longer the stored ones; unpack once, before anything that casts, "
        "computes or fills");
  }
  if (*packing != nullptr) RETURN_IF_ERROR(AddUnpackingSteps(**packing, op.dtype, builder));
  return Apply(ops::Cast{op.dtype}, builder);
}

}  // namespace restride::internal
