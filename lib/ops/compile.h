#ifndef RESTRIDE_OPS_COMPILE_H_
#define RESTRIDE_OPS_COMPILE_H_

#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ops/builder.h"
#include "restride/ops.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

// Refuses a chain that is too long, before anything is spent on it.
absl::Status CheckOperationCount(size_t count);

// An error, with the name of the operation at `place` before it.
absl::Status AboutOperation(const absl::Status& status, absl::Span<const Operation> operations,
                            size_t place);

// The program that reads a tensor's bytes as they are stored and applies `operations`. Those
// must outlive it, since it may refer to their indices.
absl::StatusOr<Program> Compile(const StoredTensor& input, absl::Span<const Operation> operations,
                                Meter meter = Unmetered, absl::Span<const Operand> operands = {});

// The slice that the chain's last strided view amounts to, if it has one and that is a slice.
absl::StatusOr<std::optional<ops::SliceByBounds>> LastViewAsSlice(
    const TensorSpec& input, absl::Span<const Operation> operations, Meter meter);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_COMPILE_H_
