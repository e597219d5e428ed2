#include <bit>
#include <cstring>

#include "kernels/copy_kernel.h"

namespace restride::internal {
namespace {

template <int kLeastWidth, typename Move>
void ForEachElement(const CopyParams& params, const Block& block, Move move) {
  // Copies, because a store of bytes could alias `params` and force reloads.
  const auto [dst, src, rows, cols, prefetch] = block;
  const Dim row = params.row;
  const Dim col = params.col;
  const int64_t prefetch_step = params.prefetch_step;
  for (int64_t r = 0; r < rows; ++r) {
    std::byte* to = dst + (r * row.dst);
    const std::byte* from = src + (r * row.src);
    int64_t c = 0;
    for (; c + 4 <= cols; c += 4) {
      // Narrow elements cannot afford a prefetch each.
      for (int64_t i = c; i < c + 4; i += kLeastWidth < kVectorBytes ? 2 : 1) {
        Prefetch(from, prefetch + (i * prefetch_step));
      }
      for (int64_t i = c; i < c + 4; i += kLeastWidth < kVectorBytes ? 4 : 2) {
        Prefetch(to, (i * col.dst) + kLeadBytes);
      }
      for (int64_t i = c; i < c + 4; ++i) move(to + (i * col.dst), from + (i * col.src));
    }
    Prefetch(from, prefetch + ((cols - 1) * prefetch_step));
    for (; c < cols; ++c) move(to + (c * col.dst), from + (c * col.src));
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
