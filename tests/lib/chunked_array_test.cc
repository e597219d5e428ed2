#include "formats/chunked_array.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "graph/pipeline.h"
#include "tests/support/testing.h"

namespace restride::internal {
namespace {

constexpr int64_t kSide = 512;
constexpr int64_t kChunkSide = 32;
constexpr int64_t kChunksAlong = kSide / kChunkSide;

// A square of int32 in which each element is its own index. The chunks on the diagonal are absent.
class CountingChunks final : public ChunkLocator {
 public:
  explicit CountingChunks(std::chrono::milliseconds delay) : delay_(delay) {}

  absl::StatusOr<std::optional<StoredChunk>> Locate(
      absl::Span<const int64_t> position) const override {
    ++loads[(position[0] * kChunksAlong) + position[1]];
    std::this_thread::sleep_for(delay_);
    if (position[0] == position[1]) return std::nullopt;
    const auto file = std::make_shared<Chunk>(((position[0] * kSide) + position[1]) * kChunkSide);
    return StoredChunk{file, 0, file->size()};
  }

  bool is_slow() const { return delay_.count() > 0; }

  static int32_t At(int64_t row, int64_t column) {
    return row / kChunkSide == column / kChunkSide ? 0 : static_cast<int32_t>(row * kSide + column);
  }

  mutable std::array<std::atomic<int>, kChunksAlong * kChunksAlong> loads{};

 private:
  class Chunk final : public StorageFile {
   public:
    explicit Chunk(int64_t first) : first_(first) {}

    const FileState& state() const override { return state_; }

    absl::Status ReadAt(int64_t /*offset*/, absl::Span<std::byte> out) const override {
      for (int64_t i = 0; i < kChunkSide * kChunkSide; ++i) {
        const auto value =
            static_cast<int32_t>(first_ + (i / kChunkSide * kSide) + (i % kChunkSide));
        std::memcpy(&out[i * sizeof value], &value, sizeof value);
      }
      return absl::OkStatus();
    }

   private:
    int64_t first_;
    FileState state_{.size = kChunkSide * kChunkSide * sizeof(int32_t)};
  };

  std::chrono::milliseconds delay_;
};

// Only says whether it keeps a call waiting.
class Paced final : public Storage {
 public:
  explicit Paced(bool waits) : waits_(waits) {}

  Profile profile() const override { return {.waits = waits_, .reads_in_flight = 8}; }
  absl::StatusOr<FileState> Stat(const std::string& /*path*/) const override {
    return absl::NotFoundError("");
  }
  absl::StatusOr<std::unique_ptr<StorageFile>> Open(const std::string& /*path*/,
                                                    const FileState* /*earlier*/) const override {
    return absl::NotFoundError("");
  }
  absl::Status Scan(const std::string& /*path*/, NameVisitor /*visit*/) const override {
    return absl::NotFoundError("");
  }

 private:
  bool waits_;
};

// Transposes all but the first column of chunks.
void ExpectTranspose(const std::shared_ptr<CountingChunks>& chunks, int64_t memory_budget) {
  const TensorSpec spec{Dtype::kInt32, {kSide, kSide}};
  const OpenTensor opened =
      *OpenChunked({.spec = spec, .chunk_shape = {kChunkSide, kChunkSide}, .locator = chunks});
  const std::vector<Operation> operations = {ops::SliceByExpression{":, 32:"},
                                             ops::Transpose{{1, 0}}};
  const Graph graph = *Graph::Compile({{opened.tensor}}, {{from::Source{0}, operations}}, {});
  const Paced storage(chunks->is_slow());
  ThreadPool threads(4);
  const Pipeline pipeline = *Pipeline::Build(graph, {opened.node}, {0, graph.output_bytes()},
                                             {threads.threads(), memory_budget});
  std::vector<int32_t> result((kSide - kChunkSide) * kSide);
  const absl::Span<std::byte> bytes(reinterpret_cast<std::byte*>(result.data()),
                                    graph.output_bytes());
  for (ByteRange slab; slab.end < std::ssize(bytes);) {
    slab = pipeline.SlabAt(slab.end);
    ASSERT_THAT(pipeline.Read(slab.begin, bytes.subspan(slab.begin, slab.size()),
                              {.threads = &threads, .storage = &storage}),
                IsOk());
  }
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    ASSERT_EQ(result[i], CountingChunks::At(i % kSide, kChunkSide + (i / kSide))) << i;
  }
}

TEST(ChunkedArrayTest, ThreadsLoadEachNeededChunkOnceFromQuickAndFromSlowStorage) {
  for (const int delay : {0, 1}) {
    const auto chunks = std::make_shared<CountingChunks>(std::chrono::milliseconds(delay));
    ExpectTranspose(chunks, 1 << 30);
    for (int64_t i = 0; i < kChunksAlong * kChunksAlong; ++i) {
      EXPECT_EQ(chunks->loads[i], i % kChunksAlong == 0 ? 0 : 1) << i;
    }
  }
}

TEST(ChunkedArrayTest, ThreadsShareRoomForOnlyAFewChunks) {
  for (const int delay : {0, 1}) {
    ExpectTranspose(std::make_shared<CountingChunks>(std::chrono::milliseconds(delay)), 96 << 10);
  }
}

}  // namespace
}  // namespace restride::internal
