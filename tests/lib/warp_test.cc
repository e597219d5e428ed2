// Warp, blur and noise, against their definitions in doubles.
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "restride/plan.h"
#include "tests/support/testing.h"

namespace restride {
namespace {

using Method = ops::ResizeMethod;

struct Field {
  Field(Random& random, Dtype dtype, const Shape& shape)
      : spec{dtype, shape}, bytes(random.Data(*ByteCount(spec))) {
    if (dtype == Dtype::kFloat64) {
      std::vector<double> values;
      for (const uint64_t bits : ValuesOf<uint64_t>(bytes)) values.push_back(bits / 0x1p56);
      bytes = BytesOf(values);
    }
    if (dtype != Dtype::kFloat32) return;
    std::vector<float> values;
    for (const uint32_t bits : ValuesOf<uint32_t>(bytes)) values.push_back(bits / 0x1p24F);
    bytes = BytesOf(values);
  }
  Field(TensorSpec of, Bytes data) : spec(std::move(of)), bytes(std::move(data)) {}

  int64_t size() const { return std::ssize(bytes) / ItemSize(spec.dtype); }

  template <typename T>
  double As(int64_t at) const {
    T value;
    std::memcpy(&value, &bytes[at * sizeof(T)], sizeof(T));
    return static_cast<double>(value);
  }

  double operator[](int64_t at) const {
    if (spec.dtype == Dtype::kFloat32) return As<float>(at);
    if (spec.dtype == Dtype::kFloat64) return As<double>(at);
    if (spec.dtype == Dtype::kInt16) return As<int16_t>(at);
    if (spec.dtype == Dtype::kUint16) return As<uint16_t>(at);
    return spec.dtype == Dtype::kUint8 ? As<uint8_t>(at) : As<int64_t>(at);
  }

  int64_t StrideOf(int64_t axis) const {
    return std::accumulate(spec.shape.begin() + axis + 1, spec.shape.end(), int64_t{1},
                           std::multiplies<>());
  }

  TensorSpec spec;
  Bytes bytes;
};

Field Transformed(const Field& input, const std::vector<Operation>& operations) {
  const Plan plan = Plan::Create(input.spec, operations).value();
  Bytes bytes(plan.output_bytes(), kDirt);
  EXPECT_THAT(plan.Execute(input.bytes, absl::MakeSpan(bytes)), IsOk());
  return {plan.output(), std::move(bytes)};
}

double WarpWeight(Method method, double distance) {
  const double x = std::abs(distance);
  if (method == Method::kLinear) return std::max(1 - x, 0.0);
  if (x < 1) return (x * x * x) - (2 * x * x) + 1;
  return x < 2 ? -(x * x * x) + (5 * x * x) - (8 * x) + 4 : 0;
}

// The warp names its axes, and its fill is of integers.
double PlainWarp(const Field& input, const ops::Warp& warp, const Shape& shape, int64_t at) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; at /= shape[axis]) index[axis] = at % shape[axis];
  int64_t base = 0;
  int64_t channel = 0;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(warp.axes, axis) > 0) continue;
    base += index[axis] * input.StrideOf(axis);
    channel = warp.fill.size() > 1 ? index[axis] : 0;
  }
  std::vector<std::pair<int64_t, double>> taps = {{base, 1}};
  const size_t count = warp.axes.size();
  for (size_t i = 0; i < count; ++i) {
    const double* const row = &warp.matrix[(count + 1) * i];
    double position = 0;
    for (size_t j = 0; j < count; ++j) position += row[j] * (index[warp.axes[j]] + 0.5);
    position += row[count];
    const int64_t extent = input.spec.shape[warp.axes[i]];
    if (!(position >= 0 && position < extent)) {
      return warp.fill.empty() ? 0 : std::get<int64_t>(warp.fill[channel]);
    }
    const auto nearest = static_cast<int64_t>(position);
    const int reach = warp.method == Method::kNearest ? 0 : 2;
    for (const auto& [offset, weight] : std::exchange(taps, {})) {
      for (int64_t k = nearest - reach; k <= nearest + reach; ++k) {
        taps.emplace_back(
            offset + (std::clamp<int64_t>(k, 0, extent - 1) * input.StrideOf(warp.axes[i])),
            reach == 0 ? 1 : weight * WarpWeight(warp.method, k + 0.5 - position));
      }
    }
  }
  double sum = 0;
  for (const auto& [offset, weight] : taps) sum += weight * input[offset];
  if (input.spec.dtype == Dtype::kInt16) return std::clamp(sum, -32768.0, 32767.0);
  if (input.spec.dtype == Dtype::kUint16) return std::clamp(sum, 0.0, 65535.0);
  return input.spec.dtype == Dtype::kUint8 ? std::clamp(sum, 0.0, 255.0) : sum;
}

// The blur names a sigma and a radius for each of its axes.
double PlainBlur(const Field& input, const ops::Blur& blur, int64_t at, size_t i = 0) {
  if (i == blur.axes.size()) return input[at];
  if (blur.sigma[i] == 0) return PlainBlur(input, blur, at, i + 1);
  const int64_t stride = input.StrideOf(blur.axes[i]);
  const int64_t last = input.spec.shape[blur.axes[i]] - 1;
  const int64_t index = at / stride % (last + 1);
  double sum = 0;
  double total = 0;
  for (int64_t k = -blur.radius[i]; k <= blur.radius[i]; ++k) {
    int64_t from = last == 0 ? 0 : index + k;
    while (from < 0 || from > last) from = from < 0 ? -from : (2 * last) - from;
    const double weight = std::exp(-0.5 * k * k / (blur.sigma[i] * blur.sigma[i]));
    sum += weight * PlainBlur(input, blur, at + ((from - index) * stride), i + 1);
    total += weight;
  }
  return sum / total;
}

class SpatialTest : public OnEveryTarget {
 protected:
  // So many axes, in any order, with some before, between or after them.
  Shape AnyShape(std::vector<int64_t>& axes, int count = 2) {
    Shape shape;
    axes.clear();
    for (int i = 0; i < count; ++i) {
      if (random_.OneIn(5)) shape.push_back(random_.Between(1, 3));
      axes.push_back(std::ssize(shape));
      shape.push_back(AnyExtent(count));
    }
    if (random_.OneIn(12)) shape.push_back(2);
    if (!random_.OneIn(4)) shape.push_back(random_.Pick({1, 2, 3, 3, 3, 4, 7, 19}));
    for (int i = 1; i < count; ++i) {
      if (random_.OneIn(3)) std::swap(axes[random_.Between(0, i - 1)], axes[i]);
    }
    return shape;
  }

  int64_t AnyExtent(size_t axes) {
    return random_.Between(1, random_.Pick({3, 20, axes == 2 ? 50 : 8}));
  }

  // Doubles hold these positions exactly, so the model has the same ties.
  ops::Warp AnyWarp(const Shape& shape, const std::vector<int64_t>& axes, Method method) {
    ops::Warp warp = {.matrix = {}, .axes = axes, .method = method, .truncate = random_.OneIn(2)};
    while (warp.size.size() < axes.size()) warp.size.push_back(AnyExtent(axes.size()));
    if (random_.OneIn(10)) warp.size[random_.Between(0, std::ssize(axes) - 1)] = 300;
    const int fine = method == Method::kNearest && warp.truncate ? 1 << 15 : 1 << 20;
    const int64_t unit = random_.Pick({1, 2, fine, fine});
    for (const int64_t axis : axes) {
      double shift = (shape[axis] / 2.0) + (random_.Between(-unit, unit) / double(unit));
      for (const int64_t extent : warp.size) {
        const int64_t most = extent == 300 ? unit / 8 : unit * 3 / 2;
        warp.matrix.push_back(random_.OneIn(6) ? 0 : random_.Between(-most, most) / double(unit));
        shift -= warp.matrix.back() * extent / 2;
      }
      warp.matrix.push_back(shift);
    }
    int64_t channels = 1;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (std::ranges::count(axes, axis) == 0) channels = shape[axis];
    }
    for (int64_t left = random_.Pick<int64_t>({0, 1, channels, channels}); left > 0; --left) {
      warp.fill.emplace_back(random_.Between(0, 255));
    }
    return warp;
  }

  // Compares up to `samples` elements with the model.
  template <typename Model>
  void ExpectNear(const Field& actual, double tolerance, int64_t samples, Model model) {
    for (int64_t i = 0; i < std::min(actual.size(), samples); ++i) {
      const int64_t at = actual.size() <= samples ? i : random_.Between(0, actual.size() - 1);
      ASSERT_NEAR(actual[at], model(at), tolerance) << "at " << at;
    }
  }

  // Checks that ranges, and the plainest instruction set, give the same bits.
  Field RunEveryWay(const Field& input, const Operation& operation) {
    Field whole = Transformed(input, {operation});
    const Plan plan = Plan::Create(input.spec, {operation}).value();
    for (int i = 0; i < 3; ++i) {
      const int64_t begin = random_.Between(0, plan.output_bytes() - 1);
      Bytes part(random_.Between(1, std::min(plan.output_bytes() - begin,
                                             random_.Pick<int64_t>({5, 300, 1 << 21}))),
                 kDirt);
      EXPECT_THAT(plan.Execute(input.bytes, absl::MakeSpan(part), {.output_offset = begin}),
                  IsOk());
      EXPECT_TRUE(std::equal(part.begin(), part.end(), whole.bytes.begin() + begin)) << begin;
    }
    // An input that is computed comes in boxes that end where the kernel must stop reading.
    const ops::Reverse flip = {.axes = {0}};
    EXPECT_TRUE(Transformed(Transformed(input, {flip}), {flip, operation}).bytes == whole.bytes);
    hwy::SetSupportedTargetsForTest(0);
    hwy::SetSupportedTargetsForTest(hwy::SupportedAndGeneratedTargets().back());
    EXPECT_TRUE(Transformed(input, {operation}).bytes == whole.bytes);
    hwy::SetSupportedTargetsForTest(GetParam());
    return whole;
  }

  void CheckWarp(const Field& input, const ops::Warp& warp) {
    const Field actual = RunEveryWay(input, warp);
    const bool blends = warp.method != Method::kNearest;
    const Dtype dtype = input.spec.dtype;
    const bool truncates =
        blends && warp.truncate && dtype != Dtype::kFloat32 && dtype != Dtype::kFloat64;
    const double tolerance =
        dtype == Dtype::kUint8 ? 0.57 : (dtype == Dtype::kFloat32 ? 2e-4 : ToleranceOf(dtype));
    ExpectNear(actual, blends ? tolerance : 0, 3000, [&](int64_t at) {
      const double exact = PlainWarp(input, warp, actual.spec.shape, at);
      return exact - (truncates ? std::copysign(0.5, exact) : 0);
    });
  }

  void CheckBlur(const Field& input, const ops::Blur& blur) {
    int64_t taps = 1;
    for (const int64_t radius : blur.radius) taps *= (2 * radius) + 1;
    ExpectNear(RunEveryWay(input, blur), ToleranceOf(input.spec.dtype), 10 + (30000 / taps),
               [&](int64_t at) { return PlainBlur(input, blur, at); });
  }

  static double ToleranceOf(Dtype dtype) {
    if (dtype == Dtype::kFloat64) return 1e-11;
    if (dtype == Dtype::kFloat32) return 5e-4;
    return dtype == Dtype::kUint8 ? 0.501 : 0.55;
  }

  Dtype AnyBlendable() {
    return random_.Pick(
        {Dtype::kUint8, Dtype::kInt16, Dtype::kUint16, Dtype::kFloat32, Dtype::kFloat64});
  }

  Dtype BytesOrFloats() { return random_.Pick({Dtype::kUint8, Dtype::kUint8, Dtype::kFloat32}); }

  Random random_{22};
};

TEST_P(SpatialTest, WarpsAgreeWithTheModel) {
  for (int i = 0; i < 300 && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    std::vector<int64_t> axes;
    const Shape shape = AnyShape(axes);
    const Method method = random_.Pick({Method::kNearest, Method::kLinear, Method::kCubic});
    const Dtype dtype = method == Method::kNearest && random_.OneIn(2)
                            ? random_.Pick({Dtype::kUint16, Dtype::kInt64})
                            : BytesOrFloats();
    CheckWarp(Field(random_, dtype, shape), AnyWarp(shape, axes, method));
  }
}

TEST_P(SpatialTest, BlursAgreeWithTheModel) {
  for (int i = 0; i < 150 && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    ops::Blur blur;
    Shape shape = AnyShape(blur.axes);
    if (random_.OneIn(10)) shape[blur.axes[0]] = 800;
    if (random_.OneIn(3)) blur.axes = {random_.Between(0, std::ssize(shape) - 1)};
    for (size_t k = 0; k < blur.axes.size(); ++k) {
      blur.sigma.push_back(random_.Pick({0.0, 0.2, 0.7, 1.5, 2.0, 40.0}));
      blur.radius.push_back(random_.Between(0, random_.Pick({4, 4, 12, 12, 12, 128})));
    }
    CheckBlur(Field(random_, BytesOrFloats(), shape), blur);
  }
}

TEST_P(SpatialTest, VolumesAndWiderDtypesAgreeWithTheModels) {
  for (int i = 0; i < 120 && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    const int count = random_.Pick({2, 3, 3});
    ops::Blur blur;
    const Shape shape = AnyShape(blur.axes, count);
    const Field input(random_, AnyBlendable(), shape);
    const Method method = random_.Pick(
        {Method::kNearest, Method::kLinear, count == 2 ? Method::kCubic : Method::kLinear});
    CheckWarp(input, AnyWarp(shape, blur.axes, method));
    for (int k = 0; k < count; ++k) {
      blur.sigma.push_back(random_.Pick({0.0, 0.7, 1.5, 2.0, 40.0}));
      blur.radius.push_back(random_.Between(1, 6));
    }
    CheckBlur(input, blur);
  }
}

TEST_P(SpatialTest, AnyBitsOfAnyFloatGiveTheSameBitsEveryWay) {
  for (const Dtype dtype :
       {Dtype::kFloat8E5m2, Dtype::kFloat16, Dtype::kBfloat16, Dtype::kFloat32, Dtype::kFloat64}) {
    const Field bits({dtype, {13, 20, 37}}, random_.Data(ItemSize(dtype) * 13 * 20 * 37));
    RunEveryWay(bits, ops::Warp{.matrix = {1, 0.1, 0, 0, -0.1, 0.9, 0.2, 0, 0, 0, 1, 0}});
    RunEveryWay(bits, ops::Blur{.sigma = {0.3}});
    RunEveryWay(bits, ops::AddNoise{.stddev = 0.7, .seed = 3});
    RunEveryWay(bits, ops::AddNoise{.stddev = 1e308, .seed = 3});
  }
}

TEST_P(SpatialTest, TensorsLargerThanATileHaveNoSeams) {
  const std::vector<double> turn = {0.875, -0.625, 200.25, 0.625, 0.875, -150.125};
  const Field picture(random_, Dtype::kUint8, {650, 600, 3});
  CheckWarp(picture, {.matrix = turn, .axes = {0, 1}, .method = Method::kCubic});
  CheckBlur(picture, {.sigma = {2, 1}, .axes = {0, 1}, .radius = {5, 2}});
  const Field planes(random_, Dtype::kFloat32, {2, 400, 450});
  CheckWarp(planes, {.matrix = turn, .axes = {2, 1}, .method = Method::kLinear});
  CheckBlur(planes, {.sigma = {1, 3}, .axes = {1, 2}, .radius = {2, 4}});
  const Field volume(random_, Dtype::kFloat64, {50, 60, 70});
  CheckWarp(volume,
            {.matrix = {0.875, -0.375, 0.25, 3, 0.375, 0.875, -0.25, 1.125, -0.125, 0.25, 1, -2},
             .axes = {0, 1, 2},
             .method = Method::kLinear});
  CheckBlur(volume, {.sigma = {2, 1, 1}, .axes = {0, 1, 2}, .radius = {3, 2, 1}});
  ops::Warp of_long_pixels = {
      .matrix = {0, 1, 0, -1, 0, 1.5}, .axes = {0, 1}, .method = Method::kNearest};
  for (int64_t i = 0; i < 140000; ++i) of_long_pixels.fill.emplace_back(i);
  CheckWarp(Field(random_, Dtype::kInt64, {1, 1, 140000}), of_long_pixels);
}

TEST_P(SpatialTest, AnEvenPictureStaysEven) {
  for (const uint8_t level : {1, 127, 255}) {
    const Field even({Dtype::kUint8, {40, 40, 3}}, Bytes(4800, std::byte{level}));
    for (const Method method : {Method::kLinear, Method::kCubic}) {
      const ops::Warp warp = {.matrix = {0.93, -0.37, 7.1, 0.37, 0.93, -5.3},
                              .method = method,
                              .fill = {int64_t{level}},
                              .truncate = true};
      EXPECT_TRUE(Transformed(even, {warp}).bytes == even.bytes);
    }
    EXPECT_TRUE(Transformed(even, {ops::Blur{.sigma = {3.3}}}).bytes == even.bytes);
  }
}

TEST_P(SpatialTest, ExtremeMatricesAreSafe) {
  constexpr double kMost = std::numeric_limits<double>::max();
  for (int i = 0; i < 200 && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    ops::Warp warp = {.matrix = {}, .axes = {0, 1}, .fill = {int64_t{9}}};
    if (i % 3 == 0) warp.axes.push_back(2);
    warp.truncate = random_.OneIn(2);
    warp.method = random_.Pick({Method::kNearest, Method::kLinear, Method::kCubic});
    if (warp.axes.size() == 3 && warp.method == Method::kCubic) warp.method = Method::kLinear;
    const double large = random_.Pick({0x1p15, 0x1p31, 0x1p32, 0x1p40, 0x1p63, 1e300, kMost});
    for (size_t k = 0; k < warp.axes.size() * (warp.axes.size() + 1); ++k) {
      warp.matrix.push_back(random_.Pick({0.0, 0.0, 0.5, 1.0, 5e-324, large, -large}));
    }
    const Field input(random_, AnyBlendable(), {20, 21, 3});
    // Past that, the model's own sums are not exact.
    if (large <= 0x1p40) {
      CheckWarp(input, warp);
    } else {
      RunEveryWay(input, warp);
    }
  }
}

TEST_P(SpatialTest, PositionsPast32BitsAreExact) {
  const Field tile(random_, Dtype::kUint8, {1, 8, 3});
  const int64_t far = int64_t{1} << 40;
  const std::vector<Operation> operations = {
      ops::Broadcast{.shape = {far, 8, 3}}, ops::Reshape{.shape = {2, 4 * far, 3}},
      ops::Warp{.matrix = {0, 0, 1.5, 0, 1, 0.25}, .size = {3, 4 * far}, .method = Method::kCubic}};
  const Plan plan = Plan::Create(tile.spec, operations).value();
  Bytes near_start(24);
  Bytes near_end(24);
  ASSERT_THAT(plan.Execute(tile.bytes, absl::MakeSpan(near_start), {.output_offset = 24}), IsOk());
  ASSERT_THAT(plan.Execute(tile.bytes, absl::MakeSpan(near_end),
                           {.output_offset = plan.output_bytes() - 48}),
              IsOk());
  EXPECT_EQ(near_start, near_end);
  EXPECT_NE(near_start, Bytes(24));
}

TEST_P(SpatialTest, RowsMayLieGigabytesApart) {
  constexpr size_t kRow = size_t{3} << 29;
  void* const pages = mmap(nullptr, 3 * kRow, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  const absl::Span<std::byte> input(static_cast<std::byte*>(pages), 3 * kRow);
  const Bytes expected = random_.Data(3);
  for (size_t row = 0; row < 3; ++row) input[(row * kRow) + 5] = expected[row];
  const ops::Warp column = {.matrix = {1, 0, 0, 0, 1, 5}, .size = {3, 1}};
  Bytes actual(3);
  EXPECT_THAT(
      Plan::Create({Dtype::kUint8, {3, kRow}}, {column})->Execute(input, absl::MakeSpan(actual)),
      IsOk());
  EXPECT_EQ(actual, expected);
  munmap(pages, input.size());
}

TEST_P(SpatialTest, NansHaveTheSameBitsAndLargeFloatsStayFinite) {
  const Field bits({Dtype::kFloat32, {30, 30}}, random_.Data(3600));
  RunEveryWay(bits, ops::Warp{.matrix = {1, 0.1, 0, 0.1, 1, 0}, .method = Method::kCubic});
  RunEveryWay(bits, ops::Blur{.sigma = {2}});
  const Field large({Dtype::kFloat32, {9, 9}}, BytesOf(std::vector<float>(81, -3e38F)));
  EXPECT_NEAR(Transformed(large, {ops::Blur{.sigma = {1}}})[40], -3e38, 1e33);
}

RUN_ON_EVERY_TARGET(SpatialTest);

}  // namespace
}  // namespace restride
