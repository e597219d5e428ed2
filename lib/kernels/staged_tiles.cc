#include "kernels/staged_tiles.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "tensor/extents.h"

namespace restride::internal {
namespace {

// Shorter rows are mostly ends, and the plain tiles write them in longer runs.
constexpr int64_t kShortestStagedRow = 2048;
// The runs of the input that pay for the extra copy. A transpose's kernel gains more, since its
// loads would evict each other.
constexpr int64_t kShortestTransposedRun = 512;
constexpr int64_t kShortestElementRun = 2048;
// Runs that lie on pages of their own take longer to arrive than one long run.
constexpr int64_t kStagedPrefetchBytes = 2 * kPrefetchBytes;
// A strip uses up a line of each column, unless that makes it too small for a call or so large that
// memory would wait for the kernel.
constexpr int64_t kFewestStripRows = 8;
constexpr int64_t kMostStripRows = 32;

// Memory takes four lines at a time at full speed, and two at nearly that. But the more columns a
// tile has, the shorter are its runs of the input. With slack, each piece costs a line more.
int64_t StagedPieceBytes(int64_t width, int64_t slack) {
  if (width <= (slack == 0 ? 4 : 2)) return 2 * kCacheLine;
  return (width <= kVectorBytes ? 4 : 8) * kCacheLine;
}

}  // namespace

std::optional<StagedTiles> StagedTiles::For(const Plane& plane, int64_t fewest) {
  const int64_t width = plane.column_bytes;
  const bool transposes = plane.kind == Plane::Kind::kTranspose;
  // Narrower elements, moved one by one, keep the CPU busier than memory.
  const bool moves_vectors = plane.kind == Plane::Kind::kElements && width >= kVectorBytes;
  if (!(transposes || moves_vectors) || !plane.crosses_input || plane.row.src != width ||
      plane.col.dst != width || plane.col.extent * width < kShortestStagedRow ||
      plane.row.extent * width < (transposes ? kShortestTransposedRun : kShortestElementRun)) {
    return std::nullopt;
  }
  // Rows that are not aligned alike have some columns transposed twice. Narrow vectors lose by
  // that.
  if (transposes && plane.row.dst % kCacheLine != 0 && GetVectorKernels().wide_shuffle == nullptr) {
    return std::nullopt;
  }
  const RelayKernel relay = GetRelayKernel();
  if (relay == nullptr) return std::nullopt;
  return StagedTiles(plane, fewest, relay);
}

StagedTiles::StagedTiles(const Plane& plane, int64_t fewest, RelayKernel relay)
    : row_(plane.row),
      col_(plane.col),
      width_(plane.column_bytes),
      fewest_(fewest),
      relay_(relay),
      slack_(kCacheLine - std::gcd(row_.dst, kCacheLine)),
      piece_bytes_(StagedPieceBytes(width_, slack_)),
      most_cols_(CeilDiv(piece_bytes_ + slack_, width_) + 1),
      strip_rows_(std::clamp(kCacheLine / width_, kFewestStripRows, kMostStripRows)),
      strip_stride_(RoundUp(most_cols_ * width_, kCacheLine)) {
  // The buffer holds a strip and two tiles, whose columns lie an odd number of lines apart.
  constexpr int64_t kTwoLines = 2 * kCacheLine;
  const int64_t room = (kBlockBufferBytes - (strip_rows_ * strip_stride_)) / (2 * most_cols_);
  const int64_t longest_run = (room - kCacheLine) / kTwoLines * kTwoLines;
  const int64_t most_rows = longest_run / width_ / strip_rows_ * strip_rows_;
  tile_rows_ = RoundUp(CeilDiv(row_.extent, CeilDiv(row_.extent, most_rows)), strip_rows_);
  staged_stride_ = RoundUp(tile_rows_ * width_, kTwoLines) + kCacheLine;
}

CopyParams StagedTiles::KernelParams() const {
  return {.width = width_,
          .row = {row_.extent, strip_stride_, width_},
          .col = {col_.extent, width_, staged_stride_},
          .prefetch_step = staged_stride_,
          .output_lead = 0,
          .shuffle = {}};
}

void StagedTiles::Run(CopyKernel kernel, const CopyParams& params, std::byte* dst,
                      const std::byte* src) const {
  alignas(kCacheLine) std::array<std::byte, kBlockBufferBytes> buffer;
  std::byte* const first = buffer.data();
  std::byte* const second = first + (most_cols_ * staged_stride_);
  std::byte* const strip = second + (most_cols_ * staged_stride_);
  const int64_t row_bytes = col_.extent * width_;
  const RunKernel copy = GetVectorKernels().copy;
  Tile ready;
  for (int64_t next_row = 0; next_row < row_.extent; next_row += tile_rows_) {
    // Runs shorter than a line overlap their neighbours.
    const int64_t r = std::min(next_row, row_.extent - CeilDiv(kCacheLine, width_));
    Tile tile{.dst = dst + (r * row_.dst), .rows = std::min(tile_rows_, row_.extent - r)};
    const int64_t run = tile.rows * width_;
    const int64_t prefetch = Ahead(CeilDiv(kStagedPrefetchBytes, run), col_.src);
    while (tile.end < row_bytes) {
      tile.staged = ready.staged == first ? second : first;
      tile.begin = tile.end;
      tile.end += piece_bytes_ - BytesPastBoundary(tile.dst + tile.begin, kCacheLine);
      tile.end = std::min(tile.end, row_bytes);
      tile.first_col =
          std::clamp<int64_t>((tile.begin - slack_) / width_, 0, col_.extent - fewest_);
      tile.cols = CeilDiv(tile.end, width_) - tile.first_col;
      Intake intake{.dst = tile.staged,
                    .src = src + (r * width_) + (tile.first_col * col_.src),
                    .runs = {tile.cols, staged_stride_, col_.src},
                    .size = run,
                    .prefetch = prefetch};
      if (ready.rows > 0) Write(kernel, params, ready, strip, intake);
      // The first tile has no rows to go between.
      for (int64_t c = 0; c < intake.runs.extent; ++c) {
        copy(intake.dst + (c * staged_stride_), intake.src + (c * col_.src), run, {prefetch, 0});
      }
      ready = tile;
    }
  }
  Intake nothing;
  Write(kernel, params, ready, strip, nothing);
}

void StagedTiles::Write(CopyKernel kernel, const CopyParams& params, const Tile& tile,
                        std::byte* strip, Intake& next) const {
  const int64_t lines = CeilDiv(next.runs.extent * CeilDiv(next.size, kCacheLine), tile.rows);
  const int64_t prefetch = std::max(strip_rows_ * width_, kCacheLine);
  for (int64_t next_row = 0; next_row < tile.rows; next_row += strip_rows_) {
    const int64_t r = std::min(next_row, tile.rows - fewest_);
    const int64_t rows = std::min(strip_rows_, tile.rows - r);
    kernel(params, {strip, tile.staged + (r * width_), rows, tile.cols, prefetch});
    relay_({.dst = tile.dst + (r * row_.dst) + tile.begin,
            .src = strip + (tile.begin - (tile.first_col * width_)),
            .rows = {rows, row_.dst, strip_stride_},
            .size = tile.end - tile.begin,
            .starts_rows = tile.begin == 0,
            .ends_rows = tile.end == col_.extent * width_},
           next, lines);
  }
}

}  // namespace restride::internal
