// Highway compiles this file once for each instruction set. A lane is one output element, whose
// terms are added in order and never fused, so the width of a vector cannot change a result.
#include "kernels/blur.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <type_traits>

#include "absl/types/span.h"
#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/blur.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
#include "hwy/highway.h"

#ifndef RESTRIDE_KERNELS_BLUR_ONCE_
#define RESTRIDE_KERNELS_BLUR_ONCE_
namespace restride::internal {
namespace {

// The output is made in strips, whose rows stay in the nearest cache.
constexpr int64_t kStripElements = 768;
constexpr int64_t kStripChannels = 16;
constexpr int64_t kWidestVectorBytes = 64;

// The scratch memory has a row of the input, and then a ring of rows that have been blurred.
int64_t PaddedRowElements(const BlurRule& rule) {
  return kStripElements + (2 * rule.columns.radius() * kStripChannels);
}

int64_t RingRows(const BlurRule& rule) {
  return std::min((2 * rule.rows.radius()) + 1, rule.rows.extent);
}

int64_t Reflect(int64_t index, int64_t extent) {
  return index < extent ? std::abs(index) : (2 * (extent - 1)) - index;
}

}  // namespace
}  // namespace restride::internal
#endif

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Real>
using Reals = hn::CappedTag<Real, kWidestVectorBytes / sizeof(Real)>;
using Floats = Reals<float>;
using Ints = hn::Rebind<int32_t, Floats>;

template <typename Real>
using Filter = absl::Span<const Real>;

template <typename Real>
constexpr int64_t kLanesOf = hn::MaxLanes(Reals<Real>());
constexpr int64_t kLanes = kLanesOf<float>;
constexpr int64_t kVectors = 6;  // which share a weight, and hide the time of an addition
template <typename Real>
constexpr int64_t kBlock = kVectors * kLanesOf<Real>;
static_assert(kStripElements % kBlock<float> == 0);

template <typename Real>
using Sums = hn::Vec<Reals<Real>>[kVectors];

template <typename Real>
HWY_INLINE hn::Vec<Reals<Real>> Weighted(Real weight, hn::Vec<Reals<Real>> values) {
  return hn::Mul(hn::Set(Reals<Real>(), weight), values);
}

// Adds up a block of lines[-radius] to lines[radius], whose values came from a T.
template <typename T, typename Real>
HWY_INLINE void Convolve(Filter<Real> filter, const Real* const* lines, int64_t at,
                         Sums<Real>& sums) {
  const auto load = [&](int64_t k, int64_t v) HWY_ATTR {
    return hn::LoadU(Reals<Real>(), lines[k] + at + (v * kLanesOf<Real>));
  };
  for (int64_t v = 0; v < kVectors; ++v) sums[v] = Weighted(filter[0], load(0, v));
  for (int64_t k = 1; k < std::ssize(filter); ++k) {
    for (int64_t v = 0; v < kVectors; ++v) {
      const auto a = load(-k, v);
      const auto b = load(k, v);
      // The sum of two floats of the input could overflow.
      sums[v] = hn::Add(sums[v], std::is_same_v<T, Real>
                                     ? hn::Add(Weighted(filter[k], a), Weighted(filter[k], b))
                                     : Weighted(filter[k], hn::Add(a, b)));
    }
  }
}

template <typename Real>
HWY_INLINE void Finish(const Sums<Real>& sums, Real* to) {
  const auto nan = hn::Set(Reals<Real>(), std::numeric_limits<Real>::quiet_NaN());
  for (int64_t v = 0; v < kVectors; ++v) {
    hn::Store(hn::IfThenElse(hn::IsNaN(sums[v]), nan, sums[v]), Reals<Real>(),
              to + (v * kLanesOf<Real>));
  }
}

// Adding 2^23 rounds a sum, and leaves it in the low bits.
HWY_INLINE hn::Vec<Ints> Rounded(hn::Vec<Floats> sum) {
  return hn::BitCast(Ints(), hn::Add(sum, hn::Set(Floats(), 0x1p23F)));
}

#if HWY_TARGET == HWY_SCALAR

using WideByte = float;

HWY_INLINE void Widen(const uint8_t* from, int64_t count, float* to) {
  std::copy_n(from, count, to);
}

HWY_INLINE void Finish(const Sums<float>& sums, uint8_t* to) {
  for (int64_t v = 0; v < kVectors; ++v) to[v] = hn::GetLane(Rounded(sums[v]));
}

#else

// Bytes become words, which halves the loads that straddle lines of the cache. Their sums are then
// in pairs of vectors, one with the even elements and one with the odd, until they are finished.
using WideByte = int16_t;
using Words = hn::Repartition<int16_t, Floats>;
using Bytes = hn::Rebind<uint8_t, Words>;

HWY_INLINE void Widen(const uint8_t* from, int64_t count, int16_t* to) {
  const int64_t last = count - (2 * kLanes);
  const auto widen = [&](int64_t at) HWY_ATTR {
    hn::StoreU(hn::PromoteTo(Words(), hn::LoadU(Bytes(), from + at)), Words(), to + at);
  };
  if (last < 0) {
    for (int64_t at = 0; at < count; ++at) to[at] = from[at];
    return;
  }
  for (int64_t at = 0; at < last; at += 2 * kLanes) widen(at);
  widen(last);
}

template <typename T>
HWY_INLINE void Convolve(Filter<float> filter, const int16_t* const* lines, int64_t at,
                         Sums<float>& sums) {
  const auto load = [&](int64_t k, int64_t v)
                        HWY_ATTR { return hn::LoadU(Words(), lines[k] + at + (v * kLanes)); };
  const auto half = [](hn::Vec<Words> words, bool odd) HWY_ATTR {
    const auto both = hn::BitCast(Ints(), words);
    return hn::ConvertTo(Floats(),
                         odd ? hn::ShiftRight<16>(both) : hn::And(both, hn::Set(Ints(), 0xFFFF)));
  };
  for (int64_t v = 0; v < kVectors; ++v) {
    sums[v] = Weighted(filter[0], half(load(0, v / 2 * 2), v % 2 == 1));
  }
  for (int64_t k = 1; k < std::ssize(filter); ++k) {
    for (int64_t v = 0; v < kVectors; v += 2) {
      const auto words = hn::Add(load(-k, v), load(k, v));
      sums[v] = hn::Add(sums[v], Weighted(filter[k], half(words, false)));
      sums[v + 1] = hn::Add(sums[v + 1], Weighted(filter[k], half(words, true)));
    }
  }
}

HWY_INLINE void Finish(const Sums<float>& sums, uint8_t* to) {
  for (int64_t v = 0; v < kVectors; v += 2) {
    const auto words = hn::OddEven(hn::BitCast(Words(), hn::ShiftLeft<16>(Rounded(sums[v + 1]))),
                                   hn::BitCast(Words(), Rounded(sums[v])));
    hn::StoreU(hn::DemoteTo(Bytes(), words), Bytes(), to + (v * kLanes));
  }
}

#endif

// These two work in whole blocks.
template <typename T, typename Real, typename Wide>
HWY_NOINLINE void BlurAcross(Filter<Real> filter, const Wide* const* lines, int64_t count,
                             Real* to) {
  for (int64_t at = 0; at < count; at += kBlock<Real>) {
    Sums<Real> sums;
    Convolve<T>(filter, lines, at, sums);
    for (int64_t v = 0; v < kVectors; ++v)
      hn::Store(sums[v], Reals<Real>(), to + at + (v * kLanesOf<Real>));
  }
}

template <typename T, typename Real>
HWY_NOINLINE void BlurDown(Filter<Real> filter, const Real* const* lines, int64_t count, T* to) {
  for (int64_t at = 0; at < count; at += kBlock<Real>) {
    Sums<Real> sums;
    Convolve<T>(filter, lines, at, sums);
    Finish(sums, to + at);
  }
}

// Blurs an output of at most kStripElements in a row, and kStripChannels. T is uint8_t from bytes
// to bytes, and otherwise the type of the reals.
template <typename T>
class StripBlur {
 public:
  StripBlur(const BlurRule& rule, const InputPlane& input, const OutputPlane& output,
            std::byte* scratch)
      : rule_(rule),
        input_(input),
        output_(output),
        count_(output.columns.count * output.channels),
        pitch_(RoundUp(count_, kBlock<Real>)),
        padded_(reinterpret_cast<Wide*>(scratch)),
        ring_(reinterpret_cast<Real*>(scratch) + PaddedRowElements(rule)),
        ring_rows_(RingRows(rule)),
        next_row_(std::max<int64_t>(output.rows.first - rule.rows.radius(), 0)) {
    std::ranges::copy(rule.columns.weights, across_);
    std::ranges::copy(rule.rows.weights, down_);
    const int64_t margins = 2 * rule.columns.radius();
    for (int64_t k = 0; k <= margins; ++k) shifted_[k] = padded_ + (k * output.channels);
    // What was left there could be subnormal, and so slow.
    std::fill_n(padded_ + (margins * output.channels) + count_, pitch_ - count_, 0);
  }

  void Run() {
    const int64_t radius = rule_.rows.radius();
    const Real* window[(2 * kMostBlurRadius) + 1];
    for (int64_t k = 1; k <= 2 * radius; ++k) window[k] = Row(output_.rows.first - radius + k - 1);
    HWY_ALIGN T line[kStripElements];
    for (int64_t row = 0; row < output_.rows.count; ++row) {
      std::copy_n(window + 1, 2 * radius, window);
      window[2 * radius] = Row(output_.rows.first + row + radius);
      BlurDown(Filter<Real>(down_, radius + 1), window + radius, count_, line);
      Deliver(line, output_.data + (row * output_.rows.stride_bytes));
    }
  }

 private:
  static constexpr bool kOfBytes = std::is_same_v<T, uint8_t>;
  using Real = std::conditional_t<kOfBytes, float, T>;
  using Wide = std::conditional_t<kOfBytes, WideByte, T>;

  // A row that has been blurred along its length. It stays for as long as it is within the radius.
  const Real* Row(int64_t index) {
    index = Reflect(index, rule_.rows.extent);
    for (; next_row_ <= index; ++next_row_) {
      Load(input_.data + ((next_row_ - input_.rows.first) * input_.rows.stride_bytes));
      BlurAcross<T>(Filter<Real>(across_, rule_.columns.radius() + 1),
                    shifted_ + rule_.columns.radius(), count_,
                    ring_ + (next_row_ % ring_rows_ * pitch_));
    }
    return ring_ + (index % ring_rows_ * pitch_);
  }

  void Load(const std::byte* row) {
    const int64_t channels = output_.channels;
    const int64_t stride = input_.columns.stride_bytes;
    const int64_t extent = rule_.columns.extent;
    const int64_t end = output_.columns.last() + 1 + rule_.columns.radius();
    const bool dense = stride == channels * rule_.input.item_bytes;
    Wide* to = padded_;
    for (int64_t column = output_.columns.first - rule_.columns.radius(); column < end;) {
      const bool inside = column >= 0 && column < extent;
      const int64_t pixels = dense && inside ? std::min(end, extent) - column : 1;
      const std::byte* const from =
          row + ((Reflect(column, extent) - input_.columns.first) * stride);
      if constexpr (kOfBytes) {
        Widen(reinterpret_cast<const uint8_t*>(from), pixels * channels, to);
      } else {
        rule_.input.Read(from, pixels * channels, reinterpret_cast<std::byte*>(to));
      }
      column += pixels;
      to += pixels * channels;
    }
  }

  void Deliver(T* line, std::byte* to) const {
    const RealForm& form = rule_.output;
    if constexpr (std::is_same_v<T, float>) {
      if (form.is_integer) {
        for (int64_t i = 0; i < count_; ++i)
          line[i] = (line[i] + RealForm::kRounder) - RealForm::kRounder;
      }
    }
    const int64_t stride = output_.columns.stride_bytes;
    const int64_t run = stride == output_.channels * form.item_bytes ? count_ : output_.channels;
    for (int64_t at = 0; at < count_; at += run, to += stride) {
      if constexpr (kOfBytes) {
        std::memcpy(to, line + at, run);
      } else {
        form.Write(reinterpret_cast<const std::byte*>(line + at), run, to);
      }
    }
  }

  const BlurRule& rule_;
  const InputPlane input_;
  const OutputPlane output_;
  const int64_t count_;  // elements in a row
  const int64_t pitch_;
  Wide* const padded_;
  Real* const ring_;
  const int64_t ring_rows_;
  int64_t next_row_;
  Real across_[kMostBlurRadius + 1];
  Real down_[kMostBlurRadius + 1];
  const Wide* shifted_[(2 * kMostBlurRadius) + 1];  // `padded_`, from each of its first pixels on
};

template <typename T>
void BlurStripsOf(const BlurRule& rule, const InputPlane& input, const OutputPlane& output,
                  std::byte* scratch) {
  for (int64_t channel = 0; channel < output.channels; channel += kStripChannels) {
    InputPlane from = input;
    OutputPlane strip = output;
    from.data += channel * rule.input.item_bytes;
    from.channels = strip.channels = std::min(kStripChannels, output.channels - channel);
    const int64_t width = kStripElements / strip.channels;
    for (int64_t column = 0; column < output.columns.count; column += width) {
      strip.data =
          output.data + (column * output.columns.stride_bytes) + (channel * rule.output.item_bytes);
      strip.columns.first = output.columns.first + column;
      strip.columns.count = std::min(width, output.columns.count - column);
      StripBlur<T>(rule, from, strip, scratch).Run();
    }
  }
}

}  // namespace

void BlurStrips(const BlurRule& rule, const InputPlane& input, const OutputPlane& output,
                std::byte* scratch) {
  if (rule.input.dtype == Dtype::kUint8 && rule.output.dtype == Dtype::kUint8) {
    return BlurStripsOf<uint8_t>(rule, input, output, scratch);
  }
  (rule.input.real == Dtype::kFloat32 ? BlurStripsOf<float>
                                      : BlurStripsOf<double>)(rule, input, output, scratch);
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(BlurStrips);

int64_t BlurScratchBytes(const BlurRule& rule) {
  const int64_t elements = PaddedRowElements(rule) + (RingRows(rule) * kStripElements);
  return (elements * ItemSize(rule.input.real)) + kWidestVectorBytes;
}

void BlurPlane(const BlurRule& rule, const InputPlane& input, const OutputPlane& output,
               std::byte* scratch) {
  void* aligned = scratch;
  size_t space = kWidestVectorBytes;
  std::align(kWidestVectorBytes, 1, aligned, space);
  HWY_DYNAMIC_DISPATCH(BlurStrips)(rule, input, output, static_cast<std::byte*>(aligned));
}

}  // namespace restride::internal
#endif
