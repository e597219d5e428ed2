#ifndef RESTRIDE_PLAN_ELEMENT_H_
#define RESTRIDE_PLAN_ELEMENT_H_

#include "absl/status/statusor.h"
#include "plan/stage.h"
#include "restride/ops.h"

namespace restride::internal {

// Floating and complex dtypes round the value as a cast would. The others refuse a value that they
// cannot hold exactly. The bytes past the item size are 0.
absl::StatusOr<Element> ToElement(const ops::Scalar& scalar, Dtype dtype);

}  // namespace restride::internal

#endif  // RESTRIDE_PLAN_ELEMENT_H_
