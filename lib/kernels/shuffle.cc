#include "kernels/shuffle.h"

#include <algorithm>
#include <cstdlib>

#include "tensor/extents.h"

namespace restride::internal {
namespace {

constexpr uint8_t kSelectNothing = 0x80;

// Returns the bytes in a column.
int ListColumnBytes(int64_t width, absl::Span<const Dim> inner, Shuffle& shuffle) {
  int bytes = static_cast<int>(width);
  for (int b = 0; b < bytes; ++b) shuffle.byte_offsets[b] = b;
  for (auto dim = inner.rbegin(); dim != inner.rend(); ++dim) {
    const int period = bytes;
    for (; bytes < period * dim->extent; ++bytes) {
      shuffle.byte_offsets[bytes] = shuffle.byte_offsets[bytes - period] + dim->src;
    }
  }
  return bytes;
}

}  // namespace

bool PlanShuffle(int64_t width, absl::Span<const Dim> inner, int64_t src_step, int vector_bytes,
                 Shuffle& shuffle) {
  if (src_step == 0) return false;
  // A load would bring only one or two such elements, which are quicker to move by themselves.
  if (width >= 8 && inner.empty() && std::abs(src_step) >= 32) return false;
  const int column_bytes = ListColumnBytes(width, inner, shuffle);
  shuffle.cols = vector_bytes / column_bytes;
  const int bytes = shuffle.cols * column_bytes;
  const int64_t elements = bytes / width;
  if (elements < 2) return false;

  std::array<int64_t, kWideVectorBytes> sources{};
  for (int b = 0; b < bytes; ++b) {
    sources[b] = b < column_bytes ? shuffle.byte_offsets[b] : sources[b - column_bytes] + src_step;
  }
  const auto [low, high] = std::ranges::minmax(absl::MakeSpan(sources.data(), bytes));
  // Loads stay between the bytes that are needed. Where those span less than a vector, they spill
  // towards the columns still to come.
  const int64_t spill = std::max<int64_t>(0, vector_bytes - (high + 1 - low));
  const int64_t last_load = high + 1 - vector_bytes + (src_step > 0 ? spill : 0);
  shuffle.reach = shuffle.cols + static_cast<int>(std::max<int64_t>(
                                     CeilDiv(spill, std::abs(src_step)), bytes < vector_bytes));

  shuffle.loads = 0;
  for (int64_t next = low; next <= high; ++shuffle.loads) {
    if (shuffle.loads == std::min<int64_t>(kMaxShuffleLoads, elements)) return false;
    const int64_t start = std::min(next, last_load);
    shuffle.load_offsets[shuffle.loads] = start;
    std::array<uint8_t, kWideVectorBytes>& mask = shuffle.masks[shuffle.loads];
    mask.fill(kSelectNothing);
    shuffle.needed[shuffle.loads] = 0;
    next = high + 1;
    for (int b = 0; b < bytes; ++b) {
      if (sources[b] >= start + vector_bytes) {
        next = std::min(next, sources[b]);
      } else if (sources[b] >= start) {
        mask[b] = static_cast<uint8_t>(sources[b] - start);
        shuffle.needed[shuffle.loads] |= uint64_t{1} << mask[b];
      }
    }
  }
  return true;
}

}  // namespace restride::internal
