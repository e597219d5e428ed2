#include "formats/hdf5/chunks.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/stand_in.h"
#include "formats/hdf5/helper.h"

namespace restride::internal {
namespace {

constexpr int64_t kRememberedChunks = 1024;
constexpr int64_t kShortestRunOfChunks = 8;
// Past these, a helper waits for what it needs of an index.
constexpr int64_t kLargestIndexBlock = 64 << 10;
constexpr size_t kMostIndexBlocks = 8;
// Each helper asks for the blocks that it lacks, and one reading should serve them all.
constexpr int64_t kRememberedIndexBytes = 32 << 10;

// A question costs as much as a dozen searches of the index, so where chunks are wanted in order,
// it asks ahead, by as many as it has already found in a row.
class Hdf5Locator final : public ChunkLocator {
 public:
  Hdf5Locator(std::shared_ptr<const SourceFile> file, uint64_t file_number,
              const hdf5::Dataset& dataset)
      : file_(std::move(file)),
        file_number_(file_number),
        path_(dataset.path),
        shape_(dataset.written_shape),
        chunk_shape_(dataset.chunk_shape) {}

  int64_t memory_bytes() const override {
    return (std::min(ChunkCount(), kRememberedChunks) * int64_t{sizeof(Slot)}) + IndexRoom();
  }

  absl::StatusOr<std::optional<StoredChunk>> Locate(
      absl::Span<const int64_t> position) const override {
    int64_t index = 0;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      index = (index * ChunksAlong(axis)) + position[axis];
    }
    ASSIGN_OR_RETURN(const hdf5::Chunk chunk, Find(*file_, index));
    if (chunk.offset == hdf5::Chunk().offset) return std::nullopt;
    return StoredChunk{file_, chunk.offset, chunk.size, chunk.skipped_filters};
  }

 private:
  struct Slot {
    int64_t index = -1;
    hdf5::Chunk chunk{};
  };

  struct Block {
    explicit Block(ByteRange place) : range(place) {}

    const ByteRange range;
    Mutex mutex;
    std::optional<absl::StatusOr<std::string>> bytes ABSL_GUARDED_BY(mutex);
  };

  int64_t ChunksAlong(size_t axis) const { return CeilDiv(shape_[axis], chunk_shape_[axis]); }

  int64_t ChunkCount() const {
    if (std::ranges::count(shape_, 0) > 0) return 0;
    int64_t count = 1;
    for (size_t axis = 0; axis < shape_.size(); ++axis) count *= ChunksAlong(axis);
    return count;
  }

  // An index takes about this much for each chunk, and so a small dataset gets little room.
  int64_t IndexRoom() const {
    return std::min(std::min(ChunkCount(), kRememberedIndexBytes) * 128, kRememberedIndexBytes);
  }

  // Threads that want one block at the same time share a read, whatever room there is.
  absl::StatusOr<std::string> IndexBlock(const StorageFile& file, int64_t offset,
                                         int64_t size) const {
    const ByteRange range{offset, offset + size};
    Lock lock(mutex_);
    auto found = std::ranges::find_if(blocks_, [&](const auto& block) {
      return block->range.begin == range.begin && block->range.end == range.end;
    });
    if (found == blocks_.end()) {
      found = blocks_.insert(found, std::make_shared<Block>(range));
      block_bytes_ += size;
    }
    blocks_.splice(blocks_.end(), blocks_, found);
    const std::shared_ptr<Block> block = *found;
    blocks_.remove_if([this](const std::shared_ptr<Block>& old) {
      mutex_.AssertHeld();
      if (block_bytes_ <= IndexRoom() || old.use_count() > 1) return false;
      block_bytes_ -= old->range.size();
      return true;
    });
    lock.unlock();
    const LockAside reading(block->mutex);
    if (!block->bytes) block->bytes = file.ReadString(offset, size);
    return *block->bytes;
  }

  Slot& SlotOf(int64_t index) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return slots_[index % std::ssize(slots_)];
  }

  absl::StatusOr<hdf5::Chunk> Find(const StorageFile& file, int64_t index) const {
    Lock lock(mutex_);
    slots_.resize(std::min(ChunkCount(), kRememberedChunks));
    WaitAside(mutex_, answered_, [&] {
      mutex_.AssertHeld();
      return index < asked_ahead_.begin || index >= asked_ahead_.end;
    });
    if (SlotOf(index).index == index) return SlotOf(index).chunk;
    int64_t run = 0;
    while (run < std::min(index, kRememberedChunks / 4) &&
           SlotOf(index - run - 1).index == index - run - 1) {
      ++run;
    }
    const bool ahead = run >= kShortestRunOfChunks && asked_ahead_.empty();
    const int64_t count = ahead ? std::min(run, ChunkCount() - index) : 1;
    if (ahead) asked_ahead_ = {index, index + count};
    lock.unlock();
    const absl::Cleanup let_others_look = [&] {
      const Lock again(mutex_);
      if (ahead) asked_ahead_ = {};
      answered_.notify_all();
    };
    absl::StatusOr<std::vector<hdf5::Chunk>> chunks = Ask(file, index, count);
    // Damage to a chunk that may never be wanted is no error yet.
    if (!chunks.ok() && count > 1 && !IsInterruption(chunks.status())) chunks = Ask(file, index, 1);
    RETURN_IF_ERROR(chunks.status());
    const Lock again(mutex_);
    for (const hdf5::Chunk& chunk : *chunks) {
      SlotOf(index) = {index, chunk};
      ++index;
    }
    return chunks->front();
  }

  absl::StatusOr<std::vector<hdf5::Chunk>> Ask(const StorageFile& file, int64_t first,
                                               int64_t count) const {
    hdf5::Question question{.kind = hdf5::Question::Kind::kLocate,
                            .name = path_,
                            .first_chunk = first,
                            .chunk_count = count,
                            .file = file_number_};
    for (size_t axis = 0; axis < shape_.size(); ++axis) question.grid.push_back(ChunksAlong(axis));
    std::vector<hdf5::Chunk> chunks;
    while (true) {
      ASSIGN_OR_RETURN(const hdf5::Answer answer, AskHdf5Helper(file, question));
      if (const int64_t found = std::ssize(answer.chunks);
          found > 0 && found <= question.chunk_count) {
        chunks.insert(chunks.end(), answer.chunks.begin(), answer.chunks.end());
        if ((question.chunk_count -= found) == 0) return chunks;
        question.first_chunk += found;
        question.blocks.clear();
        question.may_wait = false;
      }
      const auto [offset, size] = answer.needed;
      if (question.may_wait || offset < 0 || size <= 0 || size > file.size() - offset) {
        return Error(Reason::kFileUnreadable, "the dataset's index is damaged");
      }
      question.may_wait = size > kLargestIndexBlock || question.blocks.size() == kMostIndexBlocks;
      if (question.may_wait) continue;
      ASSIGN_OR_RETURN(std::string bytes, IndexBlock(file, offset, size));
      question.blocks.push_back({offset, std::move(bytes)});
    }
  }

  const std::shared_ptr<const SourceFile> file_;
  const uint64_t file_number_;
  const std::string path_;
  const std::vector<int64_t> shape_;
  const std::vector<int64_t> chunk_shape_;
  mutable Mutex mutex_;
  mutable ByteRange asked_ahead_ ABSL_GUARDED_BY(mutex_);  // the chunks that one thread is finding
  mutable std::condition_variable answered_;
  mutable std::vector<Slot> slots_ ABSL_GUARDED_BY(mutex_);
  mutable std::list<std::shared_ptr<Block>> blocks_ ABSL_GUARDED_BY(mutex_);  // the latest last
  mutable int64_t block_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

std::shared_ptr<const ChunkLocator> MakeHdf5Locator(std::shared_ptr<const SourceFile> file,
                                                    uint64_t file_number,
                                                    const hdf5::Dataset& dataset) {
  return std::make_shared<Hdf5Locator>(std::move(file), file_number, dataset);
}

}  // namespace restride::internal
