#ifndef RESTRIDE_PROMOTION_H_
#define RESTRIDE_PROMOTION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "restride/dtype.h"

namespace restride {

enum class PromotionRules : uint8_t {
  kTorch = 1,  // torch.promote_types, folded from left to right
  kNumpy,      // numpy.result_type, over all operands at once
};

// The dtype of an operation on operands of these dtypes. INVALID_ARGUMENT if there are none, or
// if the rules give two of them no common type.
absl::StatusOr<Dtype> PromoteDtypes(absl::Span<const Dtype> dtypes,
                                    PromotionRules rules = PromotionRules::kTorch);

}  // namespace restride

#endif  // RESTRIDE_PROMOTION_H_
