// Grey, and what is made from it. Highway compiles this file once for each instruction set.
#include "kernels/colour.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/colour.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "kernels/colour-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

// In 65536ths.
constexpr int kRed = 19595;
constexpr int kGreen = 38470;
constexpr int kBlue = 7471;

uint8_t GreyOf(const uint8_t* pixel) {
  return ((kRed * pixel[0]) + (kGreen * pixel[1]) + (kBlue * pixel[2]) + 32768) >> 16;
}

#if HWY_TARGET != HWY_SCALAR

// The weights' high and low bytes have a sum each, and both of those fit.
HWY_INLINE Words GreyOf(Words r, Words g, Words b) {
  const auto sum = [&](int shift) HWY_ATTR {
    return hn::Add(hn::Add(hn::Mul(r, EveryWord((kRed >> shift) & 255)),
                           hn::Mul(g, EveryWord((kGreen >> shift) & 255))),
                   hn::Mul(b, EveryWord((kBlue >> shift) & 255)));
  };
  return hn::ShiftRight<8>(hn::Add(hn::Add(sum(8), EveryWord(128)), hn::ShiftRight<8>(sum(0))));
}

HWY_INLINE Bytes GreyOf(const RgbBytes& rgb) {
  return JoinBytes(GreyOf(EvenBytes(rgb.r), EvenBytes(rgb.g), EvenBytes(rgb.b)),
                   GreyOf(OddBytes(rgb.r), OddBytes(rgb.g), OddBytes(rgb.b)));
}

#endif

void ToGreyLoop(const uint8_t* rgb, uint8_t* out, int64_t pixels) {
#if HWY_TARGET != HWY_SCALAR
  const auto convert = [=](int64_t at) HWY_ATTR {
    hn::StoreU(GreyOf(LoadRgb(rgb + (3 * at))), ByteTag(), out + at);
  };
  if (InVectors(pixels, convert)) return;
#endif
  for (int64_t at = 0; at < pixels; ++at) out[at] = GreyOf(rgb + (3 * at));
}

void BlendFromGreyLoop(const uint8_t* rgb, uint8_t* out, int64_t pixels, float factor) {
  int64_t at = 0;
#if HWY_TARGET != HWY_SCALAR
  // Every 16 bytes work on four pixels. So the last quarter of a load is not used, and that of a
  // store is overwritten later.
  static constexpr int32_t kSpread[] = {0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0};
  static constexpr int32_t kClose[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
  alignas(16) static constexpr uint8_t kInterleave[16] = {0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11};
  const auto moved = [](Bytes v, const int32_t* places) HWY_ATTR {
    const Ints from = hn::And(hn::LoadU(IntTag(), places), hn::Set(IntTag(), (kByteLanes / 4) - 1));
    return hn::BitCast(ByteTag(), hn::TableLookupLanes(hn::BitCast(IntTag(), v),
                                                       hn::IndicesFromVec(IntTag(), from)));
  };
  const auto weight = [](float share) HWY_ATTR { return hn::Set(FloatTag(), share / 65536); };
  for (; at + kByteLanes <= 3 * pixels; at += kByteLanes / 4 * 3) {
    const Bytes old = moved(hn::LoadU(ByteTag(), rgb + at), kSpread);
    const Floats r = FourAsFloats<0, 3>(old);
    const Floats g = FourAsFloats<1, 3>(old);
    const Floats b = FourAsFloats<2, 3>(old);
    // Nothing is rounded here, so it does not matter whether these are fused.
    const Floats sum =
        hn::MulAdd(r, weight(kRed),
                   hn::MulAdd(g, weight(kGreen), hn::MulAdd(b, weight(kBlue), weight(32768))));
    const Floats grey = hn::ConvertTo(FloatTag(), Truncated(sum));
    const Ints blue = Blended(grey, b, factor);
    const Bytes planes = Packed(Blended(grey, r, factor), Blended(grey, g, factor), blue, blue);
    const Bytes fresh = hn::TableLookupBytes(planes, hn::LoadDup128(ByteTag(), kInterleave));
    hn::StoreU(moved(fresh, kClose), ByteTag(), out + at);
  }
#endif
  for (; at < 3 * pixels; at += 3) {
    const int grey = GreyOf(rgb + at);
    for (int c = 0; c < 3; ++c) out[at + c] = BlendValue(grey, rgb[at + c], factor);
  }
}

int64_t SumOfGreyLoop(const uint8_t* picture, int64_t pixels, int64_t channels) {
  int64_t sum = 0;
  int64_t at = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Repartition<uint64_t, ByteTag> tag;
  auto sums = hn::Zero(tag);
  for (; at + kByteLanes <= pixels; at += kByteLanes) {
    const Bytes grey =
        channels == 1 ? hn::LoadU(ByteTag(), picture + at) : GreyOf(LoadRgb(picture + (3 * at)));
    sums = hn::Add(sums, hn::SumsOf8(grey));
  }
  sum = static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(tag, sums)));
#endif
  for (; at < pixels; ++at) sum += channels == 1 ? picture[at] : GreyOf(picture + (3 * at));
  return sum;
}

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(ToGreyLoop);
HWY_EXPORT(BlendFromGreyLoop);
HWY_EXPORT(SumOfGreyLoop);

void ToGrey(const uint8_t* rgb, uint8_t* out, int64_t pixels) {
  HWY_DYNAMIC_DISPATCH(ToGreyLoop)(rgb, out, pixels);
}

void BlendFromGrey(const uint8_t* rgb, uint8_t* out, int64_t pixels, float factor) {
  HWY_DYNAMIC_DISPATCH(BlendFromGreyLoop)(rgb, out, pixels, factor);
}

int64_t SumOfGrey(const uint8_t* picture, int64_t pixels, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(SumOfGreyLoop)(picture, pixels, channels);
}

}  // namespace restride::internal
#endif
