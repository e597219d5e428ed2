#include "restride/plan.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "restride/batch.h"
#include "tests/lib/model.h"

namespace restride {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// On a tensor that holds 0, 1, 2 and so on.
std::vector<int32_t> Evaluate(const Shape& shape, absl::Span<const Operation> operations) {
  std::vector<int32_t> input(CountOf(shape));
  std::iota(input.begin(), input.end(), 0);
  const absl::StatusOr<Plan> plan = Plan::Create({Dtype::kInt32, shape}, operations);
  EXPECT_THAT(plan, IsOk());
  Bytes output(plan->output_bytes(), kDirt);
  EXPECT_THAT(plan->Execute(BytesOf(input), absl::MakeSpan(output)), IsOk());
  return ValuesOf<int32_t>(output);
}

TEST(PlanTest, ChecksItsBuffers) {
  const Plan plan = *Plan::Create({Dtype::kInt16, {4}}, {ops::SliceByExpression{"1:"}});
  Bytes output(4);
  EXPECT_THAT(plan.Execute(Bytes(7), absl::MakeSpan(output)), Fails("SIZE_MISMATCH", "needs 8"));
  EXPECT_THAT(plan.Execute(Bytes(8), absl::MakeSpan(output), {.output_offset = 2}), IsOk());
  for (const int64_t offset : {int64_t{-1}, int64_t{3}, INT64_MAX}) {
    EXPECT_THAT(plan.Execute(Bytes(8), absl::MakeSpan(output), {.output_offset = offset}),
                IsInvalid("output_offset"));
  }
}

TEST(PlanTest, WorksAtRank32) {
  Shape shape(kMaxRank, 1);
  shape[0] = shape[15] = shape[31] = 2;
  EXPECT_THAT(Evaluate(shape, {ops::Transpose{}, ops::Reverse{{0}}}),
              ElementsAre(1, 5, 3, 7, 0, 4, 2, 6));
  EXPECT_THAT(Plan::Create({Dtype::kInt32, shape}, {ops::SliceByExpression{"None"}}),
              Fails("LIMIT_EXCEEDED", "rank 33"));
}

TEST(PlanTest, AddressesFarPast32Bits) {
  const int64_t huge = int64_t{1} << 50;
  const Plan plan = *Plan::Create(
      {Dtype::kUint8, {3}}, {ops::Pad{{{huge, huge}}, ops::PadMode::kWrap}, ops::Reverse{{0}}});
  Bytes output(4, kDirt);
  ASSERT_THAT(plan.Execute(BytesOf<uint8_t>({1, 2, 3}), absl::MakeSpan(output), {huge}), IsOk());
  EXPECT_THAT(ValuesOf<uint8_t>(output), ElementsAre(3, 2, 1, 3));
}

TEST(PlanTest, ExtremeArgumentsAreRefusedOrClampedWithoutOverflow) {
  const TensorSpec spec{Dtype::kInt32, {4, 2}};
  for (const int64_t n : {INT64_MIN, INT64_MIN + 1, int64_t{1} << 60, INT64_MAX}) {
    EXPECT_EQ(Evaluate({5}, {ops::SliceByBounds{{{.begin = 3, .end = n, .step = n}}}}),
              std::vector<int32_t>{3});
    EXPECT_THAT(Evaluate({5}, {ops::SliceByView{{1}, {n}, 2}}), ElementsAre(2));
    for (const Operation& op :
         std::vector<Operation>{ops::SliceByWindow{{n, 0}, {1, 1}},
                                ops::SliceByWindow{{1, 0}, {n, 1}},
                                ops::SliceByView{{3, 3}, {n, n}, n},
                                ops::Reverse{{n}},
                                ops::Reshape{{n, n, -1}},
                                ops::ReverseSequence{{n, n}, 1, 0},
                                ops::Broadcast{{n, 4, 2}},
                                ops::ExpandDims{{n}},
                                ops::Pad{{{n, n}, {0, 0}}},
                                ops::Pad{{{n, n}, {0, 0}}, ops::PadMode::kReflect},
                                ops::ToFormat{Format::kNc1hwc0, n},
                                ops::Gather{{{0, {n}}}},
                                ops::Gather{{{n, {0}}}},
                                ops::Gather{{{0, {0}, {}, Shape{n, n}}}},
                                ops::Windows{{n}, {1}},
                                ops::Windows{{0}, {n}, {}, int64_t{0}},
                                ops::ReverseWhere{{n}, {}},
                                ops::Clip{n},
                                ops::CenterCrop{{n, n}},
                                ops::Resize{{n, n}, {}, {}, ops::ResizeMethod::kNearest},
                                ops::FromFormat{Format::kFractalZ, {n, n, n, n}}}) {
      EXPECT_THAT(Plan::Create(spec, {op}), IsInvalid("")) << op.index() << " with " << n;
    }
  }
}

TEST(PlanTest, RefusesMoreThan64Operations) {
  std::vector<Operation> chain(kMaxOperations, ops::Reverse{{0}});
  EXPECT_THAT(Evaluate({3}, chain), ElementsAre(0, 1, 2));
  chain.push_back(chain.back());
  EXPECT_THAT(Plan::Create({Dtype::kBool, {3}}, chain), Fails("LIMIT_EXCEEDED", "65 operations"));
}

TEST(PlanTest, NeverMakesAnIntermediateThatNoMemoryHolds) {
  const ops::Broadcast huge{{int64_t{1} << 55, 2}};
  const Plan plan = *Plan::Create({Dtype::kUint8, {2}}, {huge, ops::SliceByView{{2}, {3}, 0}});
  ASSERT_THAT(plan.Describe(), HasSubstr("stage 2 of 2"));
  Bytes output(2);
  ASSERT_THAT(plan.Execute(BytesOf<uint8_t>({7, 9}), absl::MakeSpan(output)), IsOk());
  EXPECT_THAT(ValuesOf<uint8_t>(output), ElementsAre(7, 9));
}

TEST(PlanTest, NamesItsKernel) {
  const auto kernel = [](const Shape& shape, const Operation& operation) {
    return Plan::Create({Dtype::kFloat32, shape}, {operation})->Describe();
  };
  EXPECT_THAT(kernel({512, 512}, ops::Reverse{{0}}), HasSubstr("kernel: runs of 2048 bytes"));
  EXPECT_THAT(kernel({512, 512}, ops::Reverse{{1}}), HasSubstr("kernel: shuffles of"));
  EXPECT_THAT(kernel({512, 512}, ops::Transpose{}), HasSubstr("kernel: transposes of 4-byte"));
  EXPECT_THAT(kernel({2, int64_t{1} << 56, 2}, ops::Transpose{}), HasSubstr("kernel: "));
}

TEST(PlanTest, GathersByThousandsOfIndicesThatBroadcast) {
  ops::IndexArray rows{.axis = 0, .shape = Shape{70, 1}};
  ops::IndexArray columns{.axis = 1, .shape = Shape{70, 33}};
  ops::IndexArray layers{.axis = 2, .shape = Shape{33}};
  for (int64_t i = 0; i < 33; ++i) layers.indices.push_back((i % 4) - 2);
  std::vector<int32_t> expected;
  for (int64_t i = 0; i < 70; ++i) {
    rows.indices.push_back((i * 7 % 18) - 9);
    for (const int64_t layer : layers.indices) {
      const int64_t column = columns.indices.emplace_back((std::ssize(expected) * 13 % 100) - 50);
      expected.push_back(static_cast<int32_t>(((rows.indices[i] + 9) % 9 * 100) +
                                              ((column + 50) % 50 * 2) + ((layer + 2) % 2)));
    }
  }
  EXPECT_EQ(Evaluate({9, 50, 2}, {ops::Gather{{rows, columns, layers}}}), expected);
}

// The kernel looks about a hundred indices ahead, and takes several at a time.
TEST(PlanTest, GathersAnyNumberOfElementsFromEachRow) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kColumns = 50;
  for (const int64_t depth : {1, 3, 4}) {
    std::vector<int64_t> indices;
    while (indices.size() < 130) {
      indices.push_back(std::ssize(indices) * 7 % kColumns);
      std::vector<int32_t> expected;
      for (int64_t row = 0; row < kRows; ++row) {
        for (const int64_t index : indices) {
          for (int64_t i = 0; i < depth; ++i) {
            expected.push_back(static_cast<int32_t>((((row * kColumns) + index) * depth) + i));
          }
        }
      }
      ASSERT_EQ(Evaluate({kRows, kColumns, depth}, {ops::Gather{{{1, indices}}}}), expected);
    }
  }
}

TEST(PlanTest, NamesTheFirstIndexThatIsOutOfRange) {
  std::vector<int64_t> late(3000);
  std::vector<int64_t> early(3000);
  late[2900] = -6;
  early[1] = 7;
  const ops::Gather gather{{{0, late}, {1, early}}};
  for (const int64_t depth : {0, 1}) {
    EXPECT_THAT(Plan::Create({Dtype::kUint8, {5, 7, depth}}, {gather}),
                IsInvalid("arrays[0]: indices[2900] is -6"));
  }
}

TEST(PlanTest, PutsAModestArrayInRowOrderBeforeItGathersMostRows) {
  const auto plan = [](int64_t columns, int64_t rows, int64_t picks) {
    std::vector<int64_t> indices(picks);
    std::iota(indices.rbegin(), indices.rend(), 0);
    const ops::Gather gather{{{0, indices}}};
    return Plan::Create({Dtype::kFloat32, {columns, rows}}, {ops::Transpose{}, gather})->Describe();
  };
  EXPECT_THAT(plan(100, 10'000, 10'000), HasSubstr("keep that"));
  EXPECT_THAT(plan(100, 10'000, 700), testing::Not(HasSubstr("keep that")));
  EXPECT_THAT(plan(10'000, 10'000, 10'000), testing::Not(HasSubstr("keep that")));
}

TEST(BatchPlanTest, OutlivesTheIndicesThatItWasGiven) {
  std::optional<BatchPlan> copy;
  {
    std::vector<Part> parts(9, {from::Source{0}, {ops::Reverse{{0}}, ops::Gather{{{0, {0, 2}}}}}});
    // Unpacking a join adds chains, which moves those before them.
    parts.push_back({from::Concatenate{{0, 4, 8}}, {ops::Unpack{Dtype::kFloat32}}});
    const BatchPlan plan = *BatchPlan::Create({{Dtype::kUint8, {3}}}, parts);
    copy = plan;
  }
  Bytes output(copy->output_bytes());
  ASSERT_THAT(copy->Execute({BytesOf<uint8_t>({5, 6, 7})}, absl::MakeSpan(output)), IsOk());
  EXPECT_THAT(ValuesOf<float>(output), ElementsAre(7, 5, 7, 5, 7, 5));
}

TEST(BatchPlanTest, JoinsPartsThatAreTooLargeForTheCache) {
  constexpr int64_t kRows = 300;
  constexpr int64_t kColumns = 7001;
  std::vector<int32_t> input(kRows * kColumns);
  std::iota(input.begin(), input.end(), 0);
  for (const int64_t axis : {0, 1}) {
    const BatchPlan plan = *BatchPlan::Create({{Dtype::kInt32, {kRows, kColumns}}},
                                              {{from::Source{0}},
                                               {from::Source{0}, {ops::Reverse{{1}}}},
                                               {from::Concatenate{{0, 1}, axis}}});
    std::vector<int32_t> expected(2 * input.size());
    for (int64_t row = 0; row < kRows; ++row) {
      const auto from = input.begin() + (row * kColumns);
      const auto to = expected.begin() + (row * kColumns * (1 + axis));
      std::copy_n(from, kColumns, to);
      std::reverse_copy(from, from + kColumns, to + (axis == 0 ? kRows * kColumns : kColumns));
    }
    Bytes output(plan.output_bytes(), kDirt);
    ASSERT_THAT(plan.Execute({BytesOf(input)}, absl::MakeSpan(output)), IsOk());
    EXPECT_TRUE(ValuesOf<int32_t>(output) == expected) << axis;
  }
}

TEST(BatchPlanTest, LaysItsResultsEndToEnd) {
  const TensorSpec pair{Dtype::kUint8, {2}};
  const BatchPlan plan = *BatchPlan::Create(
      {pair, pair},
      {{from::Source{0}}, {from::Source{1}, {ops::Reverse{{0}}}}, {from::Stack{{0, 1}, -1}}},
      {2, 0});
  EXPECT_THAT(plan.outputs(), ElementsAre(TensorSpec{Dtype::kUint8, {2, 2}}, pair));
  const Bytes first = BytesOf<uint8_t>({1, 2});
  const Bytes second = BytesOf<uint8_t>({3, 4});
  Bytes output(plan.output_bytes());
  ASSERT_THAT(plan.Execute({first, second}, absl::MakeSpan(output)), IsOk());
  EXPECT_THAT(ValuesOf<uint8_t>(output), ElementsAre(1, 4, 2, 3, 1, 2));
  EXPECT_THAT(plan.Describe(), HasSubstr("2 parts joined"));
  EXPECT_THAT(plan.Execute({first}, absl::MakeSpan(output)), IsInvalid("the plan has 2"));
  EXPECT_THAT(plan.Execute({first, output}, absl::MakeSpan(output)),
              Fails("SIZE_MISMATCH", "sources[1]"));
}

TEST(IndexExpressionTest, TakesWhatPythonTakes) {
  for (const char* text : {"-1, ::-1", "[ -1 , : : -1 , ]", "(+1, None:None:-1)", "1, …, ::- 1",
                           "np.newaxis, 1, 99999999999999999999:-99999999999999999999:-1"}) {
    EXPECT_THAT(Evaluate({2, 3}, {ops::SliceByExpression{text}}), ElementsAre(5, 4, 3)) << text;
  }
  for (const char* text : {"", "[]", "()", "...", ":"}) {
    EXPECT_THAT(Evaluate({2}, {ops::SliceByExpression{text}}), ElementsAre(0, 1)) << text;
  }
}

TEST(IndexExpressionTest, NamesWhatItDoesNotTake) {
  for (const auto& [text, words] : {std::pair{"1.5", "\"1.5\" is not"},
                                    {"[[0, 1]]", "index arrays"},
                                    {"0,,1", "\"\" is not"},
                                    {"1:2:3:4", "1:2:3:4"},
                                    {"[0][1]", "is not"},
                                    {"..., ...", "ellipses"},
                                    {"0, 0, 0", "3 axes are indexed"},
                                    {":, ::0", "step on axis 1 is 0"},
                                    {"-3", "index -3 is out of range on axis 0"}}) {
    EXPECT_THAT(Plan::Create({Dtype::kBool, {2, 3}}, {ops::SliceByExpression{text}}),
                IsInvalid(words));
  }
}

}  // namespace
}  // namespace restride
