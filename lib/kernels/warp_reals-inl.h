// The linear and cubic warps that compute in floats. Highway includes this once for each
// instruction set.
#if defined(RESTRIDE_KERNELS_WARP_REALS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RESTRIDE_KERNELS_WARP_REALS_INL_H_
#undef RESTRIDE_KERNELS_WARP_REALS_INL_H_
#else
#define RESTRIDE_KERNELS_WARP_REALS_INL_H_
#endif

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "hwy/highway.h"
#include "kernels/warp_samplers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

// Works on batches of pixels. It finds their taps once, and then for each channel puts the taps'
// values side by side and blends them. A lane is one pixel, and nothing is fused, so the width of a
// vector cannot change a result.
template <typename Real, int kAxes, int kTaps>
class RealSampler {
 public:
  static void Run(const WarpRule& rule, const InputPlane& input, const PixelRun& run) {
    const RealForm& form = *rule.form;
    RealSampler sampler;
    for (int first = 0; first < run.count; first += kBatch) {
      const int count = std::min(kBatch, run.count - first);
      sampler.Locate(rule, input, run, first, count);
      PixelRun batch = run;
      batch.count = count;
      batch.to += first * run.stride_bytes;
      for (int64_t channel = 0; channel < input.channels; ++channel) {
        sampler.Fetch(form, input.data + (channel * form.item_bytes));
        sampler.Blend(form.is_integer && !rule.truncate);
        sampler.Write(form, batch, channel * form.item_bytes);
      }
    }
  }

 private:
  using Reals = hn::CappedTag<Real, kLanes>;
  using Vec = hn::Vec<Reals>;

  static constexpr int kBatch = 64;
  static constexpr int kAllTaps = kTaps * kTaps * (kAxes == 3 ? kTaps : 1);

  // The lanes past `count` get taps inside the input too, whose blends go nowhere.
  HWY_INLINE void Locate(const WarpRule& rule, const InputPlane& input, const PixelRun& run,
                         int first, int count) {
    const RunAxis* const positions[] = {&run.x, &run.y, &run.z};
    const PlaneAxis* const axes[] = {&input.columns, &input.rows, &input.layers};
    pitch_ = (count + kLanes - 1) / kLanes * kLanes;
    for (int at = 0; at < count; at += kLanes) {
      IntVec offsets[kAxes][kTaps];
#pragma GCC unroll 3
      for (int axis = 0; axis < kAxes; ++axis) {
        const IntVec index =
            Split(rule, *positions[axis], first + at, count - at, &along_[axis][at]);
        for (int k = 0; k < kTaps; ++k) {
          offsets[axis][k] =
              hn::Mul(hn::Clamp(hn::Add(index, Splat(k)), Splat(0), Splat(axes[axis]->count - 1)),
                      Splat(axes[axis]->stride_bytes));
        }
      }
#pragma GCC unroll 16
      for (int tap = 0; tap < kAllTaps; ++tap) {
        IntVec offset = hn::Add(offsets[0][tap % kTaps], offsets[1][tap / kTaps % kTaps]);
        if constexpr (kAxes == 3) offset = hn::Add(offset, offsets[2][tap / kTaps / kTaps]);
        hn::Store(offset, Ints(), &offsets_[(tap * pitch_) + at]);
      }
    }
  }

  // Gives the first taps of a vector of pixels, and writes how far past them the pixels are.
  static HWY_INLINE IntVec Split(const WarpRule& rule, const RunAxis& axis, int at, int count,
                                 Real* along) {
    if constexpr (std::is_same_v<Real, float>) {
      hn::Store(AlongOf(axis.Remainders(at)), Floats(), along);
      return axis.Indices(at);
    } else {
      constexpr int64_t kOne = int64_t{1} << AffineMap::kFineFractionBits;
      HWY_ALIGN int32_t indices[kLanes];
      for (int i = 0; i < kLanes; ++i) {
        const AffineMap::Position position = axis.Exact(at + std::min(i, count - 1));
        indices[i] = static_cast<int32_t>(position >> rule.map.fraction_bits);
        along[i] = static_cast<double>(static_cast<int64_t>(position) & (kOne - 1)) / kOne;
      }
      return hn::Load(Ints(), indices);
    }
  }

  template <typename Bits>
  HWY_INLINE void Collect(const std::byte* from, void* to) const {
    const int count = kAllTaps * pitch_;
    for (int at = 0; at < count; at += 4) {
#pragma GCC unroll 4
      for (int i = at; i < at + 4; ++i) {
        std::memcpy(static_cast<Bits*>(to) + i, from + offsets_[i], sizeof(Bits));
      }
    }
  }

  HWY_INLINE void Fetch(const RealForm& form, const std::byte* from) {
    const int count = kAllTaps * pitch_;
    if constexpr (std::is_same_v<Real, double>) {
      Collect<double>(from, values_);
    } else if (form.widen == nullptr) {
      for (int at = 0; at < count; at += kLanes) {
        hn::Store(hn::GatherOffset(Floats(), reinterpret_cast<const float*>(from),
                                   hn::Load(Ints(), offsets_ + at)),
                  Floats(), values_ + at);
      }
    } else {
      form.item_bytes == 1 ? Collect<uint8_t>(from, narrow_) : Collect<uint16_t>(from, narrow_);
      form.widen(reinterpret_cast<std::byte*>(values_), narrow_, count);
    }
  }

  // Of the taps from `tap` on, over the axes up to kAxis.
  template <int kAxis, bool kByWeights>
  HWY_INLINE Vec Sum(const Slopes<Reals> (&slopes)[kAxes], int tap, int at) const {
    Vec taps[kTaps];
#pragma GCC unroll 4
    for (int k = 0; k < kTaps; ++k) {
      if constexpr (kAxis == 0) {
        taps[k] = hn::Load(Reals(), &values_[(((tap * kTaps) + k) * pitch_) + at]);
      } else {
        taps[k] = Sum<kAxis - 1, kByWeights>(slopes, (tap * kTaps) + k, at);
      }
    }
    return kByWeights ? slopes[kAxis].Weigh(taps) : slopes[kAxis].Blend(taps);
  }

  HWY_INLINE void Blend(bool rounds) {
    const Vec nan = hn::Set(Reals(), std::numeric_limits<Real>::quiet_NaN());
    const Vec rounder = hn::Set(Reals(), RealForm::kRounder);
    for (int at = 0; at < pitch_; at += hn::MaxLanes(Reals())) {
      Slopes<Reals> slopes[kAxes];
      for (int axis = 0; axis < kAxes; ++axis) {
        slopes[axis] = Slopes<Reals>(hn::Load(Reals(), &along_[axis][at]));
      }
      Vec sum = Sum<kAxes - 1, false>(slopes, 0, at);
      if (const auto finite = hn::IsFinite(sum); !hn::AllTrue(Reals(), finite)) [[unlikely]] {
        const Vec weighed = Sum<kAxes - 1, true>(slopes, 0, at);
        sum = hn::IfThenElse(finite, sum, hn::IfThenElse(hn::IsNaN(weighed), nan, weighed));
      }
      hn::Store(rounds ? hn::Sub(hn::Add(sum, rounder), rounder) : sum, Reals(), line_ + at);
    }
  }

  HWY_INLINE void Write(const RealForm& form, const PixelRun& batch, int64_t offset) {
    if (form.narrow == nullptr) return Deliver<sizeof(Real)>(line_, batch, offset);
    form.narrow(narrow_, reinterpret_cast<const std::byte*>(line_), batch.count);
    form.item_bytes == 1 ? Deliver<1>(narrow_, batch, offset) : Deliver<2>(narrow_, batch, offset);
  }

  int pitch_;  // from one tap's pixels to the next one's; the taps go along the columns first
  HWY_ALIGN Real along_[kAxes][kBatch];
  HWY_ALIGN int32_t offsets_[kAllTaps * kBatch];
  HWY_ALIGN std::byte narrow_[kAllTaps * kBatch * sizeof(uint16_t)];
  HWY_ALIGN Real values_[kAllTaps * kBatch];
  HWY_ALIGN Real line_[kBatch];
};

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
