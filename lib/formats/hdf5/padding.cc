#include "formats/hdf5/padding.h"

#include <memory>
#include <utility>

#include "base/errors.h"
#include "ops/builder.h"

namespace restride::internal {

absl::StatusOr<NodePtr> PadChunked(NodePtr written, const TensorSpec& spec, const Shape& shape,
                                   const Element& padding) {
  Builder builder(spec, Unmetered);
  for (int axis = 0; axis < builder.rank(); ++axis) {
    const int64_t missing = shape[axis] - spec.shape[axis];
    if (missing > 0) RETURN_IF_ERROR(builder.PadAxis(axis, 0, missing, padding));
  }
  ASSIGN_OR_RETURN(const Program program, std::move(builder).Finish());
  for (const auto& pass : program.passes) {
    ASSIGN_OR_RETURN(written, pass->MakeNode(std::move(written), {}));
  }
  return written;
}

}  // namespace restride::internal
