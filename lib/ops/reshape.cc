#include <algorithm>

#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Reshape& op, Builder& builder) {
  if (std::ranges::count(op.shape, -1) > 1) {
    return Invalid("shape %s has several extents of -1; one is allowed", ToString(op.shape));
  }
  Shape shape = op.shape;
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  ASSIGN_OR_RETURN(const int64_t known, ByteCount({Dtype::kUint8, shape}));
  const int64_t count = ElementCount(builder.shape());
  if (unknown != shape.end()) {
    if (known == 0) return Invalid("shape %s has a 0, which leaves -1 open", ToString(op.shape));
    *unknown = count / known;
  }
  if (ElementCount(shape) != count) {
    return Invalid("shape %s cannot hold exactly the %d elements of shape %s", ToString(op.shape),
                   count, ToString(builder.shape()));
  }
  return builder.Reshape(std::move(shape));
}

}  // namespace restride::internal
