// Loops over the indices of a gather, which may be as many as its elements.
#ifndef RESTRIDE_KERNELS_OFFSETS_H_
#define RESTRIDE_KERNELS_OFFSETS_H_

#include <cstdint>
#include <utility>

#include "absl/types/span.h"

namespace restride::internal {

// The least and the greatest. Of no values, the least is the greater.
std::pair<int64_t, int64_t> ExtremesOf(absl::Span<const int64_t> values);

// Adds index * stride to each offset. A negative index counts from `extent`.
void AddIndices(absl::Span<int64_t> offsets, const int64_t* indices, int64_t extent,
                int64_t stride);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_OFFSETS_H_
