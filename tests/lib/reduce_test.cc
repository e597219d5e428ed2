// Reductions against plain loops, and their bits against those of every other way to run them.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>
#include <numeric>

#include "graph/pipeline.h"
#include "restride/plan.h"
#include "tensor/dtype_traits.h"
#include "tests/support/blocks.h"
#include "tests/support/testing.h"

namespace restride::internal {
namespace {

using ops::Statistic;

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
constexpr double kEndless = std::numeric_limits<double>::infinity();

int ReductionTrials(int usual) {
  const char* const given = std::getenv("RESTRIDE_REDUCTIONS");  // NOLINT(concurrency-mt-unsafe)
  return given != nullptr ? std::stoi(given) : usual;
}

Bytes Reduced(const TensorSpec& spec, const Bytes& data, const std::vector<Operation>& operations) {
  const Plan plan = Plan::Create(spec, operations).value();
  Bytes out(plan.output_bytes(), kDirt);
  EXPECT_THAT(plan.Execute(data, absl::MakeSpan(out)), IsOk());
  return out;
}

Bytes CastAll(const Bytes& data, Dtype from, Dtype to) {
  return Reduced({from, {std::ssize(data) / ItemSize(from)}}, data, {ops::Cast{to}});
}

double OfAll(Statistic statistic, const std::vector<double>& values, bool skip_nan = false,
             double ddof = 0) {
  const ops::Reduce op{
      .statistic = statistic, .all_axes = true, .skip_nan = skip_nan, .ddof = ddof};
  return ValuesOf<double>(
      Reduced({Dtype::kFloat64, {std::ssize(values)}}, BytesOf(values), {op}))[0];
}

long double PlainStatistic(const ops::Reduce& op, std::vector<double> values) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  if (std::erase_if(values, is_nan) > 0 && !op.skip_nan) return kNotANumber;
  const long double sum = std::accumulate(values.begin(), values.end(), 0.0L);
  if (op.statistic == Statistic::kSum) return sum;
  if (values.empty()) return kNotANumber;
  if (op.statistic == Statistic::kMin) return std::ranges::min(values);
  if (op.statistic == Statistic::kMax) return std::ranges::max(values);
  const long double mean = sum / values.size();
  if (op.statistic == Statistic::kMean) return mean;
  long double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  squares /= values.size();
  return op.statistic == Statistic::kVar ? squares : std::sqrt(squares);
}

struct ReductionCase {
  explicit ReductionCase(Random& random) {
    spec.dtype = random.Pick({Dtype::kFloat64, Dtype::kFloat64, Dtype::kFloat64, Dtype::kFloat32,
                              Dtype::kFloat32, Dtype::kInt8, Dtype::kUint8, Dtype::kInt16,
                              Dtype::kUint16, Dtype::kInt32, Dtype::kUint32, Dtype::kInt64});
    op = {.statistic = static_cast<Statistic>(random.Between(1, 6)), .skip_nan = random.OneIn(3)};
    int64_t room = random.Pick({3000, 40000, 300000});
    for (int64_t axis = 0, rank = random.Between(1, 4); axis < rank; ++axis) {
      const int64_t most = random.Pick<int64_t>({4, 40, 300, 3000, room});
      const int64_t extent = random.Between(1, std::min(most, room));
      room /= extent;
      spec.shape.insert(spec.shape.begin() + random.Between(0, axis), extent);
      if (!random.OneIn(3)) op.axes.push_back(axis);
    }
    const bool has_nans = KindOf(spec.dtype) == Kind::kFloat && random.OneIn(3);
    const int nan_period = random.Pick({2, 1000});
    const double low = KindOf(spec.dtype) == Kind::kUnsigned ? 0 : -120;
    std::vector<double> values(ElementCount(spec.shape));
    for (double& value : values) {
      value = low + (static_cast<double>(random.Between(0, int64_t{240} << 45)) * 0x1p-45);
      if (has_nans && random.OneIn(nan_period)) value = kNotANumber;
    }
    data = CastAll(BytesOf(values), Dtype::kFloat64, spec.dtype);
  }

  // The values of each result.
  std::vector<std::vector<double>> Groups() const {
    std::vector<std::vector<double>> groups;
    const auto values = ValuesOf<double>(CastAll(data, spec.dtype, Dtype::kFloat64));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      size_t group = 0;
      int64_t stride = 1;
      int64_t rest = i;
      for (auto axis = std::ssize(spec.shape); axis-- > 0; rest /= spec.shape[axis]) {
        if (std::ranges::count(op.axes, axis) > 0) continue;
        group += rest % spec.shape[axis] * std::exchange(stride, stride * spec.shape[axis]);
      }
      groups.resize(std::max(groups.size(), group + 1));
      groups[group].push_back(values[i]);
    }
    return groups;
  }

  std::string Name() const {
    return absl::StrFormat("statistic %d along %s of %s", static_cast<int>(op.statistic),
                           ToString(op.axes), ToString(spec));
  }

  TensorSpec spec;
  ops::Reduce op{};
  Bytes data;
};

using ReduceTest = OnEveryTarget;
RUN_ON_EVERY_TARGET(ReduceTest);

TEST_P(ReduceTest, AgreesWithPlainLoopsAndWithOtherTargets) {
  static auto& of_first_target = *new std::map<int, Bytes>;
  for (int seed = 0; seed < ReductionTrials(120); ++seed) {
    Random random(seed);
    const ReductionCase given(random);
    SCOPED_TRACE(absl::StrFormat("seed %d: %s", seed, given.Name()));
    const Bytes out = Reduced(given.spec, given.data, {given.op});
    const auto [known, is_new] = of_first_target.try_emplace(seed, out);
    ASSERT_TRUE(known->second == out);
    if (!is_new) continue;
    const Dtype dtype = Plan::Create(given.spec, {given.op})->output().dtype;
    const auto results = ValuesOf<double>(CastAll(out, dtype, Dtype::kFloat64));
    const auto groups = given.Groups();
    ASSERT_EQ(results.size(), groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      const auto expected = static_cast<double>(PlainStatistic(given.op, groups[i]));
      const double scale = given.op.statistic == Statistic::kSum ? 120.0 * groups[i].size() : 120;
      const double rounding = std::abs(expected) * (dtype == Dtype::kFloat32 ? 0x1p-24 : 1e-12);
      ASSERT_THAT(results[i], testing::NanSensitiveDoubleNear(
                                  expected, std::isnan(expected) ? 0 : rounding + (scale * 1e-15)))
          << i;
    }
  }
}

TEST(ReduceWalks, BitsDependOnNoChunksOrderBudgetThreadsOrRange) {
  ThreadPool threads(3);
  for (int seed = 0; seed < ReductionTrials(250); ++seed) {
    Random random(seed + 1000000);
    const ReductionCase given(random);
    const Bytes expected = Reduced(given.spec, given.data, {given.op});

    const std::vector<int64_t> order = random.Permutation(std::ssize(given.spec.shape));
    std::vector<int64_t> back(order.size());
    TensorSpec stored{given.spec.dtype, {}};
    Shape block;
    for (size_t i = 0; i < order.size(); ++i) {
      back[order[i]] = static_cast<int64_t>(i);
      const int64_t extent = stored.shape.emplace_back(given.spec.shape[order[i]]);
      block.push_back(random.OneIn(4) ? extent : random.Between(CeilDiv(extent, 9), extent));
    }
    const Bytes data = Reduced(given.spec, given.data, {ops::Transpose{order}});
    std::vector<Part> parts = {{from::Source{0}, {ops::Transpose{back}, given.op}}};
    const std::vector<Graph::Input> inputs = {{{stored}}};
    const Graph graph = Graph::Compile(inputs, std::move(parts), {}).value();

    ByteRange range{0, std::ssize(expected)};
    if (random.OneIn(2)) range.begin = random.Between(0, range.end - 1);
    if (random.OneIn(2)) range.end = random.Between(range.begin + 1, range.end);
    const PipelineOptions options{random.Pick({1, 3}),
                                  random.Pick<int64_t>({64 << 10, 512 << 10, 4 << 20, 1 << 30})};
    SCOPED_TRACE(absl::StrFormat("seed %d: %s, stored in order %s and blocks of %s, budget %d",
                                 seed, given.Name(), ToString(order), ToString(block),
                                 options.memory_budget));
    const NodePtr source =
        random.OneIn(4) ? MakeMemoryNode(data) : MakeBlocksInMemory(stored, block, data);
    const Pipeline pipeline = Pipeline::Build(graph, {source}, range, options).value();
    std::vector<ByteRange> reads;
    for (int64_t at = range.begin; at < range.end; at = reads.back().end) {
      reads.push_back({at, std::min(at + random.Between(1, (range.size() / 2) + 1), range.end)});
    }
    if (random.OneIn(4)) std::ranges::reverse(reads);
    for (const ByteRange read : reads) {
      Bytes out(read.size(), kDirt);
      ASSERT_THAT(pipeline.Read(read.begin, absl::MakeSpan(out), {&threads}), IsOk());
      ASSERT_TRUE(std::equal(out.begin(), out.end(), expected.begin() + read.begin));
    }
  }
}

// A reply that breaks off may be resumed at a server of another version.
TEST(ReduceWalks, TheOrderOfSumsStaysAsItIs) {
  Random random(0);
  std::vector<double> values(120000);
  for (double& value : values) value = static_cast<double>(random.Between(0, int64_t{1} << 53));
  uint64_t digest = 0;
  for (const Shape& shape : {Shape{120000}, {200, 200, 3}, {2, 3000, 20}, {15, 8000}}) {
    for (const Statistic statistic : {Statistic::kSum, Statistic::kVar}) {
      for (const ops::Reduce& op :
           {ops::Reduce{statistic, {}, true}, {statistic, {0}}, {statistic, {-1}}}) {
        const Bytes out = Reduced({Dtype::kFloat64, shape}, BytesOf(values), {op});
        for (const uint64_t bits : ValuesOf<uint64_t>(out)) digest = (digest * 1000003) + bits;
      }
    }
  }
  EXPECT_EQ(digest, 3590815788661310896U);
}

TEST_P(ReduceTest, VarianceSurvivesAFarMeanAndAFarFirstValue) {
  Random random(1);
  std::vector<double> spread(300000);
  for (double& value : spread) value = static_cast<double>(random.Between(0, 1 << 20)) * 0x1p-20;
  for (const double first : {0.5, -1e9}) {
    spread[0] = first;
    std::vector<double> values = spread;
    for (double& value : values) value += 1e9;  // which is exact
    const auto expected = static_cast<double>(PlainStatistic({Statistic::kVar}, spread));
    EXPECT_NEAR(OfAll(Statistic::kVar, values), expected, expected * 1e-12);
    values.insert(values.begin() + 1, 100000, kNotANumber);
    EXPECT_NEAR(OfAll(Statistic::kVar, values, true), expected, expected * 1e-12);
  }
  EXPECT_EQ(OfAll(Statistic::kVar, std::vector<double>(100000, 0.1)), 0);
}

TEST_P(ReduceTest, OddValuesCountWhereverTheyLie) {
  for (const int size : {2, 100, 1000}) {
    for (int place = 0; place < size; place += 1 + (size / 37)) {
      const auto with = [&](double one, double others) {
        std::vector<double> values(size, others);
        values[place] = one;
        return values;
      };
      EXPECT_TRUE(std::signbit(OfAll(Statistic::kMin, with(-0.0, 0.0))));
      EXPECT_FALSE(std::signbit(OfAll(Statistic::kMax, with(0.0, -0.0))));
      EXPECT_EQ(OfAll(Statistic::kMax, with(-kEndless, kNotANumber), true), -kEndless);
      EXPECT_EQ(OfAll(Statistic::kMin, with(kEndless, -kNotANumber), true), kEndless);
      EXPECT_EQ(OfAll(Statistic::kMean, with(kEndless, 1)), kEndless);
      EXPECT_EQ(OfAll(Statistic::kVar, with(1e200, 1)), kEndless);
      EXPECT_EQ(OfAll(Statistic::kVar, with(3, kNotANumber), true), 0);
      const std::vector<double> nans = {
          OfAll(Statistic::kMin, with(kNotANumber, -kEndless)),
          OfAll(Statistic::kMax, with(-kNotANumber, kEndless)),
          OfAll(Statistic::kSum, with(kEndless, -kEndless)),
          OfAll(Statistic::kVar, with(kEndless, 1)),
          OfAll(Statistic::kVar, with(kEndless, 1), true),
          OfAll(Statistic::kStd, with(3, kNotANumber), true, 1),
          OfAll(Statistic::kMax, with(kNotANumber, kNotANumber), true),
      };
      EXPECT_EQ(BytesOf(nans), BytesOf(std::vector(nans.size(), kNotANumber)));
    }
  }
}

TEST(ReduceWalks, AWarpThatLiesMostlyOutsideStillGetsItsInput) {
  const TensorSpec spec{Dtype::kUint8, {2, 2, 8, 8}};
  const std::vector<Operation> operations = {
      ops::Reduce{Statistic::kMax, {0}}, ops::Reduce{Statistic::kMax, {0}},
      ops::Warp{.matrix = {1, 0, 0, 0, 1, 0}, .size = {2000, 2000}, .axes = {0, 1}}};
  EXPECT_EQ(std::ranges::count(Reduced(spec, Bytes(256, kDirt), operations), kDirt), 64);
}

TEST(ReduceChecks, NameWhatIsWrong) {
  const auto plan = [](const TensorSpec& spec, const Operation& op) {
    return Plan::Create(spec, {op});
  };
  const TensorSpec floats{Dtype::kFloat32, {3, 0}};
  EXPECT_THAT(plan(floats, ops::Reduce{Statistic::kMin, {1}}), IsInvalid("axis 1 of shape"));
  EXPECT_THAT(plan(floats, ops::Reduce{Statistic::kMin, {0}}), IsOk());
  EXPECT_THAT(plan(floats, ops::Reduce{Statistic{9}}), IsInvalid("statistic is 9"));
  EXPECT_THAT(plan(floats, ops::Reduce{Statistic::kSum, {2}}), IsInvalid("axes"));
  EXPECT_THAT(plan(floats, ops::Reduce{Statistic::kSum, {0}, true}), IsInvalid("give one"));
  EXPECT_THAT(plan(floats, ops::Reduce{.statistic = Statistic::kSum, .ddof = 1}),
              IsInvalid("ddof is 1 for sum"));
  EXPECT_THAT(plan(floats, ops::Reduce{.statistic = Statistic::kVar, .ddof = kEndless}),
              IsInvalid("ddof is inf"));
  EXPECT_THAT(plan({Dtype::kComplex64, {2}}, ops::Reduce{Statistic::kSum}), IsInvalid("complex64"));
  EXPECT_THAT(plan(floats, ops::Histogram{0, 0, 1}), IsInvalid("bins is 0"));
  EXPECT_THAT(plan(floats, ops::Histogram{1, 2, 1}), IsInvalid("low is 2 and high is 1"));
  EXPECT_THAT(plan(floats, ops::Histogram{1000, 1e6, 1e6 + 1}), IsInvalid("differ in float32"));
}

}  // namespace
}  // namespace restride::internal
