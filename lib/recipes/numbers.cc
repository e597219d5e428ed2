#include "recipes/numbers.h"

#include <algorithm>
#include <cmath>

#include "absl/numeric/int128.h"
#include "base/errors.h"
#include "base/portable_math.h"

namespace restride::recipes {
namespace {

using internal::Annotate;
using internal::Invalid;
namespace portable = internal::portable;

constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
constexpr int kMaxValues = 1024;
// No draw from 53 bits lies further out.
constexpr double kMostDeviations = 8.6;

// The last step of SplitMix64.
uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// What comes between the draw and its sign. It keeps the order of values.
double Limited(double value, const v1::Amount& number) {
  if (number.has_min()) value = std::max(value, number.min());
  if (number.has_max()) value = std::min(value, number.max());
  return number.whole() ? std::trunc(value) : value;
}

}  // namespace

Dice::Dice(uint64_t seed) : key_(Mix(seed + kGoldenRatio)) {}

// The draws count up from the key, and these count down.
Dice Dice::For(uint64_t place) const { return Dice(Mix(key_ - (place * kGoldenRatio))); }

uint64_t Dice::Bits() { return Mix(key_ + (++count_ * kGoldenRatio)); }

double Dice::Fraction() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

int64_t Dice::Below(int64_t end) {
  return static_cast<int64_t>(absl::Uint128High64(absl::uint128(Bits()) * end));
}

double Dice::Gaussian() {
  const double radius = std::sqrt(0 - (2 * portable::Log(1 - Fraction())));
  return radius * portable::CosDegrees(360 * Fraction());
}

double Dice::Uniform(const v1::Interval& interval) {
  return std::min(interval.low() + (Fraction() * (interval.high() - interval.low())),
                  interval.high());
}

double Dice::LogUniform(const v1::Interval& interval) {
  const double span = portable::Log(interval.high()) - portable::Log(interval.low());
  return interval.low() * portable::Exp(Fraction() * span);
}

double Dice::Draw(const v1::Amount& number) {
  double value = number.constant();
  if (number.has_uniform()) value = Uniform(number.uniform());
  if (number.has_normal()) value = number.normal().mean() + (number.normal().stddev() * Gaussian());
  if (number.has_one_of()) {
    value = number.one_of().values(static_cast<int>(Below(number.one_of().values_size())));
  }
  value = Limited(value, number);
  return (number.either_sign() && Below(2) == 1 ? -value : value) + number.offset();
}

Bounds BoundsOf(const v1::Amount& number) {
  Bounds drawn{number.constant(), number.constant()};
  if (number.has_uniform()) drawn = {number.uniform().low(), number.uniform().high()};
  if (number.has_normal()) {
    const double reach = kMostDeviations * number.normal().stddev();
    drawn = {number.normal().mean() - reach, number.normal().mean() + reach};
  }
  if (number.has_one_of()) {
    const auto [low, high] = std::ranges::minmax(number.one_of().values());
    drawn = {low, high};
  }
  drawn = {Limited(drawn.low, number), Limited(drawn.high, number)};
  if (number.either_sign()) {
    const double largest = std::max(-drawn.low, drawn.high);
    drawn = {-largest, largest};
  }
  return {drawn.low + number.offset(), drawn.high + number.offset()};
}

absl::Status Check(double value, Bounds allowed) {
  if (value >= allowed.low && value <= allowed.high) return absl::OkStatus();
  return Invalid("%.10g is not between %.10g and %.10g", value, allowed.low, allowed.high);
}

absl::Status Check(const v1::Interval& interval, Bounds allowed) {
  RETURN_IF_ERROR(Annotate(Check(interval.low(), allowed), "low"));
  return Annotate(Check(interval.high(), {interval.low(), allowed.high}), "high");
}

absl::Status Check(const v1::Amount& number, Bounds allowed) {
  for (const double value :
       {number.constant(), number.normal().mean(), number.min(), number.max(), number.offset()}) {
    RETURN_IF_ERROR(Check(value, {}));
  }
  RETURN_IF_ERROR(Check(number.uniform(), {}));
  RETURN_IF_ERROR(Annotate(Check(number.normal().stddev(), {.low = 0}), "stddev"));
  if (const int count = number.one_of().values_size();
      number.has_one_of() && (count == 0 || count > kMaxValues)) {
    return Invalid("one_of has %d values; it must have 1 to %d", count, kMaxValues);
  }
  for (const double value : number.one_of().values()) RETURN_IF_ERROR(Check(value, {}));
  const Bounds bounds = BoundsOf(number);
  RETURN_IF_ERROR(Check(bounds.low, allowed));
  return Check(bounds.high, allowed);
}

}  // namespace restride::recipes
