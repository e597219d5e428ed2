#include <numeric>

#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::Transpose& op, Builder& builder) {
  ASSIGN_OR_ANNOTATE(std::vector<int> permutation, CanonicalAxes(op.axes, builder.rank()), "axes");
  if (permutation.empty()) {
    permutation.resize(builder.rank());
    std::iota(permutation.rbegin(), permutation.rend(), 0);
  }
  if (std::ssize(permutation) != builder.rank()) {
    return Invalid("axes is %s; it must name all %d axes of shape %s", ToString(op.axes),
                   builder.rank(), ToString(builder.shape()));
  }
  builder.Permute(permutation);
  return absl::OkStatus();
}

}  // namespace restride::internal
