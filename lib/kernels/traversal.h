// The order in which a copy meets memory: blocks, prefetching, and when to use a buffer.
#ifndef RESTRIDE_KERNELS_TRAVERSAL_H_
#define RESTRIDE_KERNELS_TRAVERSAL_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/copy_kernel.h"

namespace restride::internal {

inline constexpr int64_t kBlockBufferBytes = 160 << 10;  // it lives on the stack
inline constexpr int64_t kWideBytes = 256;  // a run that memory serves well enough on its own

inline constexpr int64_t kFewRows = 8;  // too few to be cut into tiles

// Outermost first, which is in order of falling output stride.
using Dims = absl::InlinedVector<Dim, 8>;

// Whether, on this CPU, an output of this size is best written past the cache.
bool ShouldBypassCache(int64_t output_bytes);

// The two loops that a kernel runs.
struct Plane {
  enum class Kind : uint8_t { kElements, kWideElements, kShuffle, kTranspose };

  Kind kind = Kind::kElements;
  Dim row;
  Dim col;
  int64_t column_bytes = 0;
  bool crosses_input = false;  // a row takes a little from many lines, which other rows share
  bool wide_vectors = false;   // of a shuffle
};

struct Traversal {
  int64_t block_rows = INT64_MAX;
  int64_t block_cols = INT64_MAX;
  int64_t buffer_stride = 0;    // of rows, if the kernel writes each block to a buffer
  bool swapped = false;         // the kernel takes the plane's columns for its rows
  bool bypass_cache = false;    // for what leaves the buffer, and for wide elements
  bool kernel_streams = false;  // it bypasses the cache without the buffer
  int64_t prefetch = 0;         // for column 0, as in Block
  int64_t prefetch_step = 0;
  int64_t output_lead = kLeadBytes;
  // How many of the loops around the plane, from the innermost, run inside each block of rows.
  size_t loops_in_block = 0;
};

// `outer` holds the loops around the plane. A block is never thinner than a transpose needs.
Traversal PlanTraversal(const Plane& plane, const Dims& outer, bool bypass_cache);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_TRAVERSAL_H_
