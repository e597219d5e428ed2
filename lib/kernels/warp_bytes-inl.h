// The linear and cubic warps of bytes. Highway includes this once for each instruction set.
#if defined(RESTRIDE_KERNELS_WARP_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RESTRIDE_KERNELS_WARP_BYTES_INL_H_
#undef RESTRIDE_KERNELS_WARP_BYTES_INL_H_
#else
#define RESTRIDE_KERNELS_WARP_BYTES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "hwy/highway.h"
#include "kernels/warp_samplers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

inline constexpr int kWeightBits = 14;
inline constexpr int kDroppedBits = 8;  // of a row's sum, so that it fits in 16
inline constexpr int kSumBits = (2 * kWeightBits) - kDroppedBits;

// The weights of each lane's pixel, two to a lane, with the earlier in the low half.
template <int kTaps>
struct WeightPairs {
  HWY_INLINE explicit WeightPairs(IntVec remainders) {
    constexpr int kSpare = AffineMap::kFractionBits - kWeightBits;
    const IntVec along = hn::ShiftRight<kSpare>(hn::Add(remainders, Splat(1 << (kSpare - 1))));
    const IntVec rest = hn::Sub(Splat(1 << kWeightBits), along);
    if constexpr (kTaps == 2) {
      pairs[0] = Pair(rest, along);
    } else {
      const Slopes<Floats> slopes(AlongOf(remainders));
      const IntVec before = Fixed(slopes.before);
      const IntVec after = Fixed(slopes.after);
      pairs[0] = Pair(hn::And(hn::Neg(before), Splat(0xFFFF)), hn::Add(rest, before));
      pairs[1] = Pair(hn::Add(along, after), hn::Neg(after));
    }
  }

  static HWY_INLINE IntVec Pair(IntVec low, IntVec high) {
    return hn::Or(low, hn::ShiftLeft<16>(high));
  }

  static HWY_INLINE IntVec Fixed(FloatVec weight) {
    const FloatVec scaled = hn::Mul(weight, hn::Set(Floats(), 1 << kWeightBits));
    return hn::ConvertTo(Ints(), hn::Add(scaled, hn::Set(Floats(), 0.5F)));
  }

  IntVec pairs[kTaps / 2];
};

// Warps up to four channels of bytes. First each pixel's taps are copied side by side, which is
// quicker than gathering on most processors, and leaves the sums with no edges to mind.
template <int kTaps, int kChannels>
class ByteSampler {
 public:
  static void Run(const WarpRule& rule, const InputPlane& input, const PixelRun& run,
                  int64_t channel) {
    ByteSampler sampler;
    sampler.Fetch(input, run, channel);
    // The dropped bits are worth half of the last one kept, on average.
    const int32_t bias = (1 << (kWeightBits - 1)) + (rule.truncate ? 0 : 1 << (kSumBits - 1));
    HWY_ALIGN uint8_t line[(kMostRun * kChannels) + (4 * kLanes)];
    for (int at = 0; at < run.count; at += kLanes) {
      sampler.Blend(at, Weights(run.y.Remainders(at)), Weights(run.x.Remainders(at)), bias,
                    line + (at * kChannels));
    }
    Deliver<kChannels>(line, run, channel);
  }

 private:
  using Weights = WeightPairs<kTaps>;

  // A slot has one row of a pixel's taps. With one channel it is a lane. Otherwise it is four
  // lanes, and pixels take turns among four shelves, so that their sums end up in order.
  static constexpr int kShelves = kChannels == 1 ? 1 : 4;
  static constexpr int kSlotBytes = 4 * kShelves;
  static constexpr int kCopyBytes = kTaps * kShelves;  // which may be more than the taps

  HWY_INLINE uint8_t* Slot(int row, unsigned pixel) {
    return &slots_[row][pixel % kShelves][pixel / kShelves * kSlotBytes];
  }

  HWY_INLINE void Fetch(const InputPlane& input, const PixelRun& run, int64_t channel) {
    const int64_t row_bytes = input.rows.stride_bytes;
    // Where the taps of a row are not adjacent, or a copy would pass an edge, the offset is -1.
    const int64_t last_offset = input.columns.stride_bytes != kChannels
                                    ? -1
                                    : ((input.rows.count - kTaps) * row_bytes) +
                                          (input.columns.count * kChannels) - kCopyBytes;
    const IntVec last_y = Splat(input.rows.count - kTaps);
    const IntVec last_x = Splat(input.columns.count - kTaps);
    const IntVec last = Splat(std::max<int64_t>(last_offset, -1));
    HWY_ALIGN int32_t offsets[kMostRun];
    for (int at = 0; at < run.count; at += kLanes) {
      const IntVec y = run.y.Indices(at);
      const IntVec x = run.x.Indices(at);
      const IntVec offset = Offsets(input, y, x);
      const IntVec margins = hn::Or3(hn::Or(y, x), hn::Or(hn::Sub(last_y, y), hn::Sub(last_x, x)),
                                     hn::Sub(last, offset));
      hn::Store(hn::Or(offset, hn::BroadcastSignBit(margins)), Ints(), offsets + at);
    }
    const std::byte* const from = input.data + channel;
    const auto fetch = [&](int pixel, uint8_t* slot) HWY_ATTR {
      const int64_t offset = offsets[pixel];
      if (offset < 0) [[unlikely]] {
        return FetchAtEdge(input, from, run.y.Index(pixel), run.x.Index(pixel), slot);
      }
      for (int r = 0; r < kTaps; ++r) {
        std::memcpy(slot + (r * sizeof slots_[0]), from + offset + (r * row_bytes), kCopyBytes);
      }
    };
    const int count = run.count;
    int pixel = 0;
    for (uint8_t* slot = Slot(0, 0); pixel + 4 <= count; pixel += 4, slot += 16) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) fetch(pixel + i, slot + (Slot(0, i) - Slot(0, 0)));
    }
    for (; pixel < count; ++pixel) fetch(pixel, Slot(0, pixel));
  }

  static HWY_NOINLINE void FetchAtEdge(const InputPlane& input, const std::byte* from, int64_t y,
                                       int64_t x, uint8_t* slot) {
    const PlaneAxis rows = input.rows;
    int64_t columns[kTaps];
    for (int k = 0; k < kTaps; ++k) {
      columns[k] =
          std::clamp<int64_t>(x + k, 0, input.columns.count - 1) * input.columns.stride_bytes;
    }
    for (int r = 0; r < kTaps; ++r, slot += sizeof slots_[0]) {
      const std::byte* const row =
          from + (std::clamp<int64_t>(y + r, 0, rows.count - 1) * rows.stride_bytes);
      for (int k = 0; k < kTaps; ++k) {
        std::memcpy(slot + (k * kChannels), row + columns[k], kChannels);
      }
    }
  }

#if HWY_TARGET == HWY_SCALAR
  void Blend(int at, const Weights& down, const Weights& across, int32_t bias, uint8_t* to) {
    const auto weight = [](const Weights& weights, int k) {
      return static_cast<int16_t>(hn::GetLane(weights.pairs[k / 2]) >> (k % 2 * 16));
    };
    for (int channel = 0; channel < kChannels; ++channel) {
      int32_t sum = bias;
      for (int r = 0; r < kTaps; ++r) {
        int32_t row = 0;
        for (int k = 0; k < kTaps; ++k) {
          row += weight(across, k) * Slot(r, at)[(k * kChannels) + channel];
        }
        sum += weight(down, r) * (row >> kDroppedBits);
      }
      to[channel] = std::clamp(sum >> kSumBits, 0, 255);
    }
  }
#else
  using Bytes = hn::Repartition<uint8_t, Ints>;
  using Words = hn::Repartition<int16_t, Ints>;
  using Shuffle = std::array<uint8_t, 16>;

  // Widens a pair of taps into each lane.
  static constexpr Shuffle Spread(int pair) {
    Shuffle from{};
    for (int i = 0; i < 16; ++i) {
      const int tap = (2 * pair) + (i / 2 % 2);
      from[i] = i % 2 == 1 ? 0x80 : (tap * kChannels) + (i / 4 * (kChannels == 1 ? 4 : 1));
    }
    return from;
  }

  static HWY_INLINE IntVec Dot(IntVec pairs, IntVec weights) {
    IntVec spare = hn::Zero(Ints());
    const IntVec products =
        hn::ReorderWidenMulAccumulate(Ints(), hn::BitCast(Words(), pairs),
                                      hn::BitCast(Words(), weights), hn::Zero(Ints()), spare);
    return hn::RearrangeToOddPlusEven(products, spare);
  }

  // Joins bits kShift and up of two vectors into pairs.
  template <int kShift>
  static HWY_INLINE hn::Vec<Words> Interleave(IntVec even, IntVec odd) {
    if constexpr (kShift < 16) {
      odd = hn::ShiftLeft<16 - kShift>(odd);
    } else {
      odd = hn::ShiftRight<kShift - 16>(odd);
    }
    return hn::OddEven(hn::BitCast(Words(), odd),
                       hn::BitCast(Words(), hn::ShiftRight<kShift>(even)));
  }

  template <int kShelf>
  HWY_INLINE IntVec Sum(int at, const Weights& down, const Weights& across, int32_t bias) {
    alignas(16) static constexpr Shuffle kSpread[2] = {Spread(0), Spread(1)};
    const auto own = [](IntVec pairs)
                         HWY_ATTR { return kShelves == 1 ? pairs : hn::Broadcast<kShelf>(pairs); };
    IntVec rows[kTaps];
#pragma GCC unroll 4
    for (int r = 0; r < kTaps; ++r) {
      const auto taps = hn::Load(Bytes(), &slots_[r][kShelf][4 * at]);
      rows[r] = hn::Zero(Ints());
#pragma GCC unroll 2
      for (int p = 0; p < kTaps / 2; ++p) {
        const auto pairs =
            hn::TableLookupBytesOr0(taps, hn::LoadDup128(Bytes(), kSpread[p].data()));
        rows[r] = hn::Add(rows[r], Dot(hn::BitCast(Ints(), pairs), own(across.pairs[p])));
      }
    }
    IntVec sum = Splat(bias);
#pragma GCC unroll 2
    for (int p = 0; p < kTaps / 2; ++p) {
      const auto pairs = Interleave<kDroppedBits>(rows[2 * p], rows[(2 * p) + 1]);
      sum = hn::Add(sum, Dot(hn::BitCast(Ints(), pairs), own(down.pairs[p])));
    }
    return sum;
  }

  static HWY_INLINE hn::Vec<Words> Saturate(IntVec even, IntVec odd) {
    const auto both = Interleave<kSumBits>(even, odd);
    return kTaps == 2 ? both : hn::Clamp(both, hn::Zero(Words()), hn::Set(Words(), 255));
  }

  // May write a whole vector.
  HWY_INLINE void Blend(int at, const Weights& down, const Weights& across, int32_t bias,
                        uint8_t* to) {
    if constexpr (kChannels == 1) {
      const hn::Rebind<uint8_t, Ints> narrow;
      hn::StoreU(hn::DemoteTo(narrow, hn::ShiftRight<kSumBits>(Sum<0>(at, down, across, bias))),
                 narrow, to);
    } else {
      // From a lane for each channel to whole pixels, within 16 bytes; then those close ranks.
      alignas(16) static constexpr Shuffle kPixels = [] {
        Shuffle from{};
        for (int i = 0; i < 4 * kChannels; ++i) from[i] = (i % kChannels * 4) + (i / kChannels);
        return from;
      }();
      static constexpr std::array<int32_t, kLanes> kUsed = [] {
        std::array<int32_t, kLanes> from{};
        for (int i = 0; i < kLanes / 4 * kChannels; ++i) {
          from[i] = (i / kChannels * 4) + (i % kChannels);
        }
        return from;
      }();
      const auto even = Saturate(Sum<0>(at, down, across, bias), Sum<2>(at, down, across, bias));
      const auto odd = Saturate(Sum<1>(at, down, across, bias), Sum<3>(at, down, across, bias));
      const auto pixels =
          hn::TableLookupBytes(hn::BitCast(Bytes(), hn::Or(even, hn::ShiftLeft<8>(odd))),
                               hn::LoadDup128(Bytes(), kPixels.data()));
      const IntVec closed = hn::TableLookupLanes(hn::BitCast(Ints(), pixels),
                                                 hn::SetTableIndices(Ints(), kUsed.data()));
      hn::StoreU(hn::BitCast(Bytes(), closed), Bytes(), to);
    }
  }
#endif

  // What no pixel has set reaches no output. A line is added, or all shelves would share a set of
  // the cache.
  HWY_ALIGN uint8_t slots_[kTaps][kShelves][(4 * kMostRun) + 64];
};

template <int kTaps>
void SampleBytes(const WarpRule& rule, const InputPlane& input, const PixelRun& run) {
  constexpr std::array kByChannels = {ByteSampler<kTaps, 1>::Run, ByteSampler<kTaps, 2>::Run,
                                      ByteSampler<kTaps, 3>::Run, ByteSampler<kTaps, 4>::Run};
  for (int64_t channel = 0; channel < input.channels; channel += 4) {
    kByChannels[std::min<int64_t>(input.channels - channel, 4) - 1](rule, input, run, channel);
  }
}

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
