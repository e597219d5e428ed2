#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/copy_kernel.h"

namespace restride::internal {
namespace {

// About as many lines as a core and its second cache can wait for at once.
constexpr int64_t kLinesAhead = 96;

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
  } else if (kLeastWidth < kVectorBytes || std::abs(params.col.src) <= kCacheLine / 2) {
    ForEachElement<kLeastWidth, 2>(params, block, move);
  } else {
    ForEachElement<kLeastWidth, 1>(params, block, move);
  }
}

// The ways to move one element. Each is made from the element's width.
template <int kWidth>
struct Exact {
  static constexpr int kLeastWidth = kWidth;
  explicit Exact(int64_t /*width*/) {}
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, kWidth); }
};

// For widths between kPart and twice that: two moves that overlap in the middle.
template <int kPart>
struct Overlapping {
  static constexpr int kLeastWidth = kPart;
  explicit Overlapping(int64_t width) : rest(width - kPart) {}
  void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, kPart);
    std::memcpy(to + rest, from + rest, kPart);
  }
  int64_t rest;
};

struct Wide {
  static constexpr int kLeastWidth = 2 * kCacheLine;
  explicit Wide(int64_t bytes) : width(bytes) {}
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, width); }
  int64_t width;
};

// Returns what `use` makes of the way that suits `width`.
template <int kPart = 1, typename Use>
auto WithMove(int64_t width, Use use) {
  if constexpr (kPart == Wide::kLeastWidth) {
    return use(Wide(width));
  } else {
    if (width == kPart) return use(Exact<kPart>(width));
    if constexpr (kPart > 1) {
      if (width < int64_t{2} * kPart) return use(Overlapping<kPart>(width));
    }
    return WithMove<2 * kPart>(width, use);
  }
}

template <typename Move>
void CopyElements(const CopyParams& params, const Block& block) {
  ForEachElement<Move::kLeastWidth>(params, block, Move(params.width));
}

template <typename Move, bool kOneColumn>
void CopyPicks(const Picks& picks, std::byte* dst, const std::byte* src, int64_t start,
               const int64_t* offsets) {
  const auto [width, item_size, row, pick, col] = picks;  // copies, as in ForEachElement
  const Move move(width);
  // An item is fetched at so many points, from its lowest byte to its highest.
  constexpr bool kOnePoint = kOneColumn && Move::kLeastWidth <= kVectorBytes;
  const int64_t lowest = std::min<int64_t>((col.extent - 1) * col.src, 0);
  const int64_t highest = std::max<int64_t>((col.extent - 1) * col.src, 0) + width - 1;
  const int64_t apart = std::max(std::abs(col.src), kCacheLine);
  const int64_t ahead =
      kOnePoint ? kLinesAhead : CeilDiv(kLinesAhead, 2 + ((highest - lowest) / apart));
  const auto fetch = [&](int64_t item) {
    if (kOnePoint) return Prefetch(src, item);
    for (int64_t b = lowest; b < highest; b += apart) Prefetch(src, item + b);
    Prefetch(src, item + highest);
  };
  const auto place = [&, row = row, step = pick.src, size = item_size](int64_t r, int64_t i) {
    return start + (r * row.src) + (offsets[i * step] * size);
  };
  const auto copy = [&, row = row, pick = pick, col = col](int64_t r, int64_t i) {
    std::byte* const to = dst + (r * row.dst) + (i * pick.dst);
    const std::byte* const item = src + place(r, i);
    for (int64_t c = 0; c < (kOneColumn ? 1 : col.extent); ++c) {
      move(to + (c * col.dst), item + (c * col.src));
    }
  };
  if (pick.extent <= ahead) {
    // With too few picks to look ahead in, a row fetches a later one, unless the CPU foresees that.
    const bool fetches_rows = std::abs(row.src) > 2 * kCacheLine;
    const int64_t later_row = Ahead(CeilDiv(ahead, pick.extent), row.src);
    for (int64_t r = 0; r < row.extent; ++r) {
      for (int64_t i = 0; fetches_rows && i < pick.extent; ++i) fetch(place(r, i) + later_row);
      for (int64_t i = 0; i < pick.extent; ++i) copy(r, i);
    }
    return;
  }
  // So many picks share a line of the table, and mostly one of the output.
  constexpr int64_t kGroup = kOnePoint ? (Move::kLeastWidth < kVectorBytes ? 8 : 4) : 1;
  const auto* const table = reinterpret_cast<const std::byte*>(offsets);
  for (int64_t r = 0; r < row.extent; ++r) {
    int64_t i = 0;
    for (; i + ahead + kGroup <= pick.extent; i += kGroup) {
      // Among so many misses, the CPU no longer follows the table or the output by itself.
      Prefetch(table, (i * pick.src * int64_t{sizeof *offsets}) + kPrefetchBytes);
      Prefetch(dst, (r * row.dst) + (i * pick.dst) + kLeadBytes);
#pragma GCC unroll 8
      for (int64_t k = 0; k < kGroup; ++k) {
        fetch(place(r, i + k + ahead));
        copy(r, i + k);
      }
    }
    for (; i < pick.extent; ++i) copy(r, i);
  }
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
  const auto width = static_cast<uint64_t>(params.width);
  const size_t log2 = std::bit_width(width) - 1;
  const bool repeats = params.col.src == 0 && params.col.dst == params.width;
  if (repeats && std::has_single_bit(width) && log2 < kRepeat.size()) return kRepeat[log2];
  return WithMove(params.width,
                  []<typename Move>(Move) -> CopyKernel { return CopyElements<Move>; });
}

PickKernel ChoosePickKernel(const Picks& picks) {
  return WithMove(picks.width, [&]<typename Move>(Move) -> PickKernel {
    return picks.col.extent == 1 ? CopyPicks<Move, true> : CopyPicks<Move, false>;
  });
}

}  // namespace restride::internal
