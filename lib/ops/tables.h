// The blends that come down to a table.
#ifndef RESTRIDE_OPS_TABLES_H_
#define RESTRIDE_OPS_TABLES_H_

#include "absl/status/status.h"
#include "ops/builder.h"

namespace restride::internal {

// The builder holds a picture, and the factor is at most kLargestBlendFactor either way.
absl::Status AppendBrightness(float factor, Builder& builder);
absl::Status AppendContrast(float factor, Builder& builder);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_TABLES_H_
