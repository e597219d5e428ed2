#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Broadcast& op, Builder& builder) {
  RETURN_IF_ERROR(ByteCount({builder.dtype(), op.shape}).status());
  const Shape original = builder.shape();
  if (op.shape.size() < original.size()) {
    return Invalid("shape %s has fewer axes than the input's %s", ToString(op.shape),
                   ToString(original));
  }
  Shape raised = original;
  raised.insert(raised.begin(), op.shape.size() - original.size(), 1);
  RETURN_IF_ERROR(builder.Reshape(raised));
  for (int axis = 0; axis < builder.rank(); ++axis) {
    const int64_t extent = op.shape[axis];
    if (raised[axis] == extent) continue;
    if (raised[axis] != 1) {
      return Invalid(
          "the input's %s does not broadcast to shape %s: on axis %d its extent is %d, and must be "
          "1 or %d",
          ToString(original), ToString(op.shape), axis - builder.rank(), raised[axis], extent);
    }
    RETURN_IF_ERROR(builder.RemapAxis(axis, extent, {{.count = 1, .repeats = extent}}));
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
