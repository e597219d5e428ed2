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
  // The same with all their bits, for a map of any precision. This table ends with the run.
  const AffineMap::Position* terms;
  int term_step;
  AffineMap::Position origin;

  AffineMap::Position Exact(int at) const { return terms[int64_t{at} * term_step] + origin; }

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
  RunAxis z;  // only for three axes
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
template <int kAxes, int kBytes>
void SampleNearest(const WarpRule& rule, const InputPlane& plane, const PixelRun& given) {
  // Copies, which no store can be taken to change.
  const InputPlane input = plane;
  const PixelRun run = given;
  HWY_ALIGN int32_t offsets[kMostRun];
  for (int at = 0; at < run.count; at += kLanes) {
    IntVec offset = Offsets(input, run.y.Indices(at), run.x.Indices(at));
    if constexpr (kAxes == 3) {
      offset = hn::Add(offset, hn::Mul(run.z.Indices(at), Splat(input.layers.stride_bytes)));
    }
    hn::Store(offset, Ints(), offsets + at);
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

HWY_INLINE FloatVec AlongOf(IntVec remainders) {
  return hn::Mul(hn::ConvertTo(Floats(), remainders), hn::Set(Floats(), 1.0F / AffineMap::kOne));
}

// Between taps b and c, with a before them and d after, the cubic is
// b + along * (c - b) + before * (b - a) + after * (c - d). The first two terms are the line.
template <typename Reals>
struct Slopes {
  using Vec = hn::Vec<Reals>;

  Slopes() = default;
  HWY_INLINE explicit Slopes(Vec fraction)
      : along(fraction),
        rest(hn::Sub(hn::Set(Reals(), 1), along)),
        before(hn::Mul(hn::Mul(along, rest), rest)),
        after(hn::Mul(hn::Mul(along, rest), along)) {}

  HWY_INLINE Vec Blend(const Vec (&taps)[2]) const {
    return hn::Add(taps[0], hn::Mul(along, hn::Sub(taps[1], taps[0])));
  }

  HWY_INLINE Vec Blend(const Vec (&taps)[4]) const {
    const Vec middle[] = {taps[1], taps[2]};
    return hn::Add(Blend(middle), hn::Add(hn::Mul(before, hn::Sub(taps[1], taps[0])),
                                          hn::Mul(after, hn::Sub(taps[2], taps[3]))));
  }

  // The same for taps whose differences are not finite. It would not keep an even area even.
  template <int kTaps>
  HWY_INLINE Vec Weigh(const Vec (&taps)[kTaps]) const {
    const Vec b = taps[(kTaps / 2) - 1];
    const Vec c = taps[kTaps / 2];
    Vec sum = hn::Add(hn::Mul(rest, b), hn::Mul(along, c));
    if constexpr (kTaps == 4) {
      sum = hn::Add(hn::Add(sum, hn::Sub(hn::Mul(before, b), hn::Mul(before, taps[0]))),
                    hn::Sub(hn::Mul(after, c), hn::Mul(after, taps[3])));
    }
    return hn::IfThenElse(hn::Eq(along, hn::Zero(Reals())), b, sum);
  }

  Vec along;
  Vec rest;
  Vec before;
  Vec after;
};

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
