#include "kernels/resampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "tests/support/testing.h"

namespace restride::internal {
namespace {

struct Resize {
  int64_t outer;
  int64_t old_extent;
  int64_t new_extent;
  int64_t inner;
  Interpolation interpolation = Interpolation::kLinear;
  bool antialias = true;
};

double Filter(const Resize& resize, double distance) {
  const double x = std::abs(distance);
  if (resize.interpolation == Interpolation::kLinear) return x < 1 ? 1 - x : 0;
  if (resize.interpolation == Interpolation::kLanczos) {
    const double t = std::numbers::pi * x;
    return x == 0 ? 1 : (x < 3 ? 3 * std::sin(t) * std::sin(t / 3) / (t * t) : 0);
  }
  const double a = resize.antialias ? -0.5 : -0.75;
  if (x < 1) return ((a + 2) * x * x * x) - ((a + 3) * x * x) + 1;
  return x < 2 ? (a * x * x * x) - (5 * a * x * x) + (8 * a * x) - (4 * a) : 0;
}

template <typename T>
std::vector<double> PlainResize(const Resize& resize, const std::vector<T>& input) {
  const auto [outer, old_extent, new_extent, inner, interpolation, antialias] = resize;
  const double scale = static_cast<double>(old_extent) / new_extent;
  const double stretch = antialias ? std::max(scale, 1.0) : 1;
  std::vector<double> output;
  for (int64_t at = 0; at < outer * new_extent * inner; ++at) {
    const int64_t row = at / inner / new_extent;
    const double center = ((static_cast<double>(at / inner % new_extent) + 0.5) * scale) - 0.5;
    double sum = 0;
    double total = 0;
    for (int64_t k = center - (3 * stretch) - 1; k < center + (3 * stretch); ++k) {
      const int64_t inside = std::clamp<int64_t>(k, 0, old_extent - 1);
      const bool cut = antialias || interpolation == Interpolation::kLanczos;
      const double weight = cut && k != inside ? 0 : Filter(resize, (k - center) / stretch);
      sum += weight * input[(((row * old_extent) + inside) * inner) + (at % inner)];
      total += weight;
    }
    output.push_back(std::clamp<double>(sum / total, std::numeric_limits<T>::lowest(),
                                        std::numeric_limits<T>::max()));
  }
  return output;
}

// Copies a box of [rows, extent, inner] into a buffer of just its size.
template <typename T>
std::vector<T> BoxOf(const std::vector<T>& whole, int64_t extent, int64_t inner, Positions rows,
                     Positions positions, Positions columns) {
  std::vector<T> box(rows.count * positions.count * columns.count);
  auto to = box.begin();
  for (int64_t r = rows.first; r < rows.end(); ++r) {
    for (int64_t p = positions.first; p < positions.end(); ++p) {
      to = std::copy_n(&whole[(((r * extent) + p) * inner) + columns.first], columns.count, to);
    }
  }
  return box;
}

// Gives the resampler nothing but what it says it needs.
template <typename T>
std::vector<T> ResizeTile(Dtype dtype, const Resize& resize, const std::vector<T>& input,
                          Positions rows, Positions outputs, Positions columns) {
  const Resampler resampler = *Resampler::Create(dtype, resize.old_extent, resize.new_extent,
                                                 resize.interpolation, resize.antialias);
  const Positions needs = resampler.Needs(outputs);
  const Bytes src = BytesOf(BoxOf(input, resize.old_extent, resize.inner, rows, needs, columns));
  const int64_t line = columns.count * sizeof(T);
  Bytes dst(rows.count * outputs.count * line, kDirt);
  resampler.Window(outputs).Run(dst.data(), {outputs.count * line, line}, src.data(),
                                {needs.count * line, line}, needs.first, rows.count, columns.count);
  return ValuesOf<T>(dst);
}

template <typename T>
std::vector<T> ResizeWhole(Dtype dtype, const Resize& resize, const std::vector<T>& input) {
  return ResizeTile(dtype, resize, input, {0, resize.outer}, {0, resize.new_extent},
                    {0, resize.inner});
}

class ResamplerTest : public OnEveryTarget {
 protected:
  Resize AnyResize() {
    const auto extent = [&] { return random_.Between(1, random_.Pick({1, 8, 70, 70})); };
    Resize resize = {
        random_.Pick({1, 2, 7, 35}),
        extent(),
        extent(),
        random_.Pick({1, 2, 3, 3, 4, 4, 17, 45}),
        random_.Pick({Interpolation::kLinear, Interpolation::kCubic, Interpolation::kLanczos}),
        !random_.OneIn(3)};
    if (resize.inner > 4) resize.outer = std::min<int64_t>(resize.outer, 2);
    if (resize.inner <= 4 && random_.OneIn(10)) resize.old_extent = random_.Between(300, 1500);
    return resize;
  }

  Positions AnyPartOf(int64_t extent) {
    const int64_t first = random_.Between(0, extent - 1);
    return {first, random_.Between(1, extent - first)};
  }

  template <typename T>
  void CheckRandomResizes(Dtype dtype, int count, double tolerance) {
    for (int i = 0; i < count; ++i) {
      SCOPED_TRACE(i);
      const Resize resize = AnyResize();
      auto input =
          ValuesOf<T>(random_.Data(resize.outer * resize.old_extent * resize.inner * sizeof(T)));
      if constexpr (std::is_floating_point_v<T>) {
        for (T& value : input) value = random_.Between(-1000, 1000) / T{1000};
      }
      const std::vector<T> whole = ResizeWhole(dtype, resize, input);
      const std::vector<double> plain = PlainResize(resize, input);
      for (size_t at = 0; at < plain.size(); ++at) ASSERT_NEAR(whole[at], plain[at], tolerance);

      const Positions rows = AnyPartOf(resize.outer);
      const Positions outputs = AnyPartOf(resize.new_extent);
      const Positions columns =
          random_.OneIn(2) ? AnyPartOf(resize.inner) : Positions{0, resize.inner};
      ASSERT_EQ(BytesOf(ResizeTile(dtype, resize, input, rows, outputs, columns)),
                BytesOf(BoxOf(whole, resize.new_extent, resize.inner, rows, outputs, columns)));

      hwy::SetSupportedTargetsForTest(0);
      ASSERT_EQ(BytesOf(ResizeWhole(dtype, resize, input)), BytesOf(whole));
      SetUp();
    }
  }

  Random random_{12};
};
RUN_ON_EVERY_TARGET(ResamplerTest);

TEST_P(ResamplerTest, AgreesWithThePlainWayInEveryTileAndOnTheBestTarget) {
  CheckRandomResizes<uint8_t>(Dtype::kUint8, 400, 0.52);
  CheckRandomResizes<uint16_t>(Dtype::kUint16, 60, 0.500001);
  CheckRandomResizes<int16_t>(Dtype::kInt16, 60, 0.500001);
  CheckRandomResizes<float>(Dtype::kFloat32, 100, 1e-6);
  CheckRandomResizes<double>(Dtype::kFloat64, 60, 1e-12);
}

TEST_P(ResamplerTest, RoundsHalvesUpLikePillowOrToEvenLikePyTorch) {
  const std::vector<uint8_t> bytes = {0, 2, 8};
  EXPECT_THAT(ResizeWhole(Dtype::kUint8, {1, 3, 6, 1}, bytes),
              testing::ElementsAre(0, 1, 2, 4, 7, 8));
  EXPECT_THAT(ResizeWhole(Dtype::kUint8, {1, 3, 6, 1, Interpolation::kLinear, false}, bytes),
              testing::ElementsAre(0, 0, 2, 4, 6, 8));
}

TEST_P(ResamplerTest, KeepsAnInfinityToItsNeighbours) {
  const float inf = std::numeric_limits<float>::infinity();
  const std::vector<float> input = {1, inf, 3};
  EXPECT_EQ(ResizeWhole(Dtype::kFloat32, {1, 3, 3, 1, Interpolation::kCubic}, input), input);
  EXPECT_EQ(ResizeWhole(Dtype::kFloat32, {1, 3, 3, 1, Interpolation::kLanczos}, input), input);
  EXPECT_THAT(ResizeWhole(Dtype::kFloat32, {1, 300, 1, 1}, std::vector<float>(300, inf)),
              testing::ElementsAre(inf));
}

TEST_P(ResamplerTest, TakesStridesOfAnySignAndNoAlignment) {
  const Resize resize = {20, 9, 5, 2};
  const Bytes data = random_.Data(1 + (20 * 9 * 4));
  const auto input = ValuesOf<int16_t>(Bytes(data.begin() + 1, data.end()));
  Bytes backwards(20 * 5 * 4);
  Resampler::Create(Dtype::kInt16, 9, 5, Interpolation::kLinear, true)
      ->Window({0, 5})
      .Run(&backwards.back() - 3, {-20, -4}, &data[1], {36, 4}, 0, 20, 2);
  auto pairs = ValuesOf<uint32_t>(backwards);
  std::ranges::reverse(pairs);
  EXPECT_EQ(BytesOf(pairs), BytesOf(ResizeWhole(Dtype::kInt16, resize, input)));
}

// With a scale of 2.25, every position is exact.
TEST_P(ResamplerTest, APartOfTheAxisGivesThatPartOfTheResult) {
  using enum Interpolation;
  const auto input = ValuesOf<uint8_t>(random_.Data(90));
  for (int i = 0; i < 100; ++i) {
    const Resize resize = {
        1, 90, 40, 1, random_.Pick({kLinear, kCubic, kLanczos}), random_.OneIn(2)};
    const Positions outputs = AnyPartOf(40);
    const Resampler part =
        Resampler::Create(Dtype::kUint8, 90, outputs.count, resize.interpolation, resize.antialias)
            ->OfPart(2.25 * outputs.first, 2.25 * outputs.end());
    const Bytes given = BytesOf(BoxOf(input, 90, 1, {0, 1}, part.given(), {0, 1}));
    Bytes result(outputs.count, kDirt);
    part.Window({0, outputs.count}).Run(result.data(), {0, 1}, given.data(), {0, 1}, 0, 1, 1);
    ASSERT_EQ(result, BytesOf(ResizeTile(Dtype::kUint8, resize, input, {0, 1}, outputs, {0, 1})));
  }
}

TEST(ResamplerLimitsTest, ShrinksByTheLargestFactorWithoutLosingPrecision) {
  const Resize resize = {1, kMaxShrinkFactor, 1, 1};
  EXPECT_EQ(ResizeWhole(Dtype::kUint8, resize, std::vector<uint8_t>(kMaxShrinkFactor, 201))[0],
            201);
  EXPECT_EQ(ResizeWhole(Dtype::kFloat32, resize, std::vector(kMaxShrinkFactor, 0.1F))[0], 0.1F);
}

TEST(ResamplerLimitsTest, AWindowOfALongAxisIsSmall) {
  const Resampler resampler =
      *Resampler::Create(Dtype::kFloat32, kMaxResampledExtent, kMaxResampledExtent / 2, {}, true);
  const Positions needs = resampler.Window({(kMaxResampledExtent / 2) - 10, 10}).needs();
  EXPECT_EQ(needs.first, kMaxResampledExtent - 21);
  EXPECT_EQ(needs.end(), kMaxResampledExtent);
  EXPECT_LT(resampler.WindowBytes(10), 1000);
}

TEST(ResamplerLimitsTest, RefusesWhatItCannotDo) {
  EXPECT_THAT(Resampler::Create(Dtype::kInt32, 2, 3, {}, true), IsInvalid("not int32"));
  EXPECT_THAT(Resampler::Create(Dtype::kUint8, 0, 3, {}, true), IsInvalid("at least 1"));
  EXPECT_THAT(Resampler::Create(Dtype::kUint8, 100'000'000, 1, {}, true),
              Fails("LIMIT_EXCEEDED", "two steps"));
  EXPECT_THAT(Resampler::Create(Dtype::kUint8, 100'000'000, 1, {}, false), IsOk());
  EXPECT_THAT(Resampler::Create(Dtype::kUint8, 1, kMaxResampledExtent + 1, {}, true),
              Fails("LIMIT_EXCEEDED", "the limit is"));
}

TEST(NearestPositionTest, TakesThePositionUnderTheCentre) {
  EXPECT_EQ(NearestPosition(0, 4, 2), 1);
  EXPECT_EQ(NearestPosition(2, 2, 5), 1);
  constexpr int64_t kHuge = int64_t{1} << 60;
  EXPECT_EQ(NearestPosition(kHuge - 2, kHuge, kHuge - 1), kHuge - 1);
}

}  // namespace
}  // namespace restride::internal
