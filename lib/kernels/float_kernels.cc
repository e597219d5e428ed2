// Highway compiles this file once for each instruction set. Its own conversions to and from the
// small floats round differently from one set to the next, so these work on the bits.
#include <bit>
#include <cstring>

#include "kernels/convert.h"
#include "kernels/copy_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/float_kernels.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;

constexpr int32_t kFloatInfinity = 0x7F800000;
constexpr int32_t kFloatNan = 0x7FC00000;

HWY_INLINE hn::Vec<Ints> Int(int32_t value) { return hn::Set(Ints(), value); }

// A codec turns a vector of stored words, held in 32-bit lanes, into floats and back.
struct Uint8Codec {
  using Word = uint8_t;

  static HWY_INLINE hn::Vec<Floats> Decode(hn::Vec<Ints> words) {
    return hn::ConvertTo(Floats(), words);
  }

  static HWY_INLINE hn::Vec<Ints> Encode(hn::Vec<Floats> values) {
    const auto positive = hn::IfThenElseZero(hn::Gt(values, hn::Zero(Floats())), values);
    return hn::ConvertTo(Ints(), hn::Min(positive, hn::Set(Floats(), 255.0F)));
  }
};

template <typename StoredWord, int kMantissaBits, bool kHasInfinity, bool kSaturate = false>
struct SmallFloatCodec {
  using Word = StoredWord;
  static constexpr int kSignBit = (8 * sizeof(Word)) - 1;
  static constexpr int kBias = (1 << (kSignBit - kMantissaBits - 1)) - 1;
  static constexpr int kShift = 23 - kMantissaBits;
  static constexpr int32_t kRebias = (127 - kBias) << 23;
  static constexpr int32_t kMagnitudeMask = (1 << kSignBit) - 1;
  // Infinity, or the one NaN of a type that has no infinity.
  static constexpr int32_t kFirstNonFinite =
      kHasInfinity ? kMagnitudeMask >> kMantissaBits << kMantissaBits : kMagnitudeMask;
  static constexpr int32_t kNan = kFirstNonFinite | (1 << (kMantissaBits - 1));

  static HWY_INLINE hn::Vec<Floats> Decode(hn::Vec<Ints> words) {
    if constexpr (kRebias == 0) return hn::BitCast(Floats(), hn::ShiftLeft<kShift>(words));
    constexpr auto kSubnormalUnit = std::bit_cast<float>((128 - kBias - kMantissaBits) * (1 << 23));
    const auto magnitude = hn::And(words, Int(kMagnitudeMask));
    const auto shifted = hn::ShiftLeft<kShift>(magnitude);
    const auto subnormal =
        hn::Mul(hn::ConvertTo(Floats(), magnitude), hn::Set(Floats(), kSubnormalUnit));
    auto bits = hn::IfThenElse(hn::Lt(magnitude, Int(1 << kMantissaBits)),
                               hn::BitCast(Ints(), subnormal), hn::Add(shifted, Int(kRebias)));
    bits = hn::IfThenElse(hn::Lt(magnitude, Int(kFirstNonFinite)), bits,
                          kHasInfinity ? hn::Or(shifted, Int(kFloatInfinity)) : Int(kFloatNan));
    const auto sign = hn::ShiftLeft<31 - kSignBit>(hn::Xor(words, magnitude));
    return hn::BitCast(Floats(), hn::Or(bits, sign));
  }

  static HWY_INLINE hn::Vec<Ints> Encode(hn::Vec<Floats> values) {
    const auto bits = hn::BitCast(Ints(), values);
    const auto unsigned_bits = hn::And(bits, Int(INT32_MAX));
    const auto magnitude = hn::Min(unsigned_bits, Int(kFloatInfinity));
    const auto odd = hn::And(hn::ShiftRight<kShift>(magnitude), Int(1));
    auto words = hn::ShiftRight<kShift>(
        hn::Add(hn::Add(magnitude, odd), Int((1 << (kShift - 1)) - 1 - kRebias)));
    if constexpr (kRebias != 0) {
      // Adding this power of two makes the CPU round a subnormal into the lowest bits.
      const auto anchor = Int(kRebias + ((kShift + 1) << 23));
      const auto sum = hn::Add(hn::BitCast(Floats(), magnitude), hn::BitCast(Floats(), anchor));
      words = hn::IfThenElse(hn::Lt(magnitude, Int(kRebias + (1 << 23))),
                             hn::Sub(hn::BitCast(Ints(), sum), anchor), words);
      words = hn::Min(words, Int(kSaturate ? kFirstNonFinite - 1 : kFirstNonFinite));
    }
    words = hn::IfThenElse(hn::Gt(unsigned_bits, Int(kFloatInfinity)), Int(kNan), words);
    return hn::Or(words, hn::And(hn::ShiftRight<31 - kSignBit>(bits), Int(1 << kSignBit)));
  }
};

using Float16Codec = SmallFloatCodec<uint16_t, 10, true>;
using Bfloat16Codec = SmallFloatCodec<uint16_t, 7, true>;
template <bool kSaturate>
using E4m3Codec = SmallFloatCodec<uint8_t, 3, false, kSaturate>;
template <bool kSaturate>
using E5m2Codec = SmallFloatCodec<uint8_t, 2, true, kSaturate>;

template <typename Codec>
struct Decoder {
  using From = typename Codec::Word;
  using To = float;
  static HWY_INLINE void Run(To* dst, const From* src) {
    const auto words = hn::PromoteTo(Ints(), hn::LoadU(hn::Rebind<From, Floats>(), src));
    hn::StoreU(Codec::Decode(words), Floats(), dst);
  }
};

template <typename Codec>
struct Encoder {
  using From = float;
  using To = typename Codec::Word;
  static HWY_INLINE void Run(To* dst, const From* src) {
    const hn::Rebind<To, Floats> words;
    hn::StoreU(hn::DemoteTo(words, Codec::Encode(hn::LoadU(Floats(), src))), words, dst);
  }
};

#if HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
// Here Highway's conversion is one instruction, which rounds as the codec does.
template <>
HWY_INLINE void Encoder<Float16Codec>::Run(To* dst, const From* src) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const auto values = hn::LoadU(Floats(), src);
  const auto plain_nan = hn::CopySign(hn::BitCast(Floats(), Int(kFloatNan)), values);
  hn::StoreU(hn::DemoteTo(halves, hn::IfThenElse(hn::IsNaN(values), plain_nan, values)), halves,
             reinterpret_cast<hwy::float16_t*>(dst));
}
#endif

template <typename Vectorwise>
void Convert(std::byte* dst, const std::byte* src, int64_t count) {
  using From = typename Vectorwise::From;
  using To = typename Vectorwise::To;
  auto* to = reinterpret_cast<To*>(dst);
  const auto* from = reinterpret_cast<const From*>(src);
  const auto lanes = static_cast<int64_t>(hn::Lanes(Floats()));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    Prefetch(dst, (i * sizeof(To)) + kLeadBytes);
    Vectorwise::Run(to + i, from + i);
  }
  const size_t rest = static_cast<size_t>(count) % lanes;
  if (rest == 0) return;
  From last_from[hn::MaxLanes(Floats())] = {};
  To last_to[hn::MaxLanes(Floats())];
  std::memcpy(last_from, src + (i * sizeof(From)), rest * sizeof(From));
  Vectorwise::Run(last_to, last_from);
  std::memcpy(dst + (i * sizeof(To)), last_to, rest * sizeof(To));
}

template <template <typename> typename Direction, bool kSaturate>
ConvertKernel KernelFor(Dtype dtype) {
  switch (dtype) {
    case Dtype::kUint8:
      return Convert<Direction<Uint8Codec>>;
    case Dtype::kFloat16:
      return Convert<Direction<Float16Codec>>;
    case Dtype::kBfloat16:
      return Convert<Direction<Bfloat16Codec>>;
    case Dtype::kFloat8E4m3fn:
      return Convert<Direction<E4m3Codec<kSaturate>>>;
    case Dtype::kFloat8E5m2:
      return Convert<Direction<E5m2Codec<kSaturate>>>;
    default:
      return nullptr;
  }
}

ConvertKernel FromFloat32(Dtype to, bool saturate) {
  return saturate ? KernelFor<Encoder, true>(to) : KernelFor<Encoder, false>(to);
}

// A plain loop: the compiler vectorises it for each instruction set, float64 included.
template <typename Float>
HWY_INLINE void NormalizeBytes(std::byte* HWY_RESTRICT dst, const std::byte* HWY_RESTRICT src,
                               const std::byte* HWY_RESTRICT mean,
                               const std::byte* HWY_RESTRICT stddev, int64_t size) {
  for (int64_t at = 0; at < size; at += sizeof(Float)) {
    Float value;
    Float subtrahend;
    Float divisor;
    std::memcpy(&value, src + at, sizeof(Float));
    std::memcpy(&subtrahend, mean + at, sizeof(Float));
    std::memcpy(&divisor, stddev + at, sizeof(Float));
    value = (value - subtrahend) / divisor;
    std::memcpy(dst + at, &value, sizeof(Float));
  }
}

template <typename Float>
void Normalize(std::byte* HWY_RESTRICT dst, const std::byte* HWY_RESTRICT src,
               const std::byte* HWY_RESTRICT mean, const std::byte* HWY_RESTRICT stddev,
               int64_t count) {
  const int64_t size = count * sizeof(Float);
  int64_t at = 0;
  for (; at + kCacheLine <= size; at += kCacheLine) {
    Prefetch(dst, at + kLeadBytes);
    NormalizeBytes<Float>(dst + at, src + at, mean + at, stddev + at, kCacheLine);
  }
  NormalizeBytes<Float>(dst + at, src + at, mean + at, stddev + at, size - at);
}

const FloatKernels* FloatTable() {
  static constexpr FloatKernels kKernels = {KernelFor<Decoder, false>, FromFloat32,
                                            Normalize<float>, Normalize<double>};
  return &kKernels;
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(FloatTable);

const FloatKernels& GetFloatKernels() { return *HWY_DYNAMIC_DISPATCH(FloatTable)(); }

}  // namespace restride::internal
#endif
