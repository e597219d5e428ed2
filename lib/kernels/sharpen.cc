// Highway compiles this file once for each instruction set. Pillow smooths in floats, but a
// thirteenth is never near a tie, so integers give its results.
#include "kernels/colour.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sharpen.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "kernels/colour-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

template <int kFirst>
HWY_INLINE Ints BlendFour(Bytes bases, Bytes values, float factor) {
  return Blended(FourAsFloats<kFirst, 1>(bases), FourAsFloats<kFirst, 1>(values), factor);
}

#endif

void BlendFromSmoothLoop(const uint8_t* row, uint8_t* out, int64_t count, int64_t across,
                         int64_t down, float factor) {
#if HWY_TARGET != HWY_SCALAR
  const auto blend = [=](int64_t at) HWY_ATTR {
    const Bytes middle = hn::LoadU(ByteTag(), row + at);
    // The sum of whole words, less that of their high bytes, is that of their low bytes.
    Words words = hn::ShiftLeft<2>(hn::BitCast(WordTag(), middle));
    Words odd = hn::ShiftLeft<2>(OddBytes(middle));
#pragma GCC unroll 9
    for (int i = 0; i < 9; ++i) {
      const Bytes near =
          hn::LoadU(ByteTag(), row + at + (((i / 3) - 1) * down) + (((i % 3) - 1) * across));
      words = hn::Add(words, hn::BitCast(WordTag(), near));
      odd = hn::Add(odd, OddBytes(near));
    }
    const auto thirteenth = [](Words sum) HWY_ATTR {
      return hn::MulHigh(hn::Add(sum, EveryWord(6)), EveryWord((65536 / 13) + 1));
    };
    const Bytes smooth =
        JoinBytes(thirteenth(hn::Sub(words, hn::ShiftLeft<8>(odd))), thirteenth(odd));
    const Bytes blended =
        Packed(BlendFour<0>(smooth, middle, factor), BlendFour<4>(smooth, middle, factor),
               BlendFour<8>(smooth, middle, factor), BlendFour<12>(smooth, middle, factor));
    hn::StoreU(blended, ByteTag(), out + at);
  };
  if (InVectors(count, blend)) return;
#endif
  for (int64_t at = 0; at < count; ++at) {
    int sum = 4 * row[at];
    for (const int64_t line : {at - down, at, at + down}) {
      sum += row[line - across] + row[line] + row[line + across];
    }
    out[at] = BlendValue((sum + 6) / 13, row[at], factor);
  }
}

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(BlendFromSmoothLoop);

void BlendFromSmooth(const uint8_t* row, uint8_t* out, int64_t count, int64_t across, int64_t down,
                     float factor) {
  HWY_DYNAMIC_DISPATCH(BlendFromSmoothLoop)(row, out, count, across, down, factor);
}

}  // namespace restride::internal
#endif
