// Floats in decimal, with the fewest digits that tell them from their neighbours in their own
// dtype, which is float16, float32 or float64. Values are finite.
#ifndef RESTRIDE_CLIENT_CLI_FLOAT_DIGITS_H_
#define RESTRIDE_CLIENT_CLI_FLOAT_DIGITS_H_

#include <charconv>
#include <string>

#include "restride/dtype.h"

namespace restride::cli {

// "-1.5e+07" has the parts "-1", "5" and "+07". Only the first is never empty.
struct Digits {
  std::string whole;
  std::string fraction;
  std::string exponent;
};

// The double that prints as this value does: 0.1 for the float32 nearest to 0.1.
double ShortestDecimal(Dtype dtype, double value);

// `format` is fixed or scientific. Beyond `max_fraction` digits after the point, it rounds.
Digits ShortestDigits(Dtype dtype, double value, std::chars_format format, int max_fraction = 99);

// With just so many digits after the point.
Digits RoundedDigits(double value, std::chars_format format, int fraction);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_FLOAT_DIGITS_H_
