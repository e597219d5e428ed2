#include <algorithm>

#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::ExpandDims& op, Builder& builder) {
  Shape shape = builder.shape();
  const size_t rank = shape.size() + op.axes.size();
  RETURN_IF_ERROR(CheckRank(rank));
  ASSIGN_OR_ANNOTATE(std::vector<int> axes, CanonicalAxes(op.axes, static_cast<int>(rank)), "axes");
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return builder.Reshape(std::move(shape));
}

}  // namespace restride::internal
