// The small floats against their definition, on every instruction set.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "restride/plan.h"
#include "tests/support/testing.h"

namespace restride {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct SmallFloat {
  Dtype dtype;
  int exponent_bits;
  int mantissa_bits;

  int sign_bit() const { return 1 << (exponent_bits + mantissa_bits); }
  bool has_infinity() const { return dtype != Dtype::kFloat8E4m3fn; }
  int first_non_finite() const { return sign_bit() - (has_infinity() ? 1 << mantissa_bits : 1); }
  bool IsNan(int code) const { return code % sign_bit() >= first_non_finite() + has_infinity(); }

  // As if the exponents went on for ever.
  double Magnitude(int code) const {
    const int exponent = code % sign_bit() >> mantissa_bits;
    const int mantissa = (code % (1 << mantissa_bits)) + (exponent > 0 ? 1 << mantissa_bits : 0);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    return std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  }
};

constexpr std::array<SmallFloat, 4> kSmallFloats = {{{Dtype::kFloat16, 5, 10},
                                                     {Dtype::kBfloat16, 8, 7},
                                                     {Dtype::kFloat8E4m3fn, 4, 3},
                                                     {Dtype::kFloat8E5m2, 5, 2}}};

// Both buffers are unaligned.
Bytes Cast(Bytes input, Dtype from, ops::Cast cast) {
  const Plan plan = *Plan::Create({from, {std::ssize(input) / ItemSize(from)}}, {cast});
  input.insert(input.begin(), kDirt);
  Bytes output(plan.output_bytes() + 1, kDirt);
  EXPECT_THAT(plan.Execute(absl::MakeSpan(input).subspan(1), absl::MakeSpan(output).subspan(1)),
              IsOk());
  return {output.begin() + 1, output.end()};
}

template <typename To, typename From>
std::vector<To> CastValues(const std::vector<From>& values, Dtype from, Dtype to) {
  return ValuesOf<To>(Cast(BytesOf(values), from, {to}));
}

std::vector<int> Codes(const Bytes& bytes, Dtype dtype) {
  const auto widen = [](const auto& words) { return std::vector<int>(words.begin(), words.end()); };
  return ItemSize(dtype) == 1 ? widen(ValuesOf<uint8_t>(bytes)) : widen(ValuesOf<uint16_t>(bytes));
}

// Tries each value, each midpoint between two, and the nearest Float on both sides of it.
template <typename Float>
void CheckRounding(const SmallFloat& type, Dtype from, bool saturate) {
  std::vector<Float> values;
  std::vector<int> expected;
  const auto add = [&](Float value, int code) {
    code = std::min(code, type.first_non_finite() - (saturate ? 1 : 0));
    values.insert(values.end(), {value, -value});
    expected.insert(expected.end(), {code, code | type.sign_bit()});
  };
  for (int code = 0; code < type.first_non_finite(); ++code) {
    const auto middle = static_cast<Float>((type.Magnitude(code) + type.Magnitude(code + 1)) / 2);
    add(static_cast<Float>(type.Magnitude(code)), code);
    add(std::nextafter(middle, Float{0}), code);
    add(middle, code + (code % 2));
    add(std::nextafter(middle, Float{kInfinity}), code + 1);
  }
  add(std::numeric_limits<Float>::denorm_min(), 0);
  add(std::numeric_limits<Float>::max(), type.first_non_finite());
  add(kInfinity, type.first_non_finite());
  const auto actual = Codes(Cast(BytesOf(values), from, {type.dtype, saturate}), type.dtype);
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(actual[i], expected[i]) << values[i] << " to " << DtypeName(type.dtype);
  }
}

using CastTest = OnEveryTarget;
RUN_ON_EVERY_TARGET(CastTest);

TEST_P(CastTest, EverySmallFloatWidensExactly) {
  for (const SmallFloat& type : kSmallFloats) {
    std::vector<uint16_t> codes(2 * static_cast<size_t>(type.sign_bit()));
    std::iota(codes.begin(), codes.end(), 0);
    const Bytes input = ItemSize(type.dtype) == 2
                            ? BytesOf(codes)
                            : BytesOf(std::vector<uint8_t>(codes.begin(), codes.end()));
    const auto floats = ValuesOf<float>(Cast(input, type.dtype, {Dtype::kFloat32}));
    for (const int code : codes) {
      ASSERT_EQ(std::signbit(floats[code]), code >= type.sign_bit());
      ASSERT_EQ(std::isnan(floats[code]), type.IsNan(code));
      if (type.IsNan(code)) continue;
      const bool finite = code % type.sign_bit() < type.first_non_finite();
      ASSERT_EQ(std::abs(floats[code]), finite ? type.Magnitude(code) : kInfinity) << code;
    }
  }
}

TEST_P(CastTest, NarrowingRoundsToNearestEven) {
  for (const SmallFloat& type : kSmallFloats) {
    CheckRounding<float>(type, Dtype::kFloat32, false);
    if (ItemSize(type.dtype) == 1) CheckRounding<float>(type, Dtype::kFloat32, true);
  }
}

TEST_P(CastTest, Float64ToFloat16RoundsOnce) {
  CheckRounding<double>(kSmallFloats[0], Dtype::kFloat64, false);
}

TEST_P(CastTest, EveryKindOfNanStaysOneWithTheSameBits) {
  const Bytes nans =
      BytesOf<uint32_t>({0x7F800001, 0x7FC00000, 0x7FFFFFFF, 0x7F80FFFF, 0x7FA00000});
  for (const auto& [dtype, code] : {std::pair{Dtype::kFloat16, 0x7E00},
                                    {Dtype::kBfloat16, 0x7FC0},
                                    {Dtype::kFloat8E4m3fn, 0x7F},
                                    {Dtype::kFloat8E5m2, 0x7E}}) {
    EXPECT_THAT(Codes(Cast(nans, Dtype::kFloat32, {dtype, ItemSize(dtype) == 1}), dtype),
                testing::Each(code));
  }
}

TEST_P(CastTest, FloatToIntegerTruncatesSaturatesAndTakesNanToZero) {
  const std::vector<float> values = {-kInfinity, -1e30F, -1.9F,  -0.0F, 0.99F,     254.9F,
                                     256,        0x1p31, 0x1p63, 1e30F, kInfinity, std::nanf("")};
  EXPECT_THAT(CastValues<uint8_t>(values, Dtype::kFloat32, Dtype::kUint8),
              testing::ElementsAre(0, 0, 0, 0, 0, 254, 255, 255, 255, 255, 255, 0));
  EXPECT_THAT(CastValues<int32_t>(values, Dtype::kFloat32, Dtype::kInt32),
              testing::ElementsAre(INT32_MIN, INT32_MIN, -1, 0, 0, 254, 256, INT32_MAX, INT32_MAX,
                                   INT32_MAX, INT32_MAX, 0));
  EXPECT_THAT(CastValues<uint64_t>(values, Dtype::kFloat32, Dtype::kUint64),
              testing::ElementsAre(0, 0, 0, 0, 0, 254, 256, uint64_t{1} << 31, uint64_t{1} << 63,
                                   UINT64_MAX, UINT64_MAX, 0));
}

TEST_P(CastTest, AnyByteOfABoolCountsAsOne) {
  EXPECT_THAT((CastValues<float, uint8_t>({0, 1, 2, 255}, Dtype::kBool, Dtype::kFloat32)),
              testing::ElementsAre(0, 1, 1, 1));
}

}  // namespace
}  // namespace restride
