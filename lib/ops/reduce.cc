#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Reduce& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not yet");
}

}  // namespace restride::internal
