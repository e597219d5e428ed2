// exp, log and pow, without branches or tables, so that a compiler can vectorise a loop of them.
// Every step is one that IEEE 754 defines exactly, so unlike the system's they have the same bits
// everywhere. They are within one unit in the last place.
//
// Highway includes this once for each instruction set.
#if defined(RESTRIDE_KERNELS_ELEMENTARY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RESTRIDE_KERNELS_ELEMENTARY_INL_H_
#undef RESTRIDE_KERNELS_ELEMENTARY_INL_H_
#else
#define RESTRIDE_KERNELS_ELEMENTARY_INL_H_
#endif

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE::elementary {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// In two parts, so that a multiple of the first is exact.
inline constexpr double kLn2High = 0x1.62e42feep-1;
inline constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
// Beyond this, exp is 0 or infinite.
inline constexpr double kLargestExponent = 750;

// A number of twice the precision: high + low.
struct Wide {
  double high;
  double low;
};

HWY_INLINE uint64_t BitsOf(double x) { return std::bit_cast<uint64_t>(x); }
HWY_INLINE double FromBits(uint64_t bits) { return std::bit_cast<double>(bits); }

// Knuth's.
HWY_INLINE Wide ExactSum(double a, double b) {
  const double sum = a + b;
  const double of_b = sum - a;
  return {sum, (a - (sum - of_b)) + (b - of_b)};
}

// Dekker's, since not every CPU has a fused multiply-add.
HWY_INLINE Wide ExactProduct(double a, double b) {
  const double a_scaled = a * (0x1p27 + 1);
  const double b_scaled = b * (0x1p27 + 1);
  const double a_high = a_scaled - (a_scaled - a);
  const double b_high = b_scaled - (b_scaled - b);
  const double a_low = a - a_high;
  const double b_low = b - b_high;
  const double product = a * b;
  return {product,
          ((a_high * b_high) - product + (a_high * b_low) + (a_low * b_high)) + (a_low * b_low)};
}

HWY_INLINE Wide Product(Wide a, Wide b) {
  const Wide most = ExactProduct(a.high, b.high);
  return {most.high, most.low + ((a.high * b.low) + (a.low * b.high))};
}

constexpr double Factorial(int n) { return n <= 1 ? 1 : n * Factorial(n - 1); }

// 1/kFirst! + x/(kFirst + 1)! + ...
template <int kFirst, int kLast>
HWY_INLINE double ExpSeries(double x) {
  constexpr double kCoefficient = 1 / Factorial(kFirst);
  if constexpr (kFirst == kLast) {
    return kCoefficient;
  } else {
    return kCoefficient + (x * ExpSeries<kFirst + 1, kLast>(x));
  }
}

// 2/kFirst + z * 2/(kFirst + 2) + ..., from the series of 2 atanh(s) with z = s^2.
template <int kFirst, int kLast>
HWY_INLINE double LogSeries(double z) {
  if constexpr (kFirst == kLast) {
    return 2.0 / kFirst;
  } else {
    return (2.0 / kFirst) + (z * LogSeries<kFirst + 2, kLast>(z));
  }
}

// Precise enough for `Float`.
template <typename Float>
HWY_INLINE double ExpOf(Wide x) {
  const bool is_large = std::abs(x.high) > kLargestExponent;
  const double high = is_large ? std::copysign(kLargestExponent, x.high) : x.high;
  // Adding this rounds to an integer, which is then in the low bits.
  constexpr double kRounder = 0x1.8p52;
  const double shifted = (high * std::numbers::log2e) + kRounder;
  const double doublings = shifted - kRounder;
  const double rest = high - (doublings * kLn2High);
  const double correction = (is_large ? 0 : x.low) - (doublings * kLn2Low);
  double near_one = 0;
  if constexpr (std::is_same_v<Float, float>) {
    near_one = ExpSeries<0, 9>(rest + correction);
  } else {
    const Wide r = ExactSum(rest, correction);
    const Wide start = ExactSum(1, r.high);
    near_one = start.high +
               (start.low + ((r.low * start.high) + (r.high * r.high * ExpSeries<2, 14>(r.high))));
  }
  // In two factors, since the result may be subnormal.
  constexpr uint64_t kBiases = uint64_t{2} * 1023;
  const uint64_t exponents = BitsOf(shifted) - BitsOf(kRounder) + kBiases;
  return near_one * FromBits(exponents >> 1 << 52) * FromBits((exponents - (exponents >> 1)) << 52);
}

// Of a number that is not negative. For double it is good to 2^-63, as a power needs.
template <typename Float>
HWY_INLINE Wide LogOf(double x) {
  constexpr bool kIsDouble = std::is_same_v<Float, double>;
  const bool is_subnormal = kIsDouble && x < std::numeric_limits<double>::min();
  // x = 2^doublings * fraction, with the fraction between the roots of a half and of two.
  const uint64_t least = BitsOf(std::numbers::sqrt2 / 2);
  const uint64_t bits = BitsOf(x * (is_subnormal ? 0x1p54 : 1)) + (BitsOf(1) - least);
  const double doublings =
      FromBits(BitsOf(0x1p52) | (bits >> 52)) - (0x1p52 + 1023) - (is_subnormal ? 54 : 0);
  const double fraction = FromBits((bits & ((uint64_t{1} << 52) - 1)) + least);
  const double above = fraction - 1;
  const Wide below = ExactSum(fraction, 1);
  Wide log{};
  if constexpr (kIsDouble) {
    const double inverse = 1 / below.high;
    const double rough = above * inverse;
    const Wide back = Product({rough, 0}, below);
    const Wide s = ExactSum(rough, (above - back.high - back.low) * inverse);
    const Wide square = Product(s, s);
    const Wide cube = Product(square, s);
    const Wide second = Product(cube, {2.0 / 3, 0x1p-53 / 3});
    const double others = cube.high * square.high * LogSeries<5, 27>(square.high);
    const Wide one = ExactSum(doublings * kLn2High, 2 * s.high);
    const Wide two = ExactSum(one.high, second.high);
    log = ExactSum(two.high,
                   one.low + two.low + (2 * s.low) + second.low + (doublings * kLn2Low) + others);
  } else {
    const double s = above / below.high;
    log.high = (doublings * std::numbers::ln2) + (s * LogSeries<1, 15>(s * s));
  }
  log.high = x == 0 ? -kInfinity : log.high;
  log.high = x < kInfinity ? log.high : x;
  return log;
}

template <typename Float>
HWY_INLINE Float Exp(Float x) {
  return static_cast<Float>(ExpOf<Float>({x, 0}));
}

template <typename Float>
HWY_INLINE Float Log(Float x) {
  const double log = LogOf<Float>(std::abs(x)).high;
  return static_cast<Float>(x < 0 ? kNan : log);
}

// Of a number that is not negative. It is the number itself if that is an integer.
HWY_INLINE double Rounded(double x) {
  const double rounded = x + 0x1p52 - 0x1p52;
  return x < 0x1p52 ? rounded : x;
}

// With the special cases of C's pow.
template <typename Float>
HWY_INLINE Float Pow(Float base, Float exponent) {
  const double x = base;
  const double y = exponent;
  const Wide log = LogOf<Float>(std::abs(x));
  double power =
      ExpOf<Float>(std::is_same_v<Float, double> ? Product(log, {y, 0}) : Wide{log.high * y, 0});
  const double of_one = std::isnan(y) ? y : 1;
  power = std::abs(x) == 1 ? of_one : power;
  const double half = std::abs(y) / 2;
  const double of_whole = Rounded(half) == half ? power : std::copysign(power, x);
  const double of_finite = x < 0 ? kNan : power;
  const double of_fraction = x == -kInfinity ? power : of_finite;
  power = Rounded(std::abs(y)) == std::abs(y) ? of_whole : of_fraction;
  power = y == 0 ? 1 : power;
  return static_cast<Float>(x == 1 ? 1 : power);
}

}  // namespace restride::internal::HWY_NAMESPACE::elementary
HWY_AFTER_NAMESPACE();

#endif
