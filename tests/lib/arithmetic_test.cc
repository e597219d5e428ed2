#include "kernels/arithmetic.h"

#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/str_format.h"
#include "restride/batch.h"
#include "tests/support/testing.h"

namespace restride {
namespace {

using ops::BinaryFunction;
using ops::UnaryFunction;

template <typename T>
constexpr Dtype kDtypeOf = std::is_same_v<T, float> ? Dtype::kFloat32 : Dtype::kFloat64;

template <typename T>
std::vector<T> OddNumbers() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> numbers = {0,
                            1,
                            2,
                            3,
                            0.5,
                            2.5,
                            1 + Limits::epsilon(),
                            1 - (Limits::epsilon() / 2),
                            (2 / Limits::epsilon()) - 1,
                            2 / Limits::epsilon(),
                            Limits::min(),
                            Limits::denorm_min(),
                            Limits::max(),
                            Limits::infinity(),
                            Limits::quiet_NaN()};
  for (size_t i = 0, count = numbers.size(); i < count; ++i) numbers.push_back(-numbers[i]);
  return numbers;
}

double Uniform(Random& random, double low, double high) {
  return low + ((high - low) * static_cast<double>(random.Between(0, int64_t{1} << 53)) * 0x1p-53);
}

template <typename T>
std::vector<T> Applied(UnaryFunction function, const std::vector<T>& values) {
  Bytes out(values.size() * sizeof(T), kDirt);
  internal::UnaryKernel(function, kDtypeOf<T>)(out.data(), BytesOf(values).data(),
                                               std::ssize(values));
  return ValuesOf<T>(out);
}

template <typename T>
std::vector<T> Applied(BinaryFunction function, const std::vector<T>& left,
                       const std::vector<T>& right) {
  Bytes out(left.size() * sizeof(T), kDirt);
  internal::BinaryKernel(function, kDtypeOf<T>, false)(
      out.data(), BytesOf(left).data(), BytesOf(right).data(), nullptr, std::ssize(left));
  return ValuesOf<T>(out);
}

// Under one unit in the last place, so a result that the dtype can hold is exact.
template <typename T>
testing::AssertionResult IsFaithful(T actual, long double exact) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const bool fine = std::isnan(exact) ? std::isnan(actual)
                                      : std::signbit(actual) == std::signbit(exact) &&
                                            (actual == static_cast<T>(exact) ||
                                             (std::nextafter(actual, -kInfinity) < exact &&
                                              exact < std::nextafter(actual, kInfinity)));
  if (fine) return testing::AssertionSuccess();
  return testing::AssertionFailure() << absl::StrFormat("%a is not %a", actual, exact);
}

template <typename T>
void CheckExpAndLog() {
  Random random(1);
  const double largest = std::log(std::numeric_limits<T>::max());
  std::vector<T> values = OddNumbers<T>();
  for (int i = 0; i < 5000; ++i) {
    values.push_back(static_cast<T>(Uniform(random, -1.2, 1.01) * largest));
    values.push_back(static_cast<T>(std::exp(values.back())));
    values.push_back(static_cast<T>(Uniform(random, 0.5, 2)));
  }
  const std::vector<T> exps = Applied(UnaryFunction::kExp, values);
  const std::vector<T> logs = Applied(UnaryFunction::kLog, values);
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_TRUE(IsFaithful(exps[i], std::exp(static_cast<long double>(values[i])))) << values[i];
    ASSERT_TRUE(IsFaithful(logs[i], std::log(static_cast<long double>(values[i])))) << values[i];
  }
}

template <typename T>
void CheckPowers() {
  Random random(2);
  const double largest = std::log(std::numeric_limits<T>::max());
  std::vector<T> bases;
  std::vector<T> exponents;
  const auto add = [&](double base, double exponent) {
    bases.push_back(static_cast<T>(base));
    exponents.push_back(static_cast<T>(exponent));
  };
  for (const T base : OddNumbers<T>()) {
    for (const T exponent : OddNumbers<T>()) add(base, exponent);
  }
  for (int i = 0; i < 5000; ++i) {
    add(static_cast<double>(random.Between(-12, 12)), static_cast<double>(random.Between(-12, 12)));
    // An error in the logarithm counts most where the result is nearly out of range.
    const double base =
        random.OneIn(2) ? Uniform(random, 0.6, 1.5) : std::exp(Uniform(random, -1, 1) * largest);
    add(base, Uniform(random, -1.1, 1.01) * largest / std::log(base));
  }
  const std::vector<T> powers = Applied(BinaryFunction::kPower, bases, exponents);
  for (size_t i = 0; i < bases.size(); ++i) {
    ASSERT_TRUE(IsFaithful(powers[i], std::pow(static_cast<long double>(bases[i]),
                                               static_cast<long double>(exponents[i]))))
        << bases[i] << " to the " << exponents[i];
  }
}

class ArithmeticTest : public OnEveryTarget {};
RUN_ON_EVERY_TARGET(ArithmeticTest);

TEST_P(ArithmeticTest, ExpAndLogAreWithinAUnitInTheLastPlace) {
  CheckExpAndLog<float>();
  CheckExpAndLog<double>();
}

TEST_P(ArithmeticTest, PowersAreWithinAUnitInTheLastPlace) {
  CheckPowers<float>();
  CheckPowers<double>();
}

TEST_P(ArithmeticTest, BitsAreThoseOfOneElementAtATimeOnThePlainestTarget) {
  constexpr int64_t kCount = 1031;
  Random random(3);
  for (const Dtype dtype : {Dtype::kInt8, Dtype::kUint16, Dtype::kInt32, Dtype::kInt64,
                            Dtype::kFloat32, Dtype::kFloat64}) {
    const int64_t width = ItemSize(dtype);
    Bytes left = random.Data(kCount * width);
    Bytes right = random.Data(kCount * width);
    // NaNs meet NaNs of other bits.
    for (int64_t i = 1; i < kCount; i += 3) {
      for (int64_t at = (i * width) - std::min<int64_t>(width, 2); at < i * width; ++at)
        left[at] = right[at] = std::byte{0xFF};
    }
    for (int number = 1; number <= static_cast<int>(BinaryFunction::kMaximum); ++number) {
      const auto function = static_cast<BinaryFunction>(number);
      const internal::CombineKernel kernel = internal::BinaryKernel(function, dtype, false);
      if (kernel == nullptr) continue;
      hwy::SetSupportedTargetsForTest(HWY_STATIC_TARGET);
      const internal::CombineKernel plain = internal::BinaryKernel(function, dtype, true);
      hwy::SetSupportedTargetsForTest(GetParam());
      Bytes actual(left.size(), kDirt);
      Bytes expected(left.size());
      kernel(actual.data(), left.data(), right.data(), nullptr, kCount);
      for (size_t at = 0; at < left.size(); at += width)
        plain(&expected[at], &right[at], &left[at], nullptr, 1);
      ASSERT_EQ(actual, expected) << DtypeName(dtype) << ", function " << number;
    }
  }
}

TEST_P(ArithmeticTest, AnyRangeOfABroadcastResultIsRight) {
  constexpr int64_t kRows = 301;
  constexpr int64_t kColumns = 523;
  Random random(4);
  const Bytes all = random.Data(kRows * kColumns * 2);
  const Bytes row = random.Data(kColumns);
  std::vector<float> column(kRows);
  for (float& value : column) value = static_cast<float>(Uniform(random, -1, 1));
  const Bytes column_bytes = BytesOf(column);
  std::vector<float> results;
  for (const int16_t value : ValuesOf<int16_t>(all)) {
    const auto difference =
        static_cast<int16_t>(static_cast<int>(row[results.size() % kColumns]) - value);
    results.push_back(std::abs(static_cast<float>(difference) * column[results.size() / kColumns]) +
                      0.5F);
  }
  const Bytes expected = BytesOf(results);

  const auto plan = BatchPlan::Create(
      {{Dtype::kInt16, {kRows, kColumns}},
       {Dtype::kUint8, {kColumns}},
       {Dtype::kFloat32, {kRows, 1}}},
      {{from::Source{1}},
       {from::Source{2}},
       {from::Source{0},
        {ops::Binary{BinaryFunction::kSubtract, ops::PartOperand{0}, true},
         ops::Binary{BinaryFunction::kMultiply, ops::PartOperand{1}},
         ops::Unary{UnaryFunction::kAbs}, ops::Binary{BinaryFunction::kAdd, ops::Scalar(0.5)}}}});
  ASSERT_THAT(plan, IsOk());
  for (int trial = 0; trial < 8; ++trial) {
    const int64_t begin = trial == 0 ? 0 : random.Between(0, std::ssize(expected) - 1);
    const int64_t end =
        trial == 0 ? std::ssize(expected) : random.Between(begin + 1, std::ssize(expected));
    Bytes actual(end - begin, kDirt);
    ASSERT_THAT(
        plan->Execute({all, row, column_bytes}, absl::MakeSpan(actual), {.output_offset = begin}),
        IsOk());
    ASSERT_TRUE(std::equal(actual.begin(), actual.end(), expected.begin() + begin)) << begin;
  }
}

}  // namespace
}  // namespace restride
