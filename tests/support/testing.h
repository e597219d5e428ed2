#ifndef RESTRIDE_TESTS_SUPPORT_TESTING_H_
#define RESTRIDE_TESTS_SUPPORT_TESTING_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "hwy/targets.h"
#include "restride/status.h"

namespace restride {

using Bytes = std::vector<std::byte>;

// What output buffers hold beforehand, so that a byte left unwritten shows.
inline constexpr std::byte kDirt{0xA5};

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P2(Fails, reason, words, "") {
  *result_listener << StatusOf(arg);
  return ErrorReason(StatusOf(arg)) == reason &&
         std::string(StatusOf(arg).message()).find(words) != std::string::npos;
}

inline auto IsInvalid(const char* words) { return Fails("INVALID_REQUEST", words); }

template <typename T>
Bytes BytesOf(const std::vector<T>& values) {
  const auto* const first = reinterpret_cast<const std::byte*>(values.data());
  return {first, first + (values.size() * sizeof(T))};
}

template <typename T>
std::vector<T> ValuesOf(const Bytes& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends can come up.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool OneIn(int n) { return Between(1, n) == 1; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  std::vector<int64_t> Permutation(int64_t size) {
    std::vector<int64_t> order;
    for (int64_t i = 0; i < size; ++i) order.insert(order.begin() + Between(0, i), i);
    return order;
  }

  Bytes Data(int64_t size) {
    std::vector<uint64_t> words((size / 8) + 1);
    for (uint64_t& word : words) word = engine_();
    const Bytes bytes = BytesOf(words);
    return {bytes.begin(), bytes.begin() + size};  // with no spare capacity, for ASan's sake
  }

 private:
  std::mt19937_64 engine_;
};

// Runs a test once for each instruction set that this CPU has.
class OnEveryTarget : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

#define RUN_ON_EVERY_TARGET(suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           [](const auto& target) { return hwy::TargetName(target.param); })

}  // namespace restride

#endif  // RESTRIDE_TESTS_SUPPORT_TESTING_H_
