// The loops of a warp that make a run of pixels, all of which lie inside the input. Highway
// includes this once for each instruction set.
#if defined(RESTRIDE_KERNELS_WARP_SAMPLERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RESTRIDE_KERNELS_WARP_SAMPLERS_INL_H_
#undef RESTRIDE_KERNELS_WARP_SAMPLERS_INL_H_
#else
#define RESTRIDE_KERNELS_WARP_SAMPLERS_INL_H_
#endif

#include <algorithm>
#include <cstring>
#include <limits>

#include "hwy/highway.h"
#include "kernels/warp.h"

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Ints = hn::CappedTag<int32_t, 16>;
using Floats = hn::Rebind<float, Ints>;
using IntVec = hn::Vec<Ints>;
using FloatVec = hn::Vec<Floats>;

inline constexpr int kLanes = hn::MaxLanes(Ints());
inline constexpr int kMostRun = 256;

HWY_INLINE IntVec Splat(int64_t value) { return hn::Set(Ints(), static_cast<int32_t>(value)); }

// Where the pixels' first taps are on one axis of the plane: the sum of a table and a constant.
// The table goes on for a vector past the run, with numbers that mean nothing.
struct RunAxis {
  const int32_t* wholes;
  const int32_t* fractions;
  int32_t whole;
  int32_t fraction;

  HWY_INLINE IntVec Indices(int at) const {
    return hn::Add(hn::Add(hn::LoadU(Ints(), wholes + at), Splat(whole)),
                   hn::ShiftRight<AffineMap::kFractionBits>(Fractions(at)));
  }

  int32_t Index(int at) const {
    const int32_t carry = (fractions[at] + fraction) >> AffineMap::kFractionBits;
    return static_cast<int32_t>(int64_t{wholes[at]} + whole + carry);
  }

  int32_t Highest(int count) const { return std::max(Index(0), Index(count - 1)); }

  HWY_INLINE IntVec Remainders(int at) const {
    return hn::And(Fractions(at), Splat(AffineMap::kOne - 1));
  }

  HWY_INLINE IntVec Fractions(int at) const {
    return hn::Add(hn::LoadU(Ints(), fractions + at), Splat(fraction));
  }
};

struct PixelRun {
  RunAxis y;
  RunAxis x;
  int count;  // 1 to kMostRun
  std::byte* to;
  int64_t stride_bytes;
};

using Sampler = void (*)(const WarpRule& rule, const InputPlane& input, const PixelRun& run);

HWY_INLINE IntVec Offsets(const InputPlane& input, IntVec y, IntVec x) {
  return hn::Add(hn::Mul(y, Splat(input.rows.stride_bytes)),
                 hn::Mul(x, Splat(input.columns.stride_bytes)));
}

// For pixels of kBytes, or of any size if that is 0.
template <int kBytes>
void SampleNearest(const WarpRule& rule, const InputPlane& plane, const PixelRun& given) {
  // Copies, which no store can be taken to change.
  const InputPlane input = plane;
  const PixelRun run = given;
  HWY_ALIGN int32_t offsets[kMostRun];
  for (int at = 0; at < run.count; at += kLanes) {
    hn::Store(Offsets(input, run.y.Indices(at), run.x.Indices(at)), Ints(), offsets + at);
  }
  const std::byte* const from = input.data;
  int64_t i = 0;
  if (kBytes > 0 && run.stride_bytes == kBytes) {
    // Three bytes go as four, unless the last would be read past the plane or written past the run.
    constexpr int kCopyBytes = kBytes == 3 ? 4 : kBytes;
    const bool is_safe = kBytes != 3 || run.y.Highest(run.count) + 1 < input.rows.count ||
                         run.x.Highest(run.count) + 1 < input.columns.count;
    for (; is_safe && i + 8 < run.count; i += 8) {
#pragma GCC unroll 8
      for (int64_t k = i; k < i + 8; ++k) {
        std::memcpy(run.to + (k * kBytes), from + offsets[k], kCopyBytes);
      }
    }
  }
  const int64_t size = kBytes > 0 ? kBytes : rule.item_bytes * input.channels;
  for (; i < run.count; ++i) std::memcpy(run.to + (i * run.stride_bytes), from + offsets[i], size);
}

// Moves a run from `line`, which has no gaps, to its place.
template <int kBytes>
HWY_INLINE void Deliver(const void* line, const PixelRun& run, int64_t offset) {
  if (run.stride_bytes == kBytes) {
    std::memcpy(run.to + offset, line, int64_t{run.count} * kBytes);
    return;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    std::memcpy(run.to + offset + (i * run.stride_bytes),
                static_cast<const std::byte*>(line) + (i * kBytes), kBytes);
  }
}

// Between taps b and c, with a before them and d after, the cubic is
// b + along * (c - b) + before * (b - a) + after * (c - d). The first two terms are the line.
struct Slopes {
  HWY_INLINE explicit Slopes(IntVec remainders) {
    along = hn::Mul(hn::ConvertTo(Floats(), remainders), hn::Set(Floats(), 1.0F / AffineMap::kOne));
    const FloatVec rest = hn::Sub(hn::Set(Floats(), 1), along);
    before = hn::Mul(hn::Mul(along, rest), rest);
    after = hn::Mul(hn::Mul(along, rest), along);
  }

  HWY_INLINE FloatVec Blend(const FloatVec (&taps)[2]) const {
    return hn::Add(taps[0], hn::Mul(along, hn::Sub(taps[1], taps[0])));
  }

  HWY_INLINE FloatVec Blend(const FloatVec (&taps)[4]) const {
    const FloatVec middle[] = {taps[1], taps[2]};
    return hn::Add(Blend(middle), hn::Add(hn::Mul(before, hn::Sub(taps[1], taps[0])),
                                          hn::Mul(after, hn::Sub(taps[2], taps[3]))));
  }

  FloatVec along;
  FloatVec before;
  FloatVec after;
};

template <int kTaps>
HWY_INLINE void TapOffsets(IntVec first, const PlaneAxis& axis, IntVec (&offsets)[kTaps]) {
  for (int k = 0; k < kTaps; ++k) {
    const IntVec index = hn::Clamp(hn::Add(first, Splat(k)), Splat(0), Splat(axis.count - 1));
    offsets[k] = hn::Mul(index, Splat(axis.stride_bytes));
  }
}

template <int kTaps>
void SampleFloats(const WarpRule& /*rule*/, const InputPlane& input, const PixelRun& run) {
  const FloatVec nan = hn::Set(Floats(), std::numeric_limits<float>::quiet_NaN());
  HWY_ALIGN float line[kMostRun];
  for (int64_t channel = 0; channel < input.channels; ++channel) {
    const int64_t offset = channel * int64_t{sizeof(float)};
    const auto* const from = reinterpret_cast<const float*>(input.data + offset);
    for (int at = 0; at < run.count; at += kLanes) {
      IntVec rows[kTaps];
      IntVec columns[kTaps];
      TapOffsets(run.y.Indices(at), input.rows, rows);
      TapOffsets(run.x.Indices(at), input.columns, columns);
      const Slopes across(run.x.Remainders(at));
      FloatVec sums[kTaps];
      for (int r = 0; r < kTaps; ++r) {
        FloatVec taps[kTaps];
        for (int k = 0; k < kTaps; ++k) {
          taps[k] = hn::GatherOffset(Floats(), from, hn::Add(rows[r], columns[k]));
        }
        sums[r] = across.Blend(taps);
      }
      const FloatVec sum = Slopes(run.y.Remainders(at)).Blend(sums);
      hn::Store(hn::IfThenElse(hn::IsNaN(sum), nan, sum), Floats(), line + at);
    }
    Deliver<sizeof(float)>(line, run, offset);
  }
}

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
