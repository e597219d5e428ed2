#include "client/cli/float_digits.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_split.h"

namespace restride::cli {
namespace {

template <typename... Arguments>
std::string ToChars(Arguments... arguments) {
  std::array<char, 512> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), arguments...).ptr};
}

double FromChars(const std::string& text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

Digits SplitDigits(const std::string& text) {
  const std::pair<std::string, std::string> number = absl::StrSplit(text, 'e');
  const std::pair<std::string, std::string> mantissa = absl::StrSplit(number.first, '.');
  return {mantissa.first, mantissa.second, number.second};
}

// The standard library has no float16 before C++23.
double ShortestFloat16(double magnitude) {
  const auto nearest_float16 = [](double x) {
    const double spacing = std::ldexp(1.0, std::max(std::ilogb(x), -14) - 10);
    return std::nearbyint(x / spacing) * spacing;
  };
  for (int fraction = 0;; ++fraction) {
    const std::string text = ToChars(magnitude, std::chars_format::scientific, fraction);
    if (nearest_float16(FromChars(text)) == magnitude) return FromChars(text);
    // At a power of two there is more room above than below.
    const double unit = std::pow(10.0, std::stoi(SplitDigits(text).exponent) - fraction);
    const double above =
        FromChars(ToChars(FromChars(text) + unit, std::chars_format::scientific, fraction));
    if (nearest_float16(above) == magnitude) return above;
  }
}

}  // namespace

double ShortestDecimal(Dtype dtype, double value) {
  if (dtype == Dtype::kFloat64 || value == 0) return value;
  if (dtype == Dtype::kFloat16) return std::copysign(ShortestFloat16(std::abs(value)), value);
  return FromChars(ToChars(static_cast<float>(value), std::chars_format::scientific));
}

Digits ShortestDigits(Dtype dtype, double value, std::chars_format format, int max_fraction) {
  Digits digits = SplitDigits(ToChars(ShortestDecimal(dtype, value), format));
  if (std::ssize(digits.fraction) <= max_fraction) return digits;
  digits = RoundedDigits(value, format, max_fraction);
  digits.fraction.erase(digits.fraction.find_last_not_of('0') + 1);
  return digits;
}

Digits RoundedDigits(double value, std::chars_format format, int fraction) {
  return SplitDigits(ToChars(value, format, fraction));
}

}  // namespace restride::cli
