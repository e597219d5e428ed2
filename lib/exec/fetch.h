// Getting the encoded bytes of blocks from storage.
#ifndef RESTRIDE_EXEC_FETCH_H_
#define RESTRIDE_EXEC_FETCH_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "exec/round.h"

namespace restride::internal {

// Nothing if the block was never written, or its source reads for itself.
using Fetched = absl::StatusOr<std::optional<Encoded>>;

Fetched Fetch(const Round::Block& block, const Run& run);

// The same for many at once, with one read for neighbours, whose gaps come to `spare_bytes` at
// most. The run has storage. Each block is delivered by its place in the list as soon as it has
// come, on any thread. Its own error is delivered too, since it may never be used, but an
// interruption ends it all.
absl::Status FetchTogether(absl::Span<const Round::Block* const> blocks, int64_t spare_bytes,
                           const Run& run, absl::FunctionRef<void(size_t, Fetched)> deliver);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_FETCH_H_
