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

// Returns that, or `most_halvings` if it is less. Unless the answer is 0, it rewrites both, so that
// they give the same shape from the bytes of the picture after so many halvings.
int Draft(int most_halvings, StoredTensor& picture, std::vector<Operation>& operations);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_DRAFT_H_
