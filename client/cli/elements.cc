#include "client/cli/elements.h"

#include "base/errors.h"
#include "restride/plan.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {
namespace {

template <typename Wide>
absl::StatusOr<Elements> CastTo(Dtype wide, Dtype dtype, absl::Span<const std::byte> data) {
  std::vector<Wide> values(data.size() / ItemSize(dtype));
  ASSIGN_OR_RETURN(const Plan plan, Plan::Create({dtype, {std::ssize(values)}}, {ops::Cast{wide}}));
  RETURN_IF_ERROR(plan.Execute(
      data, {reinterpret_cast<std::byte*>(values.data()), values.size() * sizeof(Wide)}));
  return values;
}

}  // namespace

absl::StatusOr<Elements> Widen(Dtype dtype, absl::Span<const std::byte> data) {
  switch (internal::KindOf(dtype)) {
    case internal::Kind::kUnsigned:
      return CastTo<uint64_t>(Dtype::kUint64, dtype, data);
    case internal::Kind::kFloat:
      return CastTo<double>(Dtype::kFloat64, dtype, data);
    case internal::Kind::kComplex:
      return CastTo<std::complex<double>>(Dtype::kComplex128, dtype, data);
    default:
      return CastTo<int64_t>(Dtype::kInt64, dtype, data);
  }
}

}  // namespace restride::cli
