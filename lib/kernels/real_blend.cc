// Highway compiles this file once for each instruction set. A lane is one output element, whose
// terms are added in order and never fused, so the width of a vector cannot change a result.
#include <algorithm>
#include <limits>
#include <type_traits>

#include "kernels/blend.h"

// These loops are laid out for up to 256 bits.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (RESTRIDE_UNUSED_TARGETS | HWY_AVX3_DL)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/real_blend.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "kernels/blend_lines-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T, typename Real, size_t kLanes, int kVectors>
struct RealSum {
  using Reals = hn::CappedTag<Real, kLanes>;
  using Ints = hn::Rebind<int32_t, Reals>;
  using Stored = hn::Rebind<T, Reals>;
  static constexpr int64_t kVectorBytes = hn::MaxLanes(Reals()) * sizeof(T);
  static constexpr int64_t kWidth = hn::MaxLanes(Reals()) * kVectors;

  static HWY_INLINE hn::Vec<Reals> Load(const std::byte* from) {
    const auto stored = hn::LoadU(Stored(), reinterpret_cast<const T*>(from));
    if constexpr (std::is_same_v<T, Real>) {
      return stored;
    } else if constexpr (std::is_integral_v<T>) {
      return hn::PromoteTo(Reals(), hn::PromoteTo(Ints(), stored));
    } else {
      return hn::PromoteTo(Reals(), stored);
    }
  }

  static HWY_INLINE hn::Vec<Stored> Narrow(hn::Vec<Reals> sum) {
    if constexpr (std::is_integral_v<T>) {
      // Adding this leaves no bits for a fraction, so it rounds to even.
      const auto big = hn::Set(Reals(), 0x1.8p52);
      return hn::DemoteTo(Stored(), hn::DemoteTo(Ints(), hn::Sub(hn::Add(sum, big), big)));
    } else {
      // Which of two NaNs survives an addition is up to the compiler.
      const auto nan = hn::Set(Reals(), std::numeric_limits<Real>::quiet_NaN());
      sum = hn::IfThenElse(hn::Eq(sum, sum), sum, nan);
      if constexpr (std::is_same_v<T, Real>) {
        return sum;
      } else if constexpr (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
        // Their DemoteTo stops at the largest float, where the others overflow.
        alignas(HWY_MAX_BYTES) Real wide[kLanes];
        alignas(HWY_MAX_BYTES) T narrow[kLanes];
        hn::Store(sum, Reals(), wide);
        std::copy_n(wide, hn::MaxLanes(Reals()), narrow);
        return hn::Load(Stored(), narrow);
      } else {
        return hn::DemoteTo(Stored(), sum);
      }
    }
  }

  static HWY_INLINE void Run(std::byte* dst, const Terms& terms, int64_t at) {
    const auto* const weights = reinterpret_cast<const Real*>(terms.weights);
    hn::Vec<Reals> sums[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      sums[j] = hn::Mul(Load(terms.src + at + (j * kVectorBytes)), hn::Set(Reals(), weights[0]));
    }
    for (int64_t k = 1; k < terms.count; ++k) {
      const std::byte* const line = terms.src + at + (k * terms.stride);
      const auto weight = hn::Set(Reals(), weights[k]);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        sums[j] = hn::Add(sums[j], hn::Mul(Load(line + (j * kVectorBytes)), weight));
      }
    }
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      hn::StoreU(Narrow(sums[j]), Stored(), reinterpret_cast<T*>(dst + at + (j * kVectorBytes)));
    }
  }
};

template <typename T, typename Real>
constexpr BlendKernel kBlendReals =
    BlendLines<T, RealSum<T, Real, 32 / sizeof(Real), 4>, RealSum<T, Real, 16 / sizeof(Real), 1>,
               RealSum<T, Real, 1, 1>>;

BlendKernel RealKernelFor(Dtype dtype, Precision precision) {
  if (precision == Precision::kFloat) return kBlendReals<float, float>;
  switch (dtype) {
    case Dtype::kUint8:
      return kBlendReals<uint8_t, double>;
    case Dtype::kUint16:
      return kBlendReals<uint16_t, double>;
    case Dtype::kInt16:
      return kBlendReals<int16_t, double>;
    case Dtype::kFloat32:
      return kBlendReals<float, double>;
    default:
      return kBlendReals<double, double>;
  }
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(RealKernelFor);

BlendKernel GetRealKernel(Dtype dtype, Precision precision) {
  return HWY_DYNAMIC_DISPATCH(RealKernelFor)(dtype, precision);
}

}  // namespace restride::internal
#endif
