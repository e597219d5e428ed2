// The handlers of the RPCs.
#ifndef RESTRIDE_SERVER_METHODS_METHODS_H_
#define RESTRIDE_SERVER_METHODS_METHODS_H_

#include "absl/status/status.h"
#include "server/rpc/call.h"

namespace restride::server {

// tensor_methods.cc
absl::Status ServeSlice(Call& call);
absl::Status ServeReverse(Call& call);
absl::Status ServeReverseSequence(Call& call);
absl::Status ServeTransform(Call& call);
absl::Status ServeTransformUpload(Call& call);
absl::Status ServeTransformBatch(Call& call);
absl::Status ServeTransformBatchUpload(Call& call);
absl::Status ServeExplain(Call& call);

// query_methods.cc
absl::Status ServePromoteShapes(Call& call);
absl::Status ServeInferFormat(Call& call);

// list_method.cc
absl::Status ServeListTensors(Call& call);

// reflection.cc
absl::Status ServeReflection(Call& call);

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_METHODS_METHODS_H_
