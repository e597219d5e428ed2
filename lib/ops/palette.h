// A palette's indices name classes or colours, so a blend of two means nothing.
#ifndef RESTRIDE_OPS_PALETTE_H_
#define RESTRIDE_OPS_PALETTE_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/meter.h"
#include "exec/pass.h"
#include "restride/ops.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

// Makes nearest the method of each resize or warp of indices that names none. Refuses another
// method, a blur and the operations on colours, unless the indices have become floats.
// Returns whether the result holds indices, which may have come from an operand.
//
// The choice is written into `operations`, so any stretch of them can then be compiled by itself.
absl::StatusOr<bool> ProtectPaletteIndices(const StoredTensor& input,
                                           absl::Span<Operation> operations,
                                           absl::Span<const Operand> operands, Meter meter);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_PALETTE_H_
