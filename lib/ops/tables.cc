#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Lookup& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not built yet");
}

absl::Status Apply(const ops::Autocontrast& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not built yet");
}

absl::Status Apply(const ops::Equalize& /*op*/, Builder& /*builder*/) {
  return absl::UnimplementedError("not built yet");
}

}  // namespace restride::internal
