#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Squeeze& op, Builder& builder) {
  ASSIGN_OR_ANNOTATE(Shape shape, DropAxes(builder.shape(), op.axes), "axes");
  if (op.all_axes) {
    if (!op.axes.empty()) {
      return Invalid("axes is %s and all_axes is set; give one", ToString(op.axes));
    }
    std::erase(shape, 1);
  }
  for (const int64_t axis : op.axes) {
    const int64_t extent = builder.shape()[*CanonicalAxis(axis, builder.rank())];
    if (extent != 1) {
      return Invalid("axes: axis %d of shape %s has extent %d; only extent 1 can be removed", axis,
                     ToString(builder.shape()), extent);
    }
  }
  return builder.Reshape(std::move(shape));
}

}  // namespace restride::internal
