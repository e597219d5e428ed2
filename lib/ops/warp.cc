#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Warp& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not built yet");
}

}  // namespace restride::internal
