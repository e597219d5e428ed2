#include <numeric>

#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Reverse& op, Builder& builder) {
  ASSIGN_OR_ANNOTATE(std::vector<int> axes, CanonicalAxes(op.axes, builder.rank()), "axes");
  if (op.all_axes) {
    if (!axes.empty())
      return Invalid("axes is %s and all_axes is set; give one", ToString(op.axes));
    axes.resize(builder.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (const int axis : axes) {
    const int64_t extent = builder.shape()[axis];
    builder.SliceAxis(axis, extent - 1, extent, -1);
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
