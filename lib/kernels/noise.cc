// Positions 2n and 2n + 1 come from Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random
// numbers: as easy as 1, 2, 3"), whose key is the seed and whose counter is n. Box and Muller's
// transform takes the first word for a radius, and the second for an angle.
//
// Highway compiles this file once for each instruction set. A lane is one pair, and every step is
// one that IEEE 754 defines exactly, so the width of a vector cannot change a result.
#include "kernels/noise.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/noise.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

struct NoisePairs {
  using Floats = hn::CappedTag<float, 16>;
  using Words = hn::RebindToUnsigned<Floats>;
  using Ints = hn::RebindToSigned<Floats>;
  using Float = hn::Vec<Floats>;
  using Word = hn::Vec<Words>;
  static constexpr int64_t kValues = 2 * hn::MaxLanes(Floats());

  template <int... kTurns>
  static HWY_INLINE void Rounds(Word& a, Word& b) {
    ((a = hn::Add(a, b), b = hn::Xor(hn::RotateRight<32 - kTurns>(b), a)), ...);
  }

  static HWY_INLINE void Threefry(uint64_t seed, Word& a, Word& b) {
    const auto low = static_cast<uint32_t>(seed);
    const auto high = static_cast<uint32_t>(seed >> 32);
    const uint32_t keys[] = {low, high, low ^ high ^ 0x1BD11BDA};
#pragma GCC unroll 6
    for (uint32_t i = 0; i <= 5; ++i) {
      if (i % 2 == 1) {
        Rounds<13, 15, 26, 6>(a, b);
      } else if (i > 0) {
        Rounds<17, 29, 16, 24>(a, b);
      }
      a = hn::Add(a, hn::Set(Words(), keys[i % 3]));
      b = hn::Add(b, hn::Set(Words(), keys[(i + 1) % 3] + i));
    }
  }

  template <typename... Higher>
  static HWY_INLINE Float Polynomial(Float x, float constant, Higher... higher) {
    if constexpr (sizeof...(higher) == 0) {
      return hn::Set(Floats(), constant);
    } else {
      return hn::Add(hn::Mul(Polynomial(x, higher...), x), hn::Set(Floats(), constant));
    }
  }

  // The upper bits of a word as an odd number, which is never 0.
  template <int kDropped, typename Bits>
  static HWY_INLINE Float Odd(Bits word) {
    const auto upper = hn::BitCast(Ints(), hn::ShiftRight<kDropped>(word));
    return hn::ConvertTo(Floats(), hn::Or(upper, hn::Set(Ints(), 1)));
  }

  // sqrt(-2 log u), for u from 2^-31 to 1.
  static HWY_INLINE Float Radius(Word word) {
    constexpr int32_t kBitsOfRootOfHalf = 0x3F3504F3;
    const auto bits = hn::BitCast(Ints(), Odd<1>(word));
    const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(Ints(), kBitsOfRootOfHalf)));
    const Float near_one = hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
    const Float halvings = hn::ConvertTo(Floats(), hn::Sub(hn::Set(Ints(), 31), exponent));
    // The series of -log(near_one), which is 2 atanh(s).
    const Float one = hn::Set(Floats(), 1);
    const Float s = hn::Div(hn::Sub(one, near_one), hn::Add(one, near_one));
    const Float rest =
        hn::Mul(s, Polynomial(hn::Mul(s, s), 4.F, 4.F / 3, 4.F / 5, 4.F / 7, 4.F / 9));
    const Float whole = hn::Mul(halvings, hn::Set(Floats(), 2 * std::numbers::ln2_v<float>));
    return hn::Sqrt(hn::Add(whole, rest));
  }

  // `first` is a multiple of kValues, so the counters share their upper word.
  static HWY_INLINE void Run(uint64_t seed, int64_t first, float* values) {
    Word a = hn::Add(hn::Set(Words(), static_cast<uint32_t>(first >> 1)), hn::Iota(Words(), 0));
    Word b = hn::Set(Words(), static_cast<uint32_t>(first >> 33));
    Threefry(seed, a, b);

    // An angle within an eighth of a turn of 0. The word's last two bits mirror it into the others.
    const Float x = hn::Mul(Odd<7>(hn::BitCast(Ints(), b)),
                            hn::Set(Floats(), std::numbers::pi_v<float> * 0x1p-26F));
    const Float square = hn::Mul(x, x);
    const Float cosine = Polynomial(square, 1.F, -1.F / 2, 1.F / 24, -1.F / 720, 1.F / 40320);
    const Float sine =
        hn::Mul(x, Polynomial(square, 1.F, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880));
    const Float radius = hn::Xor(Radius(a), hn::BitCast(Floats(), hn::ShiftLeft<31>(b)));
    const auto swap = hn::RebindMask(Floats(), hn::TestBit(b, hn::Set(Words(), 2)));
    hn::StoreInterleaved2(hn::Mul(radius, hn::IfThenElse(swap, sine, cosine)),
                          hn::Mul(radius, hn::IfThenElse(swap, cosine, sine)), Floats(), values);
  }
};

template <typename T>
void NoiseAs(uint64_t seed, int64_t first, int64_t count, std::byte* dst) {
  constexpr int64_t kValues = NoisePairs::kValues;
  const int64_t end = first + count;
  for (int64_t at = first / kValues * kValues; at < end; at += kValues) {
    alignas(64) float values[kValues];
    NoisePairs::Run(seed, at, values);
    T typed[kValues];
    std::copy_n(values, kValues, typed);
    if (at >= first && at + kValues <= end) {
      std::memcpy(dst + ((at - first) * sizeof(T)), typed, sizeof typed);
    } else {
      const int64_t from = std::max(at, first);
      std::memcpy(dst + ((from - first) * sizeof(T)), &typed[from - at],
                  (std::min(at + kValues, end) - from) * sizeof(T));
    }
  }
}

void NoiseOf(Dtype dtype, uint64_t seed, int64_t first, int64_t count, std::byte* dst) {
  (dtype == Dtype::kFloat32 ? NoiseAs<float> : NoiseAs<double>)(seed, first, count, dst);
}

template <typename Real>
void AddNoiseIn(const RealForm& form, double stddev, uint64_t seed, int64_t first, int64_t count,
                std::byte* data) {
  constexpr int64_t kBatch = 512;
  float noise[kBatch];
  Real values[kBatch];
  auto* const bytes = reinterpret_cast<std::byte*>(values);
  for (const int64_t end = first + count; first < end;) {
    const int64_t size = std::min(kBatch - (first % kBatch), end - first);
    NoiseAs<float>(seed, first, size, reinterpret_cast<std::byte*>(noise));
    form.Read(data, size, bytes);
    for (int64_t i = 0; i < size; ++i) {
      // Adding 0 keeps the sum of opposite infinities out, whose bits depend on the CPU.
      const double step = std::abs(values[i]) < INFINITY ? stddev : 0;
      values[i] = static_cast<Real>(values[i] + (step * noise[i]));
    }
    form.Write(bytes, size, data);
    first += size;
    data += size * form.item_bytes;
  }
}

void AddNoiseTo(const RealForm& form, double stddev, uint64_t seed, int64_t first, int64_t count,
                std::byte* data) {
  (form.real == Dtype::kFloat32 ? AddNoiseIn<float> : AddNoiseIn<double>)(form, stddev, seed, first,
                                                                          count, data);
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(NoiseOf);
HWY_EXPORT(AddNoiseTo);

void GaussianNoise(Dtype dtype, uint64_t seed, int64_t first, int64_t count, std::byte* dst) {
  if (count > 0) HWY_DYNAMIC_DISPATCH(NoiseOf)(dtype, seed, first, count, dst);
}

void AddGaussianNoise(const RealForm& form, double stddev, uint64_t seed, int64_t first,
                      int64_t count, std::byte* data) {
  HWY_DYNAMIC_DISPATCH(AddNoiseTo)(form, stddev, seed, first, count, data);
}

}  // namespace restride::internal
#endif
