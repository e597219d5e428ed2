#include "base/portable_math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace restride::internal::portable {
namespace {

// In two parts, so that a multiple of the first is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

// Of the angle plus so many right angles.
double SinOfTurned(double degrees, int quarters) {
  const double turn = std::fmod(degrees, 360);
  const double nearest = std::round(turn / 90);
  const double x = (turn - (90 * nearest)) * (std::numbers::pi / 180);
  quarters += static_cast<int>(nearest) + 4;
  const bool odd = quarters % 2 == 0;
  double sum = 1;
  for (int n = odd ? 19 : 18; n > 1; n -= 2) sum = 1 - (sum * x * x / (n * (n - 1)));
  if (odd) sum *= x;
  return quarters % 4 < 2 ? sum : 0 - sum;
}

}  // namespace

double Exp(double x) {
  x = std::clamp(x, -800.0, 800.0);
  const double doublings = std::round(x / std::numbers::ln2);
  const double rest = x - (doublings * kLn2High) - (doublings * kLn2Low);
  double sum = 1;
  for (int n = 14; n > 0; --n) sum = 1 + (sum * rest / n);
  return std::ldexp(sum, static_cast<int>(doublings));
}

double Log(double x) {
  int doublings = 0;
  double fraction = std::frexp(x, &doublings);
  if (fraction < std::numbers::sqrt2 / 2) {
    fraction *= 2;
    --doublings;
  }
  // The series of 2 atanh(s).
  const double s = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int n = 23; n > 0; n -= 2) sum = (1.0 / n) + (sum * s * s);
  return (doublings * kLn2High) + ((2 * s * sum) + (doublings * kLn2Low));
}

double SinDegrees(double degrees) { return SinOfTurned(degrees, 0); }

double CosDegrees(double degrees) { return SinOfTurned(degrees, 1); }

}  // namespace restride::internal::portable
