#include "ops/draft.h"

namespace restride::internal {

int DraftHalvings(const StoredTensor& /*picture*/, absl::Span<const Operation> /*operations*/) {
  return 0;
}

void Draft(int /*halvings*/, StoredTensor& /*picture*/, std::vector<Operation>& /*operations*/) {}

}  // namespace restride::internal
