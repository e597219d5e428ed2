#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/noise.h"
#include "restride/plan.h"
#include "tests/support/testing.h"

namespace restride::internal {
namespace {

template <typename T = float>
std::vector<T> NoiseAt(uint64_t seed, int64_t first, int64_t count) {
  Bytes bytes(1 + (count * sizeof(T)), kDirt);
  GaussianNoise(sizeof(T) == 4 ? Dtype::kFloat32 : Dtype::kFloat64, seed, first, count,
                bytes.data() + 1);
  return ValuesOf<T>(Bytes(bytes.begin() + 1, bytes.end()));
}

std::array<uint32_t, 2> PlainThreefry(uint64_t key, uint64_t counter) {
  constexpr int kTurns[] = {13, 15, 26, 6, 17, 29, 16, 24};
  uint32_t keys[3] = {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)};
  keys[2] = keys[0] ^ keys[1] ^ 0x1BD11BDA;
  uint32_t a = counter + keys[0];
  uint32_t b = (counter >> 32) + keys[1];
  for (int round = 1; round <= 20; ++round) {
    a += b;
    b = std::rotl(b, kTurns[(round - 1) % 8]) ^ a;
    if (round % 4 != 0) continue;
    a += keys[round / 4 % 3];
    b += keys[((round / 4) + 1) % 3] + (round / 4);
  }
  return {a, b};
}

double PlainNoise(uint64_t seed, int64_t position) {
  const auto [a, b] = PlainThreefry(seed, position / 2);
  const double radius = std::sqrt(-2 * std::log(static_cast<float>((a >> 1) | 1) * 0x1p-31));
  const double angle = ((static_cast<int32_t>(b) >> 7) | 1) * std::numbers::pi * 0x1p-26;
  const bool sine = (position % 2 == 1) != ((b & 2) != 0);
  return (b % 2 == 1 ? -radius : radius) * (sine ? std::sin(angle) : std::cos(angle));
}

// The greatest gap between the values' distribution and the normal one, times the root of their
// number. Normal values exceed 1.95 once in a thousand times.
double KolmogorovDistance(std::vector<float> values) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double gap = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double below = std::erfc(-values[i] / std::numbers::sqrt2) / 2;
    gap = std::max(gap, std::abs(below - ((static_cast<double>(i) + 0.5) / count)));
  }
  return gap * std::sqrt(count);
}

// Pearson's statistic over 8 by 8 equally likely cells. Independent normal values give 63 on
// average, and over 114 once in ten thousand times.
double Dependence(const std::vector<float>& first, const std::vector<float>& second) {
  const auto eighth = [](float x) {
    return std::min(static_cast<int>(4 * std::erfc(-x / std::numbers::sqrt2)), 7);
  };
  std::array<int64_t, 64> cells{};
  for (size_t i = 0; i < first.size(); ++i) ++cells[(8 * eighth(first[i])) + eighth(second[i])];
  const double expected = static_cast<double>(first.size()) / 64;
  double sum = 0;
  for (const int64_t cell : cells) sum += std::pow(static_cast<double>(cell) - expected, 2);
  return sum / expected;
}

TEST(NoiseTest, ThePlainThreefryGivesThePublishedAnswers) {
  EXPECT_THAT(PlainThreefry(0, 0), testing::ElementsAre(0x6B200159, 0x99BA4EFE));
  EXPECT_THAT(PlainThreefry(UINT64_MAX, UINT64_MAX), testing::ElementsAre(0x1CB996FC, 0xBB002BE7));
  EXPECT_THAT(PlainThreefry(0x0370734413198A2E, 0x85A308D3243F6A88),
              testing::ElementsAre(0xC4923A9C, 0x483DF7A0));
}

TEST(NoiseTest, IsNormalAlongPositionsAndAlongSeeds) {
  constexpr int64_t kCount = 1 << 20;
  const std::vector<float> values = NoiseAt(0, 0, kCount);
  for (const double bound : {1, 2, 3, 4}) {
    const double expected = kCount * std::erfc(bound / std::numbers::sqrt2);
    EXPECT_NEAR(std::ranges::count_if(values, [&](float x) { return std::abs(x) > bound; }),
                expected, 4 * std::sqrt(expected));
  }
  EXPECT_LT(KolmogorovDistance({values.begin(), values.begin() + (kCount / 8)}), 1.95);
  std::vector<float> firsts(20'000);
  for (uint64_t seed = 0; seed < firsts.size(); ++seed) firsts[seed] = NoiseAt(seed, 0, 1)[0];
  EXPECT_LT(KolmogorovDistance(firsts), 1.95);
}

TEST(NoiseTest, NeighboursAndSeedsAreIndependent) {
  constexpr int64_t kCount = 1 << 16;
  const std::vector<float> values = NoiseAt(7, 0, kCount);
  for (const int64_t lag : std::initializer_list<int64_t>{1, 2, 3, 32, 224, 1L << 32, 1L << 33}) {
    EXPECT_LT(Dependence(values, NoiseAt(7, lag, kCount)), 114) << lag;
  }
  for (const int bit : {0, 1, 3, 31, 32, 63}) {
    EXPECT_LT(Dependence(values, NoiseAt(7 ^ (uint64_t{1} << bit), 0, kCount)), 114) << bit;
  }
  EXPECT_LT(Dependence(NoiseAt(7, 2, kCount), NoiseAt(8, 0, kCount)), 114);
  EXPECT_GT(Dependence(values, values), 114);
}

class EraseTest : public OnEveryTarget {
 protected:
  Random random_{22};
};
RUN_ON_EVERY_TARGET(EraseTest);

// These bits are part of the contract.
TEST_P(EraseTest, TheNoiseNeverChanges) {
  EXPECT_THAT(NoiseAt(0, 0, 4),
              testing::ElementsAre(-0.7750306F, 1.0684986F, -0.5744369F, 1.4079807F));
  EXPECT_THAT(NoiseAt(UINT64_MAX, (int64_t{1} << 33) - 1, 2),
              testing::ElementsAre(-2.477644F, -0.985124F));
  uint64_t digest = 0;
  for (const float value : NoiseAt(0x0123456789ABCDEF, 0, 100'000)) {
    digest = (digest * 1'000'003) + std::bit_cast<uint32_t>(value);
  }
  EXPECT_EQ(digest, 10295551000834719889U);
}

TEST_P(EraseTest, TheNoiseIsBoxAndMullersInAnyRangeAndDtype) {
  for (int i = 0; i < 200; ++i) {
    const uint64_t seed = ValuesOf<uint64_t>(random_.Data(8))[0];
    const int64_t first = random_.Pick<int64_t>({50, 1L << 33, 1L << 58}) - random_.Between(0, 50);
    const std::vector<float> whole = NoiseAt(seed, first, 150);
    for (int64_t k = 0; k < 150; ++k) ASSERT_NEAR(whole[k], PlainNoise(seed, first + k), 2e-6);
    const int64_t skip = random_.Between(0, 150);
    const int64_t count = random_.Between(0, 150 - skip);
    const auto part = absl::MakeSpan(whole).subspan(skip, count);
    ASSERT_THAT(NoiseAt(seed, first + skip, count), testing::ElementsAreArray(part));
    ASSERT_THAT(NoiseAt<double>(seed, first + skip, count), testing::ElementsAreArray(part));
  }
}

TEST_P(EraseTest, CoversTheBoxAndNothingElse) {
  for (int i = 0; i < 200; ++i) {
    const Shape shape = {random_.Between(1, 20), random_.Between(1, 50), random_.Between(1, 4)};
    const int64_t count = shape[0] * shape[1] * shape[2];
    ops::Erase erase;
    erase.axes = random_.Permutation(3);
    const int64_t channel_axis = erase.axes.back();
    erase.axes.pop_back();
    for (const int64_t axis : erase.axes) {
      erase.begin.push_back(random_.Between(0, shape[axis] - 1));
      erase.size.push_back(random_.Between(0, shape[axis] - erase.begin.back()));
    }
    if (random_.OneIn(2)) erase.noise_seed = i;
    for (int64_t c = 0; !erase.noise_seed && c < shape[channel_axis]; ++c) {
      erase.fill.emplace_back(100 + c);
    }

    const std::vector<float> input = NoiseAt(1000, 0, count);
    std::vector<float> expected = NoiseAt(i, 0, count);
    for (int64_t at = 0; at < count; ++at) {
      const int64_t index[] = {at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]};
      if (!erase.noise_seed) expected[at] = static_cast<float>(100 + index[channel_axis]);
      for (const int k : {0, 1}) {
        const int64_t within = index[erase.axes[k]] - erase.begin[k];
        if (within < 0 || within >= erase.size[k]) expected[at] = input[at];
      }
    }
    const Plan plan = Plan::Create({Dtype::kFloat32, shape}, {erase}).value();
    Bytes output(count * sizeof(float), kDirt);
    ASSERT_THAT(plan.Execute(BytesOf(input), absl::MakeSpan(output)), IsOk());
    ASSERT_EQ(output, BytesOf(expected)) << i;
  }
}

}  // namespace
}  // namespace restride::internal
