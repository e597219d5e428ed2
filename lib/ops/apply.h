// Each operation checks its arguments and rewrites the plan, in a file of its own. Messages name
// the field at fault; Compile adds the operation.
#ifndef RESTRIDE_OPS_APPLY_H_
#define RESTRIDE_OPS_APPLY_H_

#include "absl/status/status.h"
#include "base/errors.h"
#include "ops/builder.h"
#include "restride/ops.h"

namespace restride::internal {

absl::Status Apply(const ops::SliceByExpression& op, Builder& builder);
absl::Status Apply(const ops::SliceByBounds& op, Builder& builder);
absl::Status Apply(const ops::SliceByWindow& op, Builder& builder);
absl::Status Apply(const ops::SliceByView& op, Builder& builder);
absl::Status Apply(const ops::Reverse& op, Builder& builder);
absl::Status Apply(const ops::ReverseSequence& op, Builder& builder);
absl::Status Apply(const ops::Transpose& op, Builder& builder);
absl::Status Apply(const ops::SwapAxes& op, Builder& builder);
absl::Status Apply(const ops::Reshape& op, Builder& builder);
absl::Status Apply(const ops::Squeeze& op, Builder& builder);
absl::Status Apply(const ops::ExpandDims& op, Builder& builder);
absl::Status Apply(const ops::Broadcast& op, Builder& builder);
absl::Status Apply(const ops::Pad& op, Builder& builder);
absl::Status Apply(const ops::ToFormat& op, Builder& builder);
absl::Status Apply(const ops::FromFormat& op, Builder& builder);
absl::Status Apply(const ops::Cast& op, Builder& builder);
absl::Status Apply(const ops::Normalize& op, Builder& builder);
absl::Status Apply(const ops::Gather& op, Builder& builder);
absl::Status Apply(const ops::Windows& op, Builder& builder);
absl::Status Apply(const ops::ReverseWhere& op, Builder& builder);
absl::Status Apply(const ops::Clip& op, Builder& builder);
absl::Status Apply(const ops::Rescale& op, Builder& builder);
absl::Status Apply(const ops::Resize& op, Builder& builder);
absl::Status Apply(const ops::CenterCrop& op, Builder& builder);
absl::Status Apply(const ops::Warp& op, Builder& builder);
absl::Status Apply(const ops::Lookup& op, Builder& builder);
absl::Status Apply(const ops::Autocontrast& op, Builder& builder);
absl::Status Apply(const ops::Equalize& op, Builder& builder);
absl::Status Apply(const ops::Grey& op, Builder& builder);
absl::Status Apply(const ops::Blend& op, Builder& builder);
absl::Status Apply(const ops::ShiftHue& op, Builder& builder);
absl::Status Apply(const ops::Blur& op, Builder& builder);
absl::Status Apply(const ops::Erase& op, Builder& builder);
absl::Status Apply(const ops::Reduce& op, Builder& builder);
absl::Status Apply(const ops::Histogram& op, Builder& builder);
absl::Status Apply(const ops::Unary& op, Builder& builder);
absl::Status Apply(const ops::Binary& op, Builder& builder);
absl::Status Apply(const ops::AddNoise& op, Builder& builder);
absl::Status Apply(const ops::Unpack& op, Builder& builder);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_APPLY_H_
