#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Grey& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not built yet");
}

absl::Status Apply(const ops::Blend& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not built yet");
}

absl::Status Apply(const ops::ShiftHue& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not built yet");
}

}  // namespace restride::internal
