// Random batches against the model, by every way into the engine.
#include <atomic>

#include "exec/box_reader.h"
#include "exec/run_box.h"
#include "exec/strided_pass.h"
#include "exec/upload_window.h"
#include "graph/pipeline.h"
#include "ops/compile.h"
#include "restride/batch.h"
#include "tests/lib/model.h"
#include "tests/support/blocks.h"

namespace restride {
namespace {

using internal::ByteRange;
using internal::Graph;
using internal::NodePtr;
using internal::Pipeline;

// A program refers to its chain's operations, so a list of chains must grow without copying them.
static_assert(std::is_nothrow_move_constructible_v<Graph::Chain>);

// Stands in for a file.
class ReadNode final : public internal::Node {
 public:
  explicit ReadNode(const Bytes& bytes) : Node({.size = std::ssize(bytes)}), bytes_(bytes) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out,
                    const internal::Run& /*run*/) const override {
    if (offset < 0 || offset + out.size() > bytes_.size()) return absl::OutOfRangeError("outside");
    std::copy_n(bytes_.begin() + offset, out.size(), out.begin());
    bytes_read_ += std::ssize(out);
    ++reads_;
    return absl::OkStatus();
  }

  int64_t bytes_read() const { return bytes_read_; }
  int64_t reads() const { return reads_; }

 private:
  const Bytes& bytes_;
  mutable std::atomic<int64_t> bytes_read_ = 0;
  mutable std::atomic<int64_t> reads_ = 0;
};

struct ModelBatch {
  std::vector<ModelTensor> sources;
  std::vector<Part> parts;
  std::vector<int64_t> results;
  ModelTensor expected;  // with several results, the data of all and the spec of the last

  Graph Compile() const {
    std::vector<Graph::Input> inputs;
    inputs.reserve(sources.size());
    for (const ModelTensor& source : sources) inputs.push_back({{source.spec}});
    absl::StatusOr<Graph> graph = Graph::Compile(inputs, parts, results);
    EXPECT_THAT(graph, IsOk());
    return *std::move(graph);
  }
};

void AddOperations(Random& random, size_t count, int64_t most_elements, ModelBatch& batch) {
  std::vector<Operation>& operations = batch.parts.back().operations;
  while (operations.size() < count && CountOf(batch.expected.spec.shape) <= 2 * most_elements) {
    if (auto op = ApplyRandomOperation(random, batch.expected)) operations.push_back(*op);
  }
}

ModelBatch RandomChain(Random& random, int64_t least_elements, int64_t most_elements) {
  TensorSpec spec{random.Pick({Dtype::kUint8, Dtype::kUint8, Dtype::kInt16, Dtype::kFloat32,
                               Dtype::kInt64, Dtype::kComplex128}),
                  {}};
  do {
    spec.shape.resize(random.Between(1, 4));
    for (int64_t& extent : spec.shape)
      extent = random.Pick({1, 2, 3, 3, 4, 6, 16, 21, 64, 150, 600});
  } while (CountOf(spec.shape) < least_elements || CountOf(spec.shape) > most_elements);
  const ModelTensor input{spec, random.Data(*ByteCount(spec))};
  ModelBatch chain{{input}, {{from::Source{0}}}, {}, input};
  AddOperations(random, random.Between(1, 6), most_elements, chain);
  return chain;
}

// Joins the last part with itself and with new sources, and goes on with more operations.
void AddJoin(Random& random, int64_t most_elements, ModelBatch& batch) {
  const int64_t last = std::ssize(batch.parts) - 1;
  const bool stack = random.OneIn(2);
  const int64_t axis = random.Between(0, std::ssize(batch.expected.spec.shape) - (stack ? 0 : 1));
  std::vector<int64_t> joined;
  std::vector<ModelTensor> values;
  for (int64_t count = random.Between(1, 4); count > 0; --count) {
    ModelTensor value = batch.expected;
    if (joined.empty() || random.OneIn(3)) {
      joined.push_back(last);
    } else {
      if (!stack) value.spec.shape[axis] = random.Between(0, value.spec.shape[axis]);
      value.data = random.Data(*ByteCount(value.spec));
      joined.push_back(std::ssize(batch.parts));
      batch.parts.push_back({from::Source{std::ssize(batch.sources)}});
      batch.sources.push_back(value);
    }
    if (stack) value.spec.shape.insert(value.spec.shape.begin() + axis, 1);
    values.push_back(std::move(value));
  }
  batch.parts.push_back(stack ? Part{from::Stack{joined, axis}}
                              : Part{from::Concatenate{joined, axis}});
  batch.expected = Concatenated(values, axis);
  AddOperations(random, random.Between(0, 3), most_elements, batch);
}

ModelBatch RandomBatch(Random& random, int64_t least_elements, int64_t most_elements) {
  ModelBatch batch = RandomChain(random, least_elements, most_elements);
  const Bytes first = batch.expected.data;
  for (int i = 0; i < 2 && random.OneIn(2); ++i) {
    if (CountOf(batch.expected.spec.shape) <= most_elements) AddJoin(random, most_elements, batch);
  }
  if (random.OneIn(4)) {
    batch.results = {0, std::ssize(batch.parts) - 1};
    batch.expected.data.insert(batch.expected.data.begin(), first.begin(), first.end());
  }
  return batch;
}

Bytes Produce(const Graph& graph, absl::Span<const NodePtr> sources, ByteRange range,
              ThreadPool* pool = nullptr, bool may_keep = true) {
  Bytes output(range.size(), kDirt);
  const auto pipeline = Pipeline::Build(graph, sources, range, {.may_keep = may_keep});
  EXPECT_THAT(pipeline, IsOk());
  EXPECT_THAT(pipeline->root().Read(range.begin, absl::MakeSpan(output), {pool}), IsOk())
      << pipeline->Describe();
  return output;
}

// Each step gets only the bytes that it says it needs, so a read beyond them is ASan's to catch.
Bytes ProduceFromUpload(const ModelBatch& batch, const Graph& graph, ByteRange range, int64_t step,
                        ThreadPool* pool) {
  Bytes upload;
  internal::UploadWindow window;
  std::vector<NodePtr> nodes;
  for (const auto& [spec, data] : batch.sources) {
    const ByteRange place = ByteRange{0, std::ssize(data)} + std::ssize(upload);
    nodes.push_back(MakeUploadNode(window, place, spec.dtype));
    upload.insert(upload.end(), data.begin(), data.end());
  }
  const Pipeline pipeline = *Pipeline::Build(graph, nodes, range, {});
  const int64_t span = *WindowSpan(pipeline.root(), range, internal::StopToken(absl::OkStatus));
  Bytes output(range.size(), kDirt);
  for (int64_t at = range.begin, dropped = 0; at < range.end;) {
    const auto [end, held] =
        NextWindowStep(pipeline.root(), {at, std::min(at + step, range.end)}, range.end, span);
    EXPECT_LE(held.size(), span);
    EXPECT_TRUE(held.empty() || held.begin >= std::exchange(dropped, held.begin));
    const Bytes bytes(upload.begin() + held.begin, upload.begin() + held.end);
    window = {bytes.data(), held.begin, held.size()};
    EXPECT_THAT(pipeline.root().Read(at, absl::MakeSpan(output).subspan(at - range.begin, end - at),
                                     {pool}),
                IsOk());
    at = end;
  }
  return output;
}

// From blocks of random shapes, and in so little memory that it takes many rounds.
Bytes ProduceFromBlocks(Random& random, const ModelBatch& batch, const Graph& graph,
                        ByteRange range, ThreadPool* pool) {
  std::vector<NodePtr> nodes;
  for (const auto& [spec, data] : batch.sources) {
    Shape block = spec.shape;
    for (int64_t& extent : block) extent = random.Between((extent / 6) + 1, extent + 1);
    nodes.push_back(internal::MakeBlocksInMemory(spec, block, data));
  }
  const int64_t budget =
      std::ssize(batch.sources[0].data) * random.Pick({pool != nullptr ? 4 : 1, 4, 16, 4096}) +
      1024;
  const Pipeline pipeline = *Pipeline::Build(
      graph, nodes, range, {pool != nullptr ? pool->threads() : 1, budget, random.OneIn(2)});
  Bytes output(range.size(), kDirt);
  for (int64_t at = 0, size = 0; at < range.size(); at += size) {
    size = random.Between((range.size() / 4) + 1, range.size());
    EXPECT_THAT(pipeline.Read(range.begin + at, absl::MakeSpan(output).subspan(at, size), {pool}),
                IsOk());
  }
  return output;
}

void CheckBatch(Random& random, const ModelBatch& batch, ThreadPool* pool) {
  const Graph graph = batch.Compile();
  ASSERT_EQ(graph.outputs().back(), batch.expected.spec);
  std::vector<NodePtr> in_memory;
  std::vector<NodePtr> files;
  for (const ModelTensor& source : batch.sources) {
    in_memory.push_back(internal::MakeMemoryNode(source.data));
    files.push_back(std::make_shared<ReadNode>(source.data));
  }
  const Bytes& expected = batch.expected.data;
  const int64_t size = std::ssize(expected);
  const int64_t begin = random.Between(0, size - 1);
  for (const ByteRange range : {ByteRange{0, size}, {begin, random.Between(begin + 1, size)}}) {
    const Bytes part(expected.begin() + range.begin, expected.begin() + range.end);
    ASSERT_TRUE(Produce(graph, in_memory, range, pool) == part);
    ASSERT_TRUE(Produce(graph, files, range, pool, random.OneIn(2)) == part);
    ASSERT_TRUE(ProduceFromBlocks(random, batch, graph, range, pool) == part);
    const int64_t step = random.Between((range.size() / 4) + 1, range.size());
    ASSERT_TRUE(ProduceFromUpload(batch, graph, range, step, pool) == part);
  }
}

// Null unless the program is just that.
const internal::Stage* LoneStage(const internal::Program& program) {
  const auto* const pass = dynamic_cast<const internal::StridedPass*>(program.passes[0].get());
  return pass != nullptr && program.passes.size() == 1 ? &pass->stage() : nullptr;
}

using ChainTest = OnEveryTarget;
RUN_ON_EVERY_TARGET(ChainTest);

TEST_P(ChainTest, SmallBatchesMatchTheModel) {
  for (int seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed + (GetParam() << 1));
    CheckBatch(random, RandomBatch(random, 1, 6000), nullptr);
  }
}

TEST_P(ChainTest, BypassingTheCacheChangesNothing) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed + (GetParam() << 1));
    const ModelBatch chain = RandomChain(random, 500, 12'000);
    const auto program = internal::Compile({chain.sources[0].spec}, chain.parts[0].operations);
    if (LoneStage(*program) == nullptr) continue;
    const internal::Stage& stage = *LoneStage(*program);
    Bytes output(chain.expected.data.size(), kDirt);
    for (const internal::Piece& piece : stage.pieces) {
      ASSERT_THAT(RunBox(stage, piece, output.data(), chain.sources[0].data.data(), true, {}),
                  IsOk());
    }
    ASSERT_TRUE(output == chain.expected.data) << seed << Describe(stage);
  }
}

TEST(LargeChainTest, BatchesThatSplitIntoTasksMatchTheModel) {
  ThreadPool pool(3);
  for (int seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    CheckBatch(random, RandomBatch(random, 150'000, 400'000), &pool);
  }
}

TEST(BoxReaderTest, AnyScratchSizeGivesTheSameBytes) {
  for (int seed = 0; seed < 1000; ++seed) {
    Random random(seed);
    const ModelBatch chain = RandomChain(random, 1, 3000);
    const auto program = internal::Compile({chain.sources[0].spec}, chain.parts[0].operations);
    if (LoneStage(*program) == nullptr || !LoneStage(*program)->fills.empty()) continue;
    const internal::Stage& stage = *LoneStage(*program);
    Bytes output(chain.expected.data.size(), kDirt);
    const ReadNode file(chain.sources[0].data);
    const internal::Run run;
    internal::BoxReader reader(stage, file, run, random.Pick({16, 100, 1000}));
    ASSERT_THAT(reader.ReadAndRun({stage.pieces.begin(), stage.pieces.end()}, output.data()),
                IsOk());
    ASSERT_TRUE(output == chain.expected.data) << seed;
  }
}

// The bytes and the calls that the first bytes of a result take from a file of 200 x 10,000.
std::pair<int64_t, int64_t> Reading(const Operation& op, int64_t output_bytes) {
  const TensorSpec spec{Dtype::kUint8, {200, 10'000}};
  const Bytes input(*ByteCount(spec));
  const auto file = std::make_shared<ReadNode>(input);
  Produce(*Graph::Compile({{{spec}}}, {{from::Source{0}, {op}}}, {}), {file}, {0, output_bytes});
  return {file->bytes_read(), file->reads()};
}

TEST(BoxReaderTest, ReadsWhatTheOutputNeedsAndTheSmallGapsBetween) {
  EXPECT_EQ(Reading(ops::SliceByExpression{"10:20, 50:150"}, 1000).first, 1000);
  EXPECT_EQ(Reading(ops::SliceByExpression{"7, ::-100"}, 100).first, 9901);
  EXPECT_EQ(Reading(ops::SliceByExpression{"::2"}, 25'000).first, 25'000);
  // One step of time needs one element from each row, not the whole of each sequence.
  const ops::ReverseSequence sequences{std::vector<int64_t>(10'000, 150), 1, 0};
  EXPECT_LE(Reading(sequences, 10).first, 200 * 10);
}

TEST(BoxReaderTest, GatheredNeighboursAreReadInOneCall) {
  const ops::Gather rows{{{0, {7, 150, 5, 6, 151, 7}}}};
  EXPECT_THAT(Reading(rows, 60'000), testing::Pair(50'000, 2));
}

TEST(JoinTest, PartsInMemoryWriteTheirRowsInPlace) {
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    ModelBatch batch = RandomChain(random, 10'000, 40'000);
    AddJoin(random, 0, batch);
    CheckBatch(random, batch, nullptr);
  }
  const TensorSpec spec{Dtype::kUint8, {1000, 400}};
  const Bytes data(*ByteCount(spec));
  const Graph graph = *Graph::Compile(
      {{{spec}}},
      {{from::Source{0}}, {from::Source{0}, {ops::Reverse{{1}}}}, {from::Concatenate{{0, 1}, 1}}},
      {});
  Bytes output(graph.output_bytes());
  const Pipeline pipeline =
      *Pipeline::Build(graph, {internal::MakeMemoryNode(data)}, {0, graph.output_bytes()}, {});
  internal::BufferPool buffers(INT64_MAX, INT64_MAX);
  ASSERT_THAT(pipeline.Read(0, absl::MakeSpan(output), {.buffers = &buffers}), IsOk());
  EXPECT_EQ(buffers.idle_bytes(), 0);  // none was taken
}

TEST(JoinTest, ReadsOnlyThePartsThatTheRangeTouches) {
  const TensorSpec spec{Dtype::kUint8, {10'000}};
  const Bytes data(10'000);
  std::vector<NodePtr> files;
  std::vector<Part> parts;
  for (int64_t i = 0; i < 4; ++i) {
    files.push_back(std::make_shared<ReadNode>(data));
    parts.push_back({from::Source{i}});
  }
  parts.push_back({from::Stack{{0, 1, 2, 3}, 1}, {ops::SliceByExpression{":100, 2"}}});
  Produce(*Graph::Compile(std::vector<Graph::Input>(4, {{spec}}), parts, {}), files, {0, 100});
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(static_cast<const ReadNode&>(*files[i]).bytes_read(), i == 2 ? 100 : 0);
  }
}

}  // namespace

}  // namespace restride
