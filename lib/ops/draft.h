// Decoding a JPEG at a part of its size, where the resize that follows allows that.
#ifndef RESTRIDE_OPS_DRAFT_H_
#define RESTRIDE_OPS_DRAFT_H_

#include <vector>

#include "absl/types/span.h"
#include "restride/ops.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

inline constexpr int kMostHalvings = 3;

// How often the picture may be halved for this chain. The chain need not be valid.
int DraftHalvings(const StoredTensor& picture, absl::Span<const Operation> operations);

// Rewrites both, so that they give the same shape from the bytes of the picture after 1 or more
// halvings, which DraftHalvings allows.
void Draft(int halvings, StoredTensor& picture, std::vector<Operation>& operations);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_DRAFT_H_
