#include "client/cli/number_text.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/float_digits.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {
namespace {

using Complex = std::complex<double>;
using Texts = std::vector<std::string>;

constexpr int kArrayPrecision = 8;
constexpr double kLeastFixed = 1e-4;

// A float dtype, or that of the parts of a complex one.
struct RealType {
  Dtype dtype;
  int mantissa_bits;
  // From these magnitudes on, the notation is scientific.
  double scalar_limit;
  double array_limit;
};

RealType RealTypeOf(Dtype dtype) {
  if (dtype == Dtype::kFloat16) return {Dtype::kFloat16, 11, 1e3, 1e3};
  if (dtype == Dtype::kFloat32 || dtype == Dtype::kComplex64) {
    return {Dtype::kFloat32, 24, 1e6, 1e6};
  }
  return {Dtype::kFloat64, 53, 1e16, 1e8};
}

std::string NonFiniteText(double value) {
  if (std::isnan(value)) return "nan";
  return value < 0 ? "-inf" : "inf";
}

std::string WithSign(const std::string& text) { return text.starts_with('-') ? text : "+" + text; }

std::string PaddedLeft(const std::string& text, size_t width, char fill = ' ') {
  return std::string(width - std::min(width, text.size()), fill) + text;
}

// `after_whole` ends a whole number in fixed notation.
std::string RealText(const RealType& type, double value, const char* after_whole) {
  if (!std::isfinite(value)) return NonFiniteText(value);
  const bool fixed =
      value == 0 || (std::abs(value) >= kLeastFixed && std::abs(value) < type.scalar_limit);
  const Digits digits = ShortestDigits(
      type.dtype, value, fixed ? std::chars_format::fixed : std::chars_format::scientific);
  const std::string text = digits.whole + (digits.fraction.empty() ? "" : "." + digits.fraction);
  if (!fixed) return text + "e" + digits.exponent;
  return digits.fraction.empty() ? text + after_whole : text;
}

template <typename Integer>
std::string TextOf(Dtype dtype, Integer value) {
  if (dtype == Dtype::kBool) return value != 0 ? "True" : "False";
  return absl::StrCat(value);
}

std::string TextOf(Dtype dtype, double value) {
  if (internal::IsNumpyDtype(dtype)) return RealText(RealTypeOf(dtype), value, ".0");
  return std::isfinite(value) ? absl::StrFormat("%g", value) : NonFiniteText(value);
}

std::string TextOf(Dtype dtype, Complex value) {
  const std::string real = RealText(RealTypeOf(dtype), value.real(), "");
  const std::string imaginary = RealText(RealTypeOf(dtype), value.imag(), "") + "j";
  return real == "0" ? imaginary : "(" + real + WithSign(imaginary) + ")";
}

std::chars_format NotationFor(const RealType& type, const std::vector<double>& values) {
  double least = INFINITY;
  double most = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    most = std::max(most, std::abs(value));
  }
  if (most == 0) return std::chars_format::fixed;
  // NumPy divides and compares in the array's own dtype, where a little more still rounds to 1000.
  const double max_ratio = 1000 + std::ldexp(1.0, 9 - type.mantissa_bits);
  const bool fixed = most < type.array_limit && most / least <= max_ratio &&
                     ShortestDecimal(type.dtype, least) >= kLeastFixed;
  return fixed ? std::chars_format::fixed : std::chars_format::scientific;
}

// The notation and the widths that the real numbers of one array share.
class RealColumn {
 public:
  RealColumn(Dtype dtype, const std::vector<double>& values, bool always_signed)
      : type_(RealTypeOf(dtype)),
        notation_(NotationFor(type_, values)),
        always_signed_(always_signed) {
    size_t whole = 0;
    for (const double value : values) {
      if (!std::isfinite(value)) {
        width_ = std::max(width_, Signed(NonFiniteText(value)).size());
        continue;
      }
      const Digits digits = ShortestDigits(type_.dtype, value, notation_, kArrayPrecision);
      whole = std::max(whole, Signed(digits.whole).size());
      fraction_ = std::max(fraction_, digits.fraction.size());
      exponent_ = std::max(exponent_, digits.exponent.size());
    }
    width_ = std::max(width_, whole + 1 + fraction_ + (exponent_ > 0 ? 1 + exponent_ : 0));
  }

  std::string Text(double value) const {
    return PaddedLeft(Signed(std::isfinite(value) ? FiniteText(value) : NonFiniteText(value)),
                      width_);
  }

 private:
  std::string Signed(const std::string& text) const {
    return always_signed_ ? WithSign(text) : text;
  }

  std::string FiniteText(double value) const {
    Digits digits = ShortestDigits(type_.dtype, value, notation_, kArrayPrecision);
    if (notation_ == std::chars_format::fixed) {
      digits.fraction.resize(fraction_, ' ');
      return digits.whole + "." + digits.fraction;
    }
    if (digits.fraction.size() < fraction_) {
      digits = RoundedDigits(value, notation_, static_cast<int>(fraction_));
    }
    return absl::StrCat(digits.whole, ".", digits.fraction, "e", digits.exponent.substr(0, 1),
                        PaddedLeft(digits.exponent.substr(1), exponent_ - 1, '0'));
  }

  RealType type_;
  std::chars_format notation_;
  bool always_signed_;
  size_t width_ = 0;
  size_t fraction_ = 0;
  size_t exponent_ = 0;  // with its sign
};

template <typename Integer>
Texts TextsOf(Dtype dtype, const std::vector<Integer>& values) {
  Texts texts;
  size_t width = dtype == Dtype::kBool ? TextOf(dtype, 0).size() : 0;
  for (const Integer value : values) {
    width = std::max(width, texts.emplace_back(TextOf(dtype, value)).size());
  }
  for (std::string& text : texts) text = PaddedLeft(text, width);
  return texts;
}

Texts TextsOf(Dtype dtype, const std::vector<double>& values, bool always_signed = false) {
  Texts texts(values.size());
  if (internal::IsNumpyDtype(dtype)) {
    const RealColumn column(dtype, values, always_signed);
    std::ranges::transform(values, texts.begin(), [&](double x) { return column.Text(x); });
  } else {
    std::ranges::transform(values, texts.begin(), [&](double x) { return TextOf(dtype, x); });
  }
  return texts;
}

Texts TextsOf(Dtype dtype, const std::vector<Complex>& values) {
  std::vector<double> parts(values.size());
  std::ranges::transform(values, parts.begin(), [](Complex z) { return z.real(); });
  Texts texts = TextsOf(dtype, parts);
  std::ranges::transform(values, parts.begin(), [](Complex z) { return z.imag(); });
  Texts imaginary = TextsOf(dtype, parts, true);
  for (size_t i = 0; i < texts.size(); ++i) {
    texts[i] += imaginary[i].insert(imaginary[i].find_last_not_of(' ') + 1, "j");
  }
  return texts;
}

}  // namespace

std::string ScalarText(Dtype dtype, const Element& value) {
  return std::visit([dtype](auto plain) { return TextOf(dtype, plain); }, value);
}

std::vector<std::string> AlignedTexts(Dtype dtype, const Elements& values) {
  return std::visit([dtype](const auto& plain) { return TextsOf(dtype, plain); }, values);
}

}  // namespace restride::cli
