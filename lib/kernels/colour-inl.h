// What the kernels on pictures' bytes share. Highway includes this once for each instruction set.
#if defined(RESTRIDE_KERNELS_COLOUR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RESTRIDE_KERNELS_COLOUR_INL_H_
#undef RESTRIDE_KERNELS_COLOUR_INL_H_
#else
#define RESTRIDE_KERNELS_COLOUR_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "hwy/highway.h"

#if HWY_TARGET != HWY_SCALAR

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using ByteTag = hn::ScalableTag<uint8_t>;
using WordTag = hn::Repartition<uint16_t, ByteTag>;
using IntTag = hn::Repartition<int32_t, ByteTag>;
using FloatTag = hn::Repartition<float, ByteTag>;
using Bytes = hn::Vec<ByteTag>;
using Words = hn::Vec<WordTag>;
using Ints = hn::Vec<IntTag>;
using Floats = hn::Vec<FloatTag>;

inline constexpr int64_t kByteLanes = hn::MaxLanes(ByteTag());

// Covers [0, count) with vectors, of which the last overlaps the one before. False, with nothing
// done, if not even one fits.
template <typename Visit>
HWY_API bool InVectors(int64_t count, Visit visit) {
  if (count < kByteLanes) return false;
  for (int64_t at = 0; at < count; at += kByteLanes) visit(std::min(at, count - kByteLanes));
  return true;
}

struct RgbBytes {
  Bytes r, g, b;
};

HWY_API RgbBytes LoadRgb(const uint8_t* pixels) {
  Bytes r, g, b;  // GCC compiles a struct's implicit constructor without the target's features
  hn::LoadInterleaved3(ByteTag(), pixels, r, g, b);
  return {r, g, b};
}

HWY_API void StoreRgb(const RgbBytes& rgb, uint8_t* pixels) {
  hn::StoreInterleaved3(rgb.r, rgb.g, rgb.b, ByteTag(), pixels);
}

HWY_API Bytes EveryByte(uint8_t value) { return hn::Set(ByteTag(), value); }
HWY_API Words EveryWord(uint16_t value) { return hn::Set(WordTag(), value); }

// Lanes are widened where they lie, the even ones and then the odd ones, which takes no shuffle.
HWY_API Words EvenBytes(Bytes v) { return hn::And(hn::BitCast(WordTag(), v), EveryWord(255)); }
HWY_API Words OddBytes(Bytes v) { return hn::ShiftRight<8>(hn::BitCast(WordTag(), v)); }
HWY_API Bytes JoinBytes(Words even, Words odd) {
  return hn::BitCast(ByteTag(), hn::Or(even, hn::ShiftLeft<8>(odd)));
}

// For values that fit. On x86, Highway's conversion spends three more instructions on the others.
HWY_API Ints Truncated(Floats v) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  using Raw = int32_t __attribute__((vector_size(kByteLanes)));
  return {reinterpret_cast<decltype(Ints().raw)>(__builtin_convertvector(v.raw, Raw))};
#else
  return hn::ConvertTo(IntTag(), v);
#endif
}

// Of every 16 bytes, the four from kFirst on that are kStep apart.
template <int kFirst, int kStep>
HWY_API Floats FourAsFloats(Bytes v) {
  constexpr uint32_t kFrom = 0x80808000 + kFirst;  // the high bytes become 0
  alignas(16) static constexpr uint32_t kPlaces[] = {kFrom, kFrom + kStep, kFrom + (2 * kStep),
                                                     kFrom + (3 * kStep)};
  const auto places = hn::LoadDup128(hn::RebindToUnsigned<IntTag>(), kPlaces);
  const Bytes spread = hn::TableLookupBytesOr0(v, hn::BitCast(ByteTag(), places));
  return hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), spread));
}

// Every 16 bytes get four lanes of each in turn, clamped. Highway 1.0 has no name for that.
HWY_API Bytes Packed(Ints a, Ints b, Ints c, Ints d) {
#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_AVX3
  return {_mm512_packus_epi16(_mm512_packs_epi32(a.raw, b.raw), _mm512_packs_epi32(c.raw, d.raw))};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_packus_epi16(_mm256_packs_epi32(a.raw, b.raw), _mm256_packs_epi32(c.raw, d.raw))};
#else
  static_assert(kByteLanes == 16);
  const auto narrowed = [](Ints low, Ints high) HWY_ATTR {
    const hn::Rebind<int16_t, IntTag> half;
    const auto both = hn::Combine(hn::RebindToSigned<WordTag>(), hn::DemoteTo(half, high),
                                  hn::DemoteTo(half, low));
    return hn::DemoteTo(hn::Half<ByteTag>(), both);
  };
  return hn::Combine(ByteTag(), narrowed(c, d), narrowed(a, b));
#endif
}

// BlendValue in every lane, before it is clamped.
HWY_API Ints Blended(Floats base, Floats value, float factor) {
  return Truncated(hn::Add(base, hn::Mul(hn::Set(FloatTag(), factor), hn::Sub(value, base))));
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HWY_TARGET != HWY_SCALAR
#endif  // RESTRIDE_KERNELS_COLOUR_INL_H_
