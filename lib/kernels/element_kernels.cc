#include <bit>
#include <cstdlib>
#include <cstring>

#include "kernels/copy_kernel.h"

namespace restride::internal {
namespace {

// Prefetches the input for one element in `kPeriod`, and not the same one in each row.
template <int kLeastWidth, int kPeriod, typename Move>
void ForEachElement(const CopyParams& params, const Block& block, Move move) {
  // Copies, because a store of bytes could alias `params` and force reloads.
  const auto [dst, src, rows, cols, prefetch] = block;
  const Dim row = params.row;
  const Dim col = params.col;
  const int64_t prefetch_step = params.prefetch_step;
  const int64_t output_lead = params.output_lead;
  for (int64_t r = 0; r < rows; ++r) {
    std::byte* to = dst + (r * row.dst);
    const std::byte* from = src + (r * row.src);
    int64_t ahead = prefetch + ((r & (kPeriod - 1)) * prefetch_step);
    int64_t c = 0;
    for (; c + 4 <= cols; c += 4) {
      for (int i = 0; i < 4; i += kPeriod) Prefetch(from, ahead + (i * prefetch_step));
      ahead += 4 * (prefetch_step - col.src);
      for (int i = 0; i < 4; i += kLeastWidth <= kVectorBytes ? 4 : 2) {
        Prefetch(to, (i * col.dst) + output_lead);
      }
      for (int i = 0; i < 4; ++i, to += col.dst, from += col.src) move(to, from);
    }
    if (c == cols) continue;
    Prefetch(to, output_lead);
    if (kPeriod == 4 && c + (r & 3) < cols) Prefetch(from, ahead);
    for (ahead = prefetch + (c * (prefetch_step - col.src)); c < cols;
         ++c, to += col.dst, from += col.src) {
      if (kPeriod < 4) Prefetch(from, ahead);
      move(to, from);
    }
  }
}

template <int kLeastWidth, typename Move>
void ForEachElement(const CopyParams& params, const Block& block, Move move) {
  // Prefetches are not free, and one is enough for four elements that share a line.
  const auto shares_lines = [](const Dim& dim) {
    return dim.extent >= 4 && std::abs(dim.src) <= kCacheLine / 4;
  };
  if (shares_lines(params.col) || shares_lines(params.row)) {
    ForEachElement<kLeastWidth, 4>(params, block, move);
  } else {
    ForEachElement<kLeastWidth, (kLeastWidth < kVectorBytes ? 2 : 1)>(params, block, move);
  }
}

template <int kWidth>
void CopyExact(const CopyParams& params, const Block& block) {
  ForEachElement<kWidth>(
      params, block, [](std::byte* to, const std::byte* from) { std::memcpy(to, from, kWidth); });
}

// For widths between kPart and twice that: two moves that overlap in the middle.
template <int kPart>
void CopyOverlapping(const CopyParams& params, const Block& block) {
  const int64_t rest = params.width - kPart;
  ForEachElement<kPart>(params, block, [rest](std::byte* to, const std::byte* from) {
    std::memcpy(to, from, kPart);
    std::memcpy(to + rest, from + rest, kPart);
  });
}

void CopyWide(const CopyParams& params, const Block& block) {
  const int64_t width = params.width;
  ForEachElement<2 * kCacheLine>(params, block, [width](std::byte* to, const std::byte* from) {
    std::memcpy(to, from, width);
  });
}

// Repeats one element along each row. The fixed stride lets the compiler use vectors.
template <typename Word>
void Repeat(const CopyParams& params, const Block& block) {
  const auto [dst, src, rows, cols, prefetch] = block;
  const Dim row = params.row;
  for (int64_t r = 0; r < rows; ++r) {
    Word word;
    std::memcpy(&word, src + (r * row.src), sizeof word);
    std::byte* to = dst + (r * row.dst);
    for (int64_t c = 0; c < cols; ++c) std::memcpy(to + (c * sizeof word), &word, sizeof word);
  }
}

}  // namespace

CopyKernel ElementKernel(const CopyParams& params) {
  static constexpr std::array<CopyKernel, 4> kRepeat = {Repeat<uint8_t>, Repeat<uint16_t>,
                                                        Repeat<uint32_t>, Repeat<uint64_t>};
  static constexpr std::array<CopyKernel, 7> kExact = {CopyExact<1>, CopyExact<2>,  CopyExact<4>,
                                                       CopyExact<8>, CopyExact<16>, CopyExact<32>,
                                                       CopyExact<64>};
  static constexpr std::array<CopyKernel, 7> kOverlapping = {nullptr,
                                                             CopyOverlapping<2>,
                                                             CopyOverlapping<4>,
                                                             CopyOverlapping<8>,
                                                             CopyOverlapping<16>,
                                                             CopyOverlapping<32>,
                                                             CopyOverlapping<64>};

  const auto width = static_cast<uint64_t>(params.width);
  const size_t log2 = std::bit_width(width) - 1;
  if (log2 >= kExact.size()) return CopyWide;
  if (!std::has_single_bit(width)) return kOverlapping[log2];
  const bool repeats = params.col.src == 0 && params.col.dst == params.width;
  return repeats && log2 < kRepeat.size() ? kRepeat[log2] : kExact[log2];
}

}  // namespace restride::internal
