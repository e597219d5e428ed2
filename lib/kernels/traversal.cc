// Memory is fast only in long runs that are asked for early. So a plane goes in blocks that give
// both sides such runs, and each block prefetches a later one. The sizes were tuned with
// `./dev bench` and `./dev bench --sweep`.
#include "kernels/traversal.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "tensor/extents.h"

namespace restride::internal {
namespace {

// More than a core's share of most caches.
constexpr int64_t kBypassCacheBytes = 16 << 20;
// The nearest cache. What fits needs no buffer, and a row that does not cannot fetch the next.
constexpr int64_t kNearCacheBytes = 32 << 10;
// Half of that, which leaves room for the output.
constexpr int64_t kDirectTileBytes = kNearCacheBytes / 2;
// Short, so that the stores of one block drain while the next is loaded.
constexpr int64_t kStreamedBlockBytes = 2048;
// A tile's runs, in the input and in the output. Shorter ones waste what the CPU fetches by itself.
constexpr int64_t kTileRunBytes = 1024;
// Each column of a tile is a run of the input, and the CPU keeps track of only so many pages. So
// with more columns than this, runs of half that length will do in the output.
constexpr int64_t kTrackedCols = 32;
// Enough to be worth a kernel's call. It is also the side of the largest square of a transpose.
constexpr int64_t kFewestTileRows = kVectorBytes;
// Rows this short share their lines in the output, so that they come in long runs anyway.
constexpr int64_t kNarrowBytes = 2 * kCacheLine;
// Columns that lie a larger power of two apart fall into too few sets of the cache.
constexpr int64_t kHarmlessAlignment = 1024;
// Narrower elements take so many steps to use a line up that it may be gone by then.
constexpr int64_t kWordBytes = 8;
// Prefetching for fewer columns ahead would not hide memory's delay, however far apart they lie.
constexpr int64_t kFewestColsAhead = 8;
// In a shorter loop, most prefetches would point past its end.
constexpr int64_t kShortestPrefetchedLoop = 4 * kPrefetchBytes;

// On Skylake servers, prefetching the output is a fifth faster than bypassing the cache. On Arm,
// Highway's streaming stores are plain ones, so the way through the buffer would gain nothing.
bool BypassingIsSlow() {
#ifdef __x86_64__
  return __builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake") ||
         __builtin_cpu_is("cooperlake");
#else
  return true;
#endif
}

int64_t RowBytes(const Plane& plane) { return plane.col.extent * plane.column_bytes; }

// The greatest power of two that divides the distance between columns in the input.
int64_t ColumnAlignment(const Plane& plane) { return plane.col.src & -plane.col.src; }

// Enough rows of a plane that crosses the input to read it in runs of a useful length.
int64_t TileRows(const Plane& plane) {
  return std::max(kFewestTileRows, kTileRunBytes / std::abs(plane.row.src));
}

// Lines that lie a power of two apart evict each other before they are used up, so such a tile
// goes through the buffer. Wide elements gain nothing from that otherwise.
bool SuitsBuffer(const Plane& plane) {
  if (plane.col.dst != plane.column_bytes) return false;
  return plane.kind == Plane::Kind::kTranspose || plane.column_bytes < kWordBytes ||
         RowBytes(plane) <= kNarrowBytes || ColumnAlignment(plane) > kHarmlessAlignment;
}

void UseBuffer(const Plane& plane, Traversal& traversal) {
  const int64_t row_bytes = traversal.block_cols * plane.column_bytes;
  // Rows that are adjacent in the output leave in one run. Others lie an odd number of lines apart,
  // with room for the column that Copier adds to end a block on a line.
  traversal.buffer_stride =
      plane.row.dst == row_bytes && traversal.block_cols == plane.col.extent
          ? row_bytes
          : RoundUp(row_bytes + std::max<int64_t>(plane.column_bytes - kCacheLine, 0),
                    2 * kCacheLine) +
                kCacheLine;
  traversal.output_lead = 0;
  // A power of two, so that blocks end where the input's lines do.
  const uint64_t fitting = kBlockBufferBytes / traversal.buffer_stride;
  traversal.block_rows = std::min<int64_t>(traversal.block_rows, std::bit_floor(fitting));
}

// For a plane whose rows each take a little from many lines of the input.
void PlanTiles(const Plane& plane, Traversal& traversal) {
  const int64_t row_bytes = RowBytes(plane);
  const bool narrow = row_bytes <= kNarrowBytes;
  traversal.block_rows = TileRows(plane);
  if (plane.kind == Plane::Kind::kShuffle || plane.row.extent <= kFewRows || !SuitsBuffer(plane)) {
    // Few enough columns that their lines are still in the nearest cache for the next row.
    traversal.block_cols = std::max(kDirectTileBytes / 2 / std::abs(plane.col.src),
                                    std::clamp(kDirectTileBytes / ColumnAlignment(plane),
                                               kFewestTileRows, kDirectTileBytes / kCacheLine));
    if (plane.row.extent * std::abs(plane.row.src) <= kNarrowBytes) return;
    traversal.prefetch = plane.row.src < 0 ? -kCacheLine : kCacheLine;  // of each column
    traversal.prefetch_step = plane.col.src;
    return;
  }
  const int64_t tile_bytes =
      std::clamp(kTrackedCols * plane.column_bytes, kTileRunBytes / 2, kTileRunBytes);
  traversal.block_cols = std::min(CeilDiv(tile_bytes, plane.column_bytes), plane.col.extent);
  if (narrow && traversal.loops_in_block == 0)
    traversal.block_rows = kStreamedBlockBytes / row_bytes;
  if (row_bytes < kWideBytes && plane.row.dst != row_bytes) traversal.bypass_cache = false;
  const int64_t cols_ahead = CeilDiv(kPrefetchBytes, std::abs(plane.col.src));
  traversal.prefetch = std::max(cols_ahead, kFewestColsAhead) * plane.col.src;
  traversal.prefetch_step = plane.col.src;

  // Into the buffer, single elements had better follow the input than the output.
  const bool swap = plane.kind == Plane::Kind::kElements && plane.col.extent > kFewRows;
  const bool needs_buffer = (!narrow || (swap && plane.column_bytes == 1)) &&
                            plane.row.extent * row_bytes >= kNearCacheBytes;
  if (!needs_buffer && !traversal.bypass_cache) return;
  UseBuffer(plane, traversal);
  if (swap) {
    traversal.swapped = true;
    traversal.prefetch_step = plane.row.src;
  }
}

// Stores that bypass the cache need whole aligned vectors, so short blocks go through the buffer.
void PlanStreamedBlocks(const Plane& plane, Traversal& traversal) {
  const int64_t row_bytes = RowBytes(plane);
  if (plane.wide_vectors) {
    traversal.kernel_streams = true;
    if (!plane.crosses_input) return;
    traversal.block_rows = kFewRows;
    traversal.block_cols = kStreamedBlockBytes / plane.column_bytes;
    return;
  }
  // So many columns end on a line.
  const int64_t unit = kCacheLine / std::gcd(kCacheLine, plane.column_bytes);
  const int64_t cols = CeilDiv(plane.col.extent, CeilDiv(row_bytes, kStreamedBlockBytes));
  traversal.block_cols = std::min(RoundUp(cols, unit), plane.col.extent);
  traversal.block_rows =
      std::max<int64_t>(kStreamedBlockBytes / row_bytes, plane.crosses_input ? kFewRows : 1);
  UseBuffer(plane, traversal);
}

// The one rule for prefetching: how far away, on one side, the work lies that comes kPrefetchBytes
// later. `nest` holds the loops around a unit of work of `bytes`, outermost first. A loop that
// moves by `overlap` or less finds what the unit has fetched already. It is 0 if no loop counts.
int64_t Later(absl::Span<const Dim> nest, int64_t bytes, int64_t Dim::* side, int64_t overlap = 0) {
  int64_t distance = 0;
  for (size_t i = nest.size(); i-- > 0;) {
    if (std::abs(nest[i].*side) <= overlap || nest[i].extent == 1) continue;
    distance = Ahead(CeilDiv(kPrefetchBytes, bytes), nest[i].*side);
    bytes *= nest[i].extent;
    if (bytes >= kShortestPrefetchedLoop) break;
  }
  return distance;
}

// With a row as the unit, or else a column. The CPU's own prefetching follows rising runs best, so
// a later row is fetched from the bottom up.
void PrefetchRows(const Plane& plane, Dims nest, Traversal& traversal) {
  const int64_t step = std::abs(plane.col.src);
  if (step == 0) return;
  const int64_t span = plane.col.extent * step;
  nest.push_back(plane.row);
  const int64_t row = span <= kNearCacheBytes ? Later(nest, span, &Dim::src, span - step) : 0;
  traversal.prefetch_step = row != 0 ? step : plane.col.src;
  traversal.prefetch =
      row != 0 ? row + (plane.col.src < 0 ? step - span : 0)
               : std::max(CeilDiv(kPrefetchBytes, step), kFewestColsAhead) * plane.col.src;
}

// With a block of whole rows as the unit.
void PrefetchBlocks(const Plane& plane, Dims nest, Traversal& traversal) {
  const Dim& row = plane.row;
  const int64_t rows = std::min(traversal.block_rows, row.extent);
  nest.insert(nest.end() - traversal.loops_in_block,
              {CeilDiv(row.extent, rows), rows * row.dst, rows * row.src});
  const int64_t bytes = rows * RowBytes(plane);
  traversal.prefetch = Later(nest, bytes, &Dim::src);
  if (!traversal.swapped) traversal.prefetch_step = plane.col.src;
  if (traversal.buffer_stride == 0) traversal.output_lead = Later(nest, bytes, &Dim::dst);
}

}  // namespace

bool ShouldBypassCache(int64_t output_bytes) {
  return output_bytes >= kBypassCacheBytes && !BypassingIsSlow();
}

Traversal PlanTraversal(const Plane& plane, const Dims& outer, bool bypass_cache) {
  Traversal traversal{.bypass_cache = bypass_cache};
  if (plane.kind == Plane::Kind::kWideElements) {
    // Each fetches a later one, or if it is long a later part of itself.
    const bool is_long = plane.column_bytes > (bypass_cache ? kNearCacheBytes : kPrefetchBytes);
    traversal.prefetch = is_long ? (bypass_cache ? kPrefetchBytes : kLeadBytes)
                                 : Later({plane.col}, plane.column_bytes, &Dim::src);
    return traversal;
  }
  PrefetchRows(plane, outer, traversal);
  const size_t loops_in_row = std::ranges::count_if(
      outer, [&](const Dim& dim) { return dim.dst < std::abs(plane.row.dst); });
  const bool long_runs = plane.col.dst == plane.column_bytes &&
                         (RowBytes(plane) >= kWideBytes || plane.row.dst == RowBytes(plane));
  const bool tiled =
      plane.crosses_input && plane.kind != Plane::Kind::kShuffle && plane.row.extent > kFewRows;
  const bool stacked = !plane.crosses_input && loops_in_row > 0;  // each row holds a tiny plane
  if (bypass_cache && long_runs && !tiled && !stacked) {
    PlanStreamedBlocks(plane, traversal);
    return traversal;
  }
  if (!plane.crosses_input && !stacked) return traversal;

  traversal.loops_in_block = loops_in_row;
  if (stacked) {
    traversal.block_rows = std::max(kFewestTileRows, kPrefetchBytes / plane.row.dst);
  } else {
    PlanTiles(plane, traversal);
  }
  if (plane.col.extent <= traversal.block_cols) PrefetchBlocks(plane, outer, traversal);
  return traversal;
}

}  // namespace restride::internal
