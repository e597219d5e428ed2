#ifndef RESTRIDE_FORMATS_HDF5_PADDING_H_
#define RESTRIDE_FORMATS_HDF5_PADDING_H_

#include "absl/status/statusor.h"
#include "exec/node.h"
#include "plan/stage.h"

namespace restride::internal {

// A tensor of `shape` that starts, on every axis, with the chunked tensor `written`, and goes on
// with `padding`. `spec` is that of `written`, which is not empty and fits.
absl::StatusOr<NodePtr> PadChunked(NodePtr written, const TensorSpec& spec, const Shape& shape,
                                   const Element& padding);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_HDF5_PADDING_H_
