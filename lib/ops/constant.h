#ifndef RESTRIDE_OPS_CONSTANT_H_
#define RESTRIDE_OPS_CONSTANT_H_

#include "ops/apply.h"
#include "plan/element.h"

namespace restride::internal {

// Makes a tensor that has one value throughout, of one that is empty and not complex.
inline absl::Status FillFromNothing(const TensorSpec& output, double value, Builder& builder) {
  RETURN_IF_ERROR(ByteCount(output).status());
  ASSIGN_OR_RETURN(const Element element, ToElement(value, output.dtype));
  RETURN_IF_ERROR(builder.Reshape({0}));
  RETURN_IF_ERROR(Apply(ops::Cast{output.dtype}, builder));
  RETURN_IF_ERROR(builder.PadAxis(0, ElementCount(output.shape), 0, element));
  return builder.Reshape(output.shape);
}

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_CONSTANT_H_
