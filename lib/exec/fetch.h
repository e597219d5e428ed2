// Getting the encoded bytes of blocks from storage.
#ifndef RESTRIDE_EXEC_FETCH_H_
#define RESTRIDE_EXEC_FETCH_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "exec/round.h"

namespace restride::internal {

// Nothing if the block was never written, or its source reads for itself.
using Fetched = absl::StatusOr<std::optional<Encoded>>;

Fetched Fetch(const Round::Block& block, const Run& run);

// The same for many at once, with one read for neighbours. The run has storage. A block's own error
// is among the results, since the block may never be used, but an interruption ends it all.
// The gaps between neighbours come to `spare_bytes` at most.
absl::StatusOr<std::vector<Fetched>> FetchTogether(absl::Span<const Round::Block* const> blocks,
                                                   int64_t spare_bytes, const Run& run);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_FETCH_H_
