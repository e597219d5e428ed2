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
  RgbBytes rgb;
  hn::LoadInterleaved3(ByteTag(), pixels, rgb.r, rgb.g, rgb.b);
  return rgb;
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

// The kBits from bit kFirst on of every 32.
template <int kFirst, int kBits, typename Vector>
HWY_API Floats FieldAsFloat(Vector v) {
  const hn::RebindToUnsigned<IntTag> tag;
  auto field = hn::ShiftRight<kFirst>(hn::BitCast(tag, v));
  if (kFirst + kBits < 32) field = hn::And(field, hn::Set(tag, (1U << kBits) - 1));
  return hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), field));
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

template <int kFirst>
HWY_API Ints BlendField(Bytes bases, Bytes values, Floats factor) {
  const Floats base = FieldAsFloat<kFirst, 8>(bases);
  const Floats difference = hn::Sub(FieldAsFloat<kFirst, 8>(values), base);
  const Floats blended = hn::Add(base, hn::Mul(factor, difference));
  const Floats clamped = hn::Min(hn::Max(blended, hn::Zero(FloatTag())), hn::Set(FloatTag(), 255));
  return hn::ShiftLeft<kFirst>(Truncated(clamped));
}

// BlendValue in every lane.
HWY_API Bytes BlendBytes(Bytes bases, Bytes values, float factor) {
  const Floats f = hn::Set(FloatTag(), factor);
  const Ints low = hn::Or(BlendField<0>(bases, values, f), BlendField<8>(bases, values, f));
  return hn::BitCast(
      ByteTag(), hn::Or3(low, BlendField<16>(bases, values, f), BlendField<24>(bases, values, f)));
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HWY_TARGET != HWY_SCALAR
#endif  // RESTRIDE_KERNELS_COLOUR_INL_H_
