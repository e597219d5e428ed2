#include "kernels/traversal.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "tensor/extents.h"

namespace restride::internal {
namespace {

constexpr int64_t kPrefetchBytes = 4096;  // about what is in flight between memory and a core
constexpr int64_t kLongestPrefetchedRow = 32 << 10;
constexpr int64_t kStreamedBlockBytes = 2048;  // short, so that loads and stores overlap
constexpr int64_t kTileRunBytes = 512;         // of the input, and at least that of the output
constexpr int64_t kTileLinesAhead = 16;
constexpr int64_t kNarrowBytes = 2 * kCacheLine;
constexpr int64_t kFitsCacheBytes = 32 << 10;

constexpr int64_t kBypassCacheBytes = 16 << 20;  // more than a core's share of most caches
constexpr int64_t kDirectTileBytes = 16 << 10;   // half of the nearest cache

// On Skylake servers, prefetching the output is a fifth faster than bypassing the cache.
bool BypassingIsSlow() {
#ifdef __x86_64__
  return __builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake") ||
         __builtin_cpu_is("cooperlake");
#else
  return false;
#endif
}

int64_t RowBytes(const Plane& plane) { return plane.col.extent * plane.column_bytes; }

// Enough rows of a plane that crosses the input to read it in runs of a useful length.
int64_t TileRows(const Plane& plane) {
  return std::max<int64_t>(16, kTileRunBytes / std::abs(plane.row.src));
}

// The CPU's own prefetching follows only long runs, and rising ones best. So a row fetches a later
// row, from the bottom up; and a row too long for that, a later part of itself.
void PrefetchAlongRows(const Plane& plane, absl::Span<const Dim> outer, Traversal& traversal) {
  const int64_t step = std::abs(plane.col.src);
  traversal.prefetch_step = plane.col.src;
  if (step == 0) return;
  traversal.prefetch = std::max<int64_t>(CeilDiv(kPrefetchBytes, step), 8) * plane.col.src;
  const int64_t span = plane.col.extent * step;
  if (span > kLongestPrefetchedRow) return;
  int64_t bytes = span;  // that one step of the loop reads
  for (size_t i = outer.size() + 1; i-- > 0;) {
    const Dim& dim = i == outer.size() ? plane.row : outer[i];
    if (std::abs(dim.src) <= span - step) continue;      // it stays within this row's input
    if (i > 0 && dim.extent * bytes < kPrefetchBytes) {  // it ends too soon
      bytes *= dim.extent;
      continue;
    }
    traversal.prefetch_step = step;
    traversal.prefetch =
        (CeilDiv(kPrefetchBytes, bytes) * dim.src) + (plane.col.src < 0 ? step - span : 0);
    return;
  }
}

// How far away, on one side, a block lies that comes a little later. `nest` holds the loops around
// a block of `bytes`, outermost first.
int64_t LaterBlock(absl::Span<const Dim> nest, int64_t bytes, int64_t Dim::* side) {
  int64_t distance = 0;
  for (size_t i = nest.size(); i-- > 0;) {
    if (nest[i].*side == 0 || nest[i].extent == 1) continue;
    distance = CeilDiv(kPrefetchBytes, bytes) * nest[i].*side;
    bytes *= nest[i].extent;
    if (bytes >= kFitsCacheBytes) break;  // or else the loop ends too soon
  }
  return distance;
}

// A block that holds whole rows fetches a later block, wherever the loops around it lead.
void PrefetchLaterBlocks(const Plane& plane, absl::Span<const Dim> outer, Traversal& traversal) {
  const Dim& row = plane.row;
  const int64_t rows = std::min(traversal.block_rows, row.extent);
  Dims nest(outer.begin(), outer.end());
  nest.insert(nest.end() - traversal.loops_in_block,
              {CeilDiv(row.extent, rows), rows * row.dst, rows * row.src});
  const int64_t bytes = rows * RowBytes(plane);
  traversal.prefetch = LaterBlock(nest, bytes, &Dim::src);
  if (!traversal.swapped) traversal.prefetch_step = plane.col.src;
  if (traversal.buffer_stride == 0) traversal.output_lead = LaterBlock(nest, bytes, &Dim::dst);
}

void UseBuffer(const Plane& plane, Traversal& traversal) {
  const int64_t row_bytes = traversal.block_cols * plane.column_bytes;
  // Rows that are adjacent in the output leave in one run. Others lie an odd number of lines apart.
  traversal.buffer_stride =
      plane.row.dst == row_bytes ? row_bytes : RoundUp(row_bytes, 2 * kCacheLine) + kCacheLine;
  const int64_t fitting = kBlockBufferBytes / traversal.buffer_stride;
  traversal.output_lead = 0;
  // A power of two, so that blocks end where the input's lines do.
  traversal.block_rows = std::min<int64_t>(traversal.block_rows, std::bit_floor<uint64_t>(fitting));
}

// The greatest power of two that divides the distance between columns in the input. The greater it
// is, the fewer of their lines the cache can hold.
int64_t ColumnAlignment(const Plane& plane) { return plane.col.src & -plane.col.src; }

// Wide elements gain nothing from the buffer, unless their lines evict each other.
bool SuitsBufferedTiles(const Plane& plane) {
  if (plane.col.dst != plane.column_bytes) return false;
  return plane.kind == Plane::Kind::kTranspose || plane.column_bytes < 8 ||
         RowBytes(plane) <= kNarrowBytes || ColumnAlignment(plane) > 2 * kTileRunBytes;
}

// Lines that lie a power of two apart evict each other from the cache before they are used up. So
// a tile goes through the buffer, and meets both the input and the output only in long runs.
void PlanBufferedTiles(const Plane& plane, Traversal& traversal) {
  const int64_t row_bytes = RowBytes(plane);
  const int64_t col_step = std::abs(plane.col.src);
  const bool narrow = row_bytes <= kNarrowBytes;
  const int64_t tile_bytes = std::clamp(32 * plane.column_bytes, kTileRunBytes, 2 * kTileRunBytes);
  traversal.block_cols = std::min(CeilDiv(tile_bytes, plane.column_bytes), plane.col.extent);
  traversal.block_rows =
      narrow && traversal.loops_in_block == 0 ? kStreamedBlockBytes / row_bytes : TileRows(plane);
  if (row_bytes < kWideBytes && plane.row.dst != row_bytes) traversal.bypass_cache = false;
  traversal.prefetch =
      (col_step <= kTileRunBytes ? CeilDiv(kPrefetchBytes, col_step) : kTileLinesAhead) *
      plane.col.src;
  traversal.prefetch_step = plane.col.src;

  const bool swap = plane.kind == Plane::Kind::kElements && plane.col.extent > 8;
  const bool direct = (narrow && !(swap && plane.column_bytes == 1)) ||
                      plane.row.extent * row_bytes < kFitsCacheBytes;
  if (direct && !traversal.bypass_cache) return;
  UseBuffer(plane, traversal);
  if (swap) {
    traversal.swapped = true;
    traversal.prefetch_step = plane.row.src;
  }
}

// Few enough columns that their lines are still in the nearest cache for the next row.
void PlanDirectTiles(const Plane& plane, Traversal& traversal) {
  traversal.block_rows = TileRows(plane);
  traversal.block_cols = std::max(kDirectTileBytes / 2 / std::abs(plane.col.src),
                                  std::clamp<int64_t>(kDirectTileBytes / ColumnAlignment(plane), 16,
                                                      kDirectTileBytes / kCacheLine));
  if (plane.row.extent * std::abs(plane.row.src) <= kNarrowBytes) return;
  traversal.prefetch = plane.row.src < 0 ? -kCacheLine : kCacheLine;
  traversal.prefetch_step = plane.col.src;
}

// Stores that bypass the cache need whole aligned vectors, so short blocks go through the buffer.
void PlanStreamedBlocks(const Plane& plane, Traversal& traversal) {
  const int64_t row_bytes = RowBytes(plane);
  const int64_t parts = CeilDiv(row_bytes, kStreamedBlockBytes);
  // A multiple of 16 keeps the blocks aligned.
  traversal.block_cols = std::min(RoundUp(CeilDiv(plane.col.extent, parts), 16), plane.col.extent);
  traversal.block_rows =
      std::max<int64_t>(kStreamedBlockBytes / row_bytes, plane.crosses_input ? kFewRows : 1);
  UseBuffer(plane, traversal);
}

}  // namespace

bool ShouldBypassCache(int64_t output_bytes) {
  return output_bytes >= kBypassCacheBytes && !BypassingIsSlow();
}

Traversal PlanTraversal(const Plane& plane, absl::Span<const Dim> outer, bool bypass_cache) {
  Traversal traversal{.bypass_cache = bypass_cache};
  if (plane.kind == Plane::Kind::kWideElements) {
    // Each fetches a later one, or if it is long a later part of itself.
    if (plane.column_bytes > (bypass_cache ? kLongestPrefetchedRow : kPrefetchBytes)) {
      traversal.prefetch = bypass_cache ? kPrefetchBytes : kLeadBytes;
    } else if (plane.col.extent > 1) {
      traversal.prefetch = CeilDiv(kPrefetchBytes, plane.column_bytes) * plane.col.src;
    }
    return traversal;
  }
  PrefetchAlongRows(plane, outer, traversal);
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
    traversal.block_rows = std::max<int64_t>(16, kPrefetchBytes / plane.row.dst);
  } else if (tiled && SuitsBufferedTiles(plane)) {
    PlanBufferedTiles(plane, traversal);
  } else {
    PlanDirectTiles(plane, traversal);
  }
  if (plane.col.extent <= traversal.block_cols) PrefetchLaterBlocks(plane, outer, traversal);
  return traversal;
}

}  // namespace restride::internal
