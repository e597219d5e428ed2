#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::SwapAxes& op, Builder& builder) {
  ASSIGN_OR_RETURN(const std::vector<int> permutation,
                   SwapAxesPermutation(op.first, op.second, builder.rank()));
  builder.Permute(permutation);
  return absl::OkStatus();
}

}  // namespace restride::internal
