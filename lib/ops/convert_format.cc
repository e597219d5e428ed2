#include "layouts/layout.h"
#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::ToFormat& op, Builder& builder) {
  ASSIGN_OR_RETURN(const Layout layout,
                   LayoutOf({builder.dtype(), builder.shape()}, op.format, op.block_size));
  RETURN_IF_ERROR(builder.Reshape(layout.lifted));
  for (int axis = 0; axis < builder.rank(); ++axis) {
    RETURN_IF_ERROR(builder.PadAxis(axis, 0, layout.padded[axis] - layout.lifted[axis], {}));
  }
  RETURN_IF_ERROR(builder.Reshape(layout.split));
  builder.Permute(layout.permutation);
  return builder.Reshape(layout.storage);
}

absl::Status Apply(const ops::FromFormat& op, Builder& builder) {
  ASSIGN_OR_RETURN(const Layout layout,
                   LayoutOf({builder.dtype(), op.shape}, op.format, op.block_size));
  if (builder.shape() != layout.storage) {
    return Invalid("shape %s is stored in %s as %s, but the input is %s", ToString(op.shape),
                   FormatName(op.format), ToString(layout.storage), ToString(builder.shape()));
  }
  Shape permuted;
  std::vector<int> inverse(layout.permutation.size());
  for (const int axis : layout.permutation) {
    inverse[axis] = static_cast<int>(permuted.size());
    permuted.push_back(layout.split[axis]);
  }
  RETURN_IF_ERROR(builder.Reshape(permuted));
  builder.Permute(inverse);
  RETURN_IF_ERROR(builder.Reshape(layout.padded));
  for (int axis = 0; axis < builder.rank(); ++axis) builder.SliceAxis(axis, 0, layout.lifted[axis]);
  return builder.Reshape(op.shape);
}

}  // namespace restride::internal
