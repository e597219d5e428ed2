// Highway compiles this file once for each instruction set. The sums are exact, so every way of
// adding them gives the same bits.

// GCC would put off the additions of a long sum, and so run out of registers.
#if !defined(__clang__) && !defined(HWY_TARGET_INCLUDE)
#pragma GCC optimize("no-tree-ter", "no-tree-reassoc")
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/blend.h"

// These loops are laid out for up to 256 bits.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (RESTRIDE_UNUSED_TARGETS | HWY_AVX3_DL)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fixed_blend.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "kernels/blend_lines-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

struct FixedElementSum {
  static constexpr int64_t kWidth = 1;

  static HWY_INLINE void Run(std::byte* dst, const Terms& terms, int64_t at) {
    const auto* const pairs = reinterpret_cast<const FixedPair*>(terms.weights);
    int32_t sum = 1 << (kFixedBits - 1);
    for (int64_t k = 0; k < terms.count; ++k) {
      const FixedPair& pair = pairs[k >> 1];
      const int32_t weight = (pair.high[k & 1] * (1 << kFixedLowBits)) + pair.low[k & 1];
      sum += weight * std::to_integer<int32_t>(terms.src[at + (k * terms.stride)]);
    }
    dst[at] = static_cast<std::byte>(std::clamp(sum >> kFixedBits, 0, 255));
  }
};

#if HWY_TARGET == HWY_SCALAR

FixedKernels FixedKernelsFor(int64_t /*width*/) {
  return {BlendLines<uint8_t, FixedElementSum>, nullptr};
}

#else

using Shuffle16 = std::array<uint8_t, 16>;

// The steps of a sum, in vectors of up to kBytes.
template <size_t kBytes>
struct FixedMath {
  using Bytes = hn::CappedTag<uint8_t, kBytes>;
  using Words = hn::Repartition<int16_t, Bytes>;
  using Ints = hn::Repartition<int32_t, Bytes>;

  static HWY_INLINE hn::Vec<Ints> Half() { return hn::Set(Ints(), 1 << (kFixedBits - 1)); }

  // Lane i is samples[2i] * weights[0] + samples[2i + 1] * weights[1].
  static HWY_INLINE hn::Vec<Ints> Dot(hn::Vec<Bytes> samples, const int16_t (&weights)[2]) {
    int32_t both;
    std::memcpy(&both, weights, sizeof both);
    auto spare = hn::Zero(Ints());
    const auto products = hn::ReorderWidenMulAccumulate(Ints(), hn::BitCast(Words(), samples),
                                                        hn::BitCast(Words(), hn::Set(Ints(), both)),
                                                        hn::Zero(Ints()), spare);
    return hn::RearrangeToOddPlusEven(products, spare);
  }

  static HWY_INLINE hn::Vec<Ints> Join(hn::Vec<Ints> high, hn::Vec<Ints> low) {
    return hn::Add(hn::ShiftLeft<kFixedLowBits>(high), low);
  }

  static HWY_INLINE hn::Vec<Words> Saturate(hn::Vec<Ints> even, hn::Vec<Ints> odd) {
    const auto both = hn::OddEven(hn::BitCast(Words(), hn::ShiftRight<kFixedBits - 16>(odd)),
                                  hn::BitCast(Words(), hn::ShiftRight<kFixedBits>(even)));
    return hn::Min(hn::Max(both, hn::Zero(Words())), hn::Set(Words(), 255));
  }

  // In every 16 bytes, puts kLanes results of the first sum, then of the second, and so on.
  template <int kLanes>
  static HWY_INLINE hn::Vec<Bytes> Narrow(const hn::Vec<Ints> (&sums)[4]) {
    alignas(16) static constexpr Shuffle16 kOrder = [] {
      Shuffle16 order{};
      for (int i = 0; i < 4 * kLanes; ++i) order[i] = (i % kLanes * 4) + (i / kLanes);
      return order;
    }();
    const auto packed =
        hn::Or(Saturate(sums[0], sums[2]), hn::ShiftLeft<8>(Saturate(sums[1], sums[3])));
    return hn::TableLookupBytes(hn::BitCast(Bytes(), packed),
                                hn::LoadDup128(Bytes(), kOrder.data()));
  }
};

template <size_t kBytes>
struct FixedSum {
  using Math = FixedMath<kBytes>;
  using Bytes = typename Math::Bytes;
  using Sums = hn::Vec<typename Math::Ints>[4];
  static constexpr int64_t kWidth = hn::MaxLanes(Bytes());

  static HWY_INLINE void AddPair(Sums& sums, const uint8_t* first, const uint8_t* second,
                                 const FixedPair& pair) {
    const auto a = hn::LoadU(Bytes(), first);
    const auto b = hn::LoadU(Bytes(), second);
    const auto zero = hn::Zero(Bytes());
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const auto mixed =
          j < 2 ? hn::InterleaveLower(Bytes(), a, b) : hn::InterleaveUpper(Bytes(), a, b);
      const auto words = j % 2 == 0 ? hn::InterleaveLower(Bytes(), mixed, zero)
                                    : hn::InterleaveUpper(Bytes(), mixed, zero);
      sums[j] =
          hn::Add(sums[j], Math::Join(Math::Dot(words, pair.high), Math::Dot(words, pair.low)));
    }
  }

  static HWY_INLINE void Run(std::byte* dst, const Terms& terms, int64_t at) {
    const auto* pair = reinterpret_cast<const FixedPair*>(terms.weights);
    const auto* line = reinterpret_cast<const uint8_t*>(terms.src + at);
    Sums sums = {Math::Half(), Math::Half(), Math::Half(), Math::Half()};
    int64_t left = terms.count;
    for (; left > 2; left -= 2, line += 2 * terms.stride) {
      AddPair(sums, line, line + terms.stride, *pair++);
    }
    AddPair(sums, line, line + ((left - 1) * terms.stride), *pair);
    hn::StoreU(Math::template Narrow<4>(sums), Bytes(), reinterpret_cast<uint8_t*>(dst + at));
  }
};

// Every 16 bytes of a vector work on a row of their own, with a channel in each lane. All outputs
// take the same number of pairs, which kPairs fixes unless it is 0.
template <int kChannels, int kPairs>
struct PixelRows {
  using Math = FixedMath<32>;
  using Bytes = Math::Bytes;
  using Ints = Math::Ints;
  using Row = hn::Full128<uint8_t>;
  static constexpr int kVectors = 2;  // which share the loads of the weights
  static constexpr int64_t kRows = kVectors * hn::MaxLanes(Bytes()) / 16;
  using Sums = hn::Vec<Ints>[kVectors];

  // Widens two of the four pixels of a load, and interleaves them.
  static constexpr Shuffle16 Spread(int first_pixel) {
    Shuffle16 mask{};
    for (int i = 0; i < 16; ++i) {
      mask[i] = i % 2 == 1 ? 0x80 : ((first_pixel + (i / 2 % 2)) * kChannels) + (i / 4);
    }
    return mask;
  }

  template <bool kAtEnd>
  HWY_INLINE hn::Vec<Bytes> Load(int vector, int64_t wanted) const {
    const int64_t at = kAtEnd ? std::min(wanted, last_load) : wanted;
#if HWY_MAX_BYTES > 16
    const auto bytes = hn::Combine(Bytes(), hn::LoadU(Row(), src[(2 * vector) + 1] + at),
                                   hn::LoadU(Row(), src[2 * vector] + at));
#else
    const auto bytes = hn::LoadU(Row(), src[vector] + at);
#endif
    if (at == wanted) return bytes;
    // What wraps round has a weight of 0.
    const auto from = hn::Iota(Bytes(), (wanted - at) & 15);
    return hn::TableLookupBytes(bytes, hn::And(from, hn::Set(Bytes(), 15)));
  }

  // Adds the one or two pairs of pixels that start `at` bytes into the rows.
  template <bool kAtEnd, int kCount>
  HWY_INLINE void AddPairs(Sums& high, Sums& low, int64_t at, const FixedPair* weights) const {
    alignas(16) static constexpr Shuffle16 kSpread[2] = {Spread(0), Spread(2)};
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      const auto bytes = Load<kAtEnd>(v, at);
#pragma GCC unroll 2
      for (int j = 0; j < kCount; ++j) {
        const auto words =
            hn::TableLookupBytesOr0(bytes, hn::LoadDup128(Bytes(), kSpread[j].data()));
        high[v] = hn::Add(high[v], Math::Dot(words, weights[j].high));
        low[v] = hn::Add(low[v], Math::Dot(words, weights[j].low));
      }
    }
  }

  template <bool kAtEnd>
  HWY_INLINE void FourPixels(int64_t first) const {
    hn::Vec<Ints> sums[kVectors][4];
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) {
      const auto* weights =
          reinterpret_cast<const FixedPair*>(row.weights + ((first + i) * row.weights_stride));
      int64_t at = (row.taps[first + i].first - row.src_first) * kChannels;
      Sums high = {hn::Zero(Ints()), hn::Zero(Ints())};
      Sums low = {Math::Half(), Math::Half()};
      int64_t left = kPairs > 0 ? kPairs : pairs;
      for (; left >= 2; left -= 2, at += 4 * kChannels, weights += 2) {
        AddPairs<kAtEnd, 2>(high, low, at, weights);
      }
      if (left == 1) AddPairs<kAtEnd, 1>(high, low, at, weights);
      sums[0][i] = Math::Join(high[0], low[0]);
      sums[1][i] = Math::Join(high[1], low[1]);
    }
    alignas(32) uint8_t bytes[kRows * 16];
    hn::Store(Math::Narrow<kChannels>(sums[0]), Bytes(), bytes);
    hn::Store(Math::Narrow<kChannels>(sums[1]), Bytes(), bytes + (kRows * 8));
#pragma GCC unroll 4
    for (int64_t r = 0; r < kRows; ++r) {
      std::memcpy(dst[r] + (first * kChannels), bytes + (16 * r), 4 * kChannels);
    }
  }

  static void Run(const PixelBlend& blend) {
    const Blend& row = blend.row;
    PixelRows rows = {.row = row,
                      .pairs = (blend.max_count + 1) / 2,
                      .last_load = ((blend.src_end - row.src_first) * kChannels) - 16};
    int64_t safe = 0;  // outputs whose loads stay inside the row
    const int64_t lead = ((rows.pairs - 1) / 2 * 4) - row.src_first;
    while (safe < row.lines && (row.taps[safe].first + lead) * kChannels <= rows.last_load) ++safe;

    for (int64_t first = 0; first < blend.rows; first += kRows) {
      for (int64_t r = 0; r < kRows; ++r) {
        const int64_t index = std::min(first + r, blend.rows - 1);
        rows.src[r] = reinterpret_cast<const uint8_t*>(row.src + (index * blend.src_outer));
        rows.dst[r] = row.dst + (index * blend.dst_outer);
      }
      int64_t i = 0;
      // Short rows end before the processor has noticed them, so fetch the next ones meanwhile.
      const int64_t ahead = first + (2 * kRows) <= blend.rows ? kRows * blend.src_outer : 0;
      for (; i + 4 <= safe; i += 4) {
        const int64_t at = (row.taps[i].first - row.src_first) * kChannels;
        for (const uint8_t* const line : rows.src) __builtin_prefetch(line + ahead + at);
        rows.template FourPixels<false>(i);
      }
      for (; i < row.lines; i += 4) rows.template FourPixels<true>(std::min(i, row.lines - 4));
    }
  }

  const Blend row;
  const int64_t pairs;
  const int64_t last_load;
  const uint8_t* src[kRows] = {};
  std::byte* dst[kRows] = {};
};

template <int kChannels>
void BlendPixels(const PixelBlend& blend) {
  constexpr PixelKernel kByPairs[] = {PixelRows<kChannels, 0>::Run, PixelRows<kChannels, 1>::Run,
                                      PixelRows<kChannels, 2>::Run, PixelRows<kChannels, 3>::Run,
                                      PixelRows<kChannels, 4>::Run, PixelRows<kChannels, 5>::Run};
  const int64_t pairs = (blend.max_count + 1) / 2;
  kByPairs[pairs < std::ssize(kByPairs) ? pairs : 0](blend);
}

FixedKernels FixedKernelsFor(int64_t width) {
  return {BlendLines<uint8_t, FixedSum<32>, FixedSum<16>, FixedElementSum>,
          width == 3 ? BlendPixels<3> : (width == 4 ? BlendPixels<4> : nullptr)};
}

#endif

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(FixedKernelsFor);

FixedKernels GetFixedKernels(int64_t width) { return HWY_DYNAMIC_DISPATCH(FixedKernelsFor)(width); }

}  // namespace restride::internal
#endif
