// To 8-bit HSV and back, in integers. Highway compiles this file once for each instruction set.
//
// The circle of hues has three arcs of 85 steps. Along each, one channel is the least, and the lead
// passes from the channel after it to the one before it: from red to green while blue is least.
#include <array>
#include <cstdlib>

#include "kernels/colour.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/hue.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "kernels/colour-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

constexpr int kArc = 85;

// Pillow finds a hue in floats and truncates it, so one that is a whole number can come out as the
// number before. Whether it does depends on that number alone, which has a bit here.
alignas(16) constexpr std::array<uint8_t, 32> kFallsShort = [] {
  std::array<uint8_t, 32> bits{};
  for (int hue = 1; hue < 255; ++hue) {
    const int sixth = 2 * hue / kArc;
    const int corner = sixth | 1;  // where the two greater channels are equal
    const float gap = static_cast<float>((2 * hue) - (corner * kArc)) / kArc;
    const double sixths = static_cast<float>(sixth == 5 ? -1 : corner) + gap;
    const double turns = static_cast<float>((sixths / 6) + (sixth == 5 ? 1 : 0));
    if (turns * 255 < hue) bits[hue / 8] |= 1 << (hue % 8);
  }
  return bits;
}();

void ShiftPixel(const uint8_t* rgb, uint8_t* out, uint8_t steps) {
  const int value = std::max({rgb[0], rgb[1], rgb[2]});
  const int least = std::min({rgb[0], rgb[1], rgb[2]});
  const int range = value - least;
  const int saturation = 255 * range / std::max(value, 1);

  int arc = least == rgb[2] ? 0 : (least == rgb[0] ? 1 : 2);
  const int along = kArc * (range + rgb[(arc + 1) % 3] - rgb[arc]);
  const int length = 2 * std::max(range, 1);
  int hue = (arc * kArc) + (along / length);
  if (along % length == 0) hue -= (kFallsShort[hue / 8] >> (hue % 8)) & 1;

  hue = (hue + steps) & 255;
  arc = std::min(hue / kArc, 2);
  const int past_corner = (2 * (hue - (arc * kArc))) - kArc;
  const int depth = value * saturation;
  const int middle = value - (((depth * std::abs(past_corner)) + (255 * kArc / 2)) / (255 * kArc));
  out[arc] = past_corner > 0 ? middle : value;
  out[(arc + 1) % 3] = past_corner > 0 ? value : middle;
  out[(arc + 2) % 3] = value - ((depth + 127) / 255);
}

#if HWY_TARGET != HWY_SCALAR

using ByteMask = hn::Mask<ByteTag>;

// Rounded down. A float is precise enough for that.
HWY_INLINE Words Quotient(Words dividend, Words divisor) {
  const hn::RebindToUnsigned<IntTag> pairs;
  const auto divide = [](auto a, auto b) HWY_ATTR {
    return Truncated(hn::Div(hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), a)),
                             hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), b))));
  };
  const auto above = hn::BitCast(pairs, dividend);
  const auto below = hn::BitCast(pairs, divisor);
  const auto low = hn::Set(pairs, 0xFFFF);
  const Ints even = divide(hn::And(above, low), hn::And(below, low));
  const Ints odd = divide(hn::ShiftRight<16>(above), hn::ShiftRight<16>(below));
  return hn::BitCast(WordTag(), hn::Or(even, hn::ShiftLeft<16>(odd)));
}

// Twice the whole steps from the start of the arc, and 1 more if there is no fraction.
HWY_INLINE Words PlaceOnArc(Words from, Words to, Words range) {
  const Words along = hn::Mul(hn::Sub(hn::Add(range, to), from), EveryWord(kArc));
  const Words length = hn::Add(range, range);
  const Words steps = Quotient(along, length);
  const auto whole = hn::Eq(hn::Mul(steps, length), along);
  return hn::Sub(hn::Add(steps, steps), hn::VecFromMask(WordTag(), whole));
}

HWY_INLINE ByteMask FallsShort(Bytes hue) {
  alignas(16) static constexpr uint8_t kBits[16] = {1, 2, 4, 8, 16, 32, 64, 128};
  const auto look_up = [](const uint8_t* table, Bytes index) HWY_ATTR {
    return hn::TableLookupBytes(hn::LoadDup128(ByteTag(), table), index);
  };
  const Bytes index = hn::And(hn::ShiftRight<3>(hue), EveryByte(15));
  const Bytes bits =
      hn::IfThenElse(hn::TestBit(hue, EveryByte(128)), look_up(&kFallsShort[16], index),
                     look_up(kFallsShort.data(), index));
  return hn::TestBit(bits, look_up(kBits, hn::And(hue, EveryByte(7))));
}

// A grey gets any hue.
HWY_INLINE Bytes HueOf(const RgbBytes& rgb, Bytes least, Bytes range) {
  const ByteMask first = hn::Eq(least, rgb.b);
  const ByteMask second = hn::Eq(least, rgb.r);
  const auto by_arc = [&](Bytes a, Bytes b, Bytes c) HWY_ATTR {
    return hn::IfThenElse(first, a, hn::IfThenElse(second, b, c));
  };
  const Bytes from = by_arc(rgb.r, rgb.g, rgb.b);
  const Bytes to = by_arc(rgb.g, rgb.b, rgb.r);
  const Bytes span = hn::Max(range, EveryByte(1));
  const Bytes place = JoinBytes(PlaceOnArc(EvenBytes(from), EvenBytes(to), EvenBytes(span)),
                                PlaceOnArc(OddBytes(from), OddBytes(to), OddBytes(span)));
  const Bytes hue =
      hn::Add(by_arc(EveryByte(0), EveryByte(kArc), EveryByte(2 * kArc)), hn::ShiftRight<1>(place));
  return hn::Sub(hue, hn::IfThenElseZero(FallsShort(hue), hn::And(place, EveryByte(1))));
}

// How far the other two channels lie below the greatest.
struct Drops {
  Words middle, least;
};

HWY_INLINE Drops DropsOf(Words value, Words range, Words from_corner) {
  const Words depth = hn::Mul(value, Quotient(hn::Mul(range, EveryWord(255)), value));
  // This is at most 1 short of depth * from_corner / (255 * kArc), so the rest fits in a word.
  const Words guess =
      hn::MulHigh(hn::Add(depth, hn::ShiftRight<7>(depth)), hn::Mul(from_corner, EveryWord(3)));
  const Words rest = hn::Sub(hn::Mul(depth, from_corner), hn::Mul(guess, EveryWord(255 * kArc)));
  const Words round_up = hn::ShiftRight<15>(hn::Add(rest, EveryWord(32767 - (255 * kArc / 2))));
  return {hn::Add(guess, round_up), hn::MulHigh(hn::Add(depth, EveryWord(128)), EveryWord(257))};
}

HWY_INLINE RgbBytes ColourOf(Bytes hue, Bytes value, Bytes range) {
  const ByteMask first = hn::Lt(hue, EveryByte(kArc));
  const ByteMask second = hn::Lt(hue, EveryByte(2 * kArc));
  const auto by_arc = [&](Bytes a, Bytes b, Bytes c) HWY_ATTR {
    return hn::IfThenElse(first, a, hn::IfThenElse(second, b, c));
  };
  const hn::RebindToSigned<ByteTag> signs;
  const Bytes along = hn::Sub(hue, by_arc(EveryByte(0), EveryByte(kArc), EveryByte(2 * kArc)));
  const auto past_corner = hn::BitCast(signs, hn::Sub(hn::Add(along, along), EveryByte(kArc)));
  const Bytes from_corner = hn::BitCast(ByteTag(), hn::Abs(past_corner));
  const Bytes divisor = hn::Max(value, EveryByte(1));
  const Drops even = DropsOf(EvenBytes(divisor), EvenBytes(range), EvenBytes(from_corner));
  const Drops odd = DropsOf(OddBytes(divisor), OddBytes(range), OddBytes(from_corner));
  const Bytes middle = hn::Sub(value, JoinBytes(even.middle, odd.middle));
  const Bytes least = hn::Sub(value, JoinBytes(even.least, odd.least));
  const ByteMask past = hn::RebindMask(ByteTag(), hn::Gt(past_corner, hn::Zero(signs)));
  const Bytes from = hn::IfThenElse(past, middle, value);
  const Bytes to = hn::IfThenElse(past, value, middle);
  return {by_arc(from, least, to), by_arc(to, from, least), by_arc(least, to, from)};
}

#endif

void ShiftHueLoop(const uint8_t* rgb, uint8_t* out, int64_t pixels, uint8_t steps) {
#if HWY_TARGET != HWY_SCALAR
  const auto shift = [=](int64_t at) HWY_ATTR {
    const RgbBytes old = LoadRgb(rgb + (3 * at));
    const Bytes value = hn::Max(hn::Max(old.r, old.g), old.b);
    const Bytes least = hn::Min(hn::Min(old.r, old.g), old.b);
    const Bytes range = hn::Sub(value, least);
    const Bytes hue = hn::Add(HueOf(old, least, range), EveryByte(steps));
    StoreRgb(ColourOf(hue, value, range), out + (3 * at));
  };
  if (InVectors(pixels, shift)) return;
#endif
  for (int64_t at = 0; at < 3 * pixels; at += 3) ShiftPixel(rgb + at, out + at, steps);
}

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(ShiftHueLoop);

void ShiftHue(const uint8_t* rgb, uint8_t* out, int64_t pixels, uint8_t steps) {
  HWY_DYNAMIC_DISPATCH(ShiftHueLoop)(rgb, out, pixels, steps);
}

}  // namespace restride::internal
#endif
