#ifndef RESTRIDE_OPS_RESIZE_H_
#define RESTRIDE_OPS_RESIZE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ops/builder.h"
#include "restride/ops.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

struct ResizedAxes {
  std::vector<int> axes;
  Shape size;  // for each of those
};

absl::StatusOr<ResizedAxes> AxesOf(const ops::Resize& op, const Shape& shape);

// Resizes the draft's box, of the upright picture that the builder has, to the height and width of
// `shape`.
absl::Status ResizeDraft(const StoredTensor::Draft& draft, const Shape& shape, Builder& builder);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_RESIZE_H_
