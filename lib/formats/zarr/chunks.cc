#include "formats/zarr/chunks.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/stand_in.h"
#include "formats/zarr/index_cache.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

// A call keeps this much of an array's indexes, but at least those that meet at a corner in 3-D.
constexpr int64_t kKeptIndexBytes = 2 << 20;
constexpr int64_t kFewestKeptIndexes = 8;

// Of an array's folder, to see how its files are named.
constexpr int kSampledNames = 256;

using LocatedChunk = absl::StatusOr<std::optional<StoredChunk>>;

// One way to name files by their place in a grid.
struct KeyEncoding {
  std::string KeyOf(absl::Span<const int64_t> position) const {
    if (position.empty()) return prefixed ? "c" : "0";
    const std::string between(1, separator);
    return (prefixed ? "c" + between : "") + absl::StrJoin(position, between);
  }

  // What it puts in the array's folder, with 0 for every number.
  std::string NamePattern(size_t rank) const {
    const std::string key = KeyOf(Shape(rank, 0));
    return key.substr(0, key.find('/'));
  }

  bool prefixed;
  char separator;
};
constexpr KeyEncoding kKeyEncodings[] = {{false, '.'}, {false, '/'}, {true, '.'}, {true, '/'}};

std::string WithZeroForNumbers(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    if (!absl::ascii_isdigit(letter)) {
      pattern += letter;
    } else if (!pattern.ends_with('0')) {
      pattern += '0';
    }
  }
  return pattern;
}

// The files of one array, by their place in its grid. Thread-safe.
class ZarrKeys {
 public:
  ZarrKeys(const Storage& storage, std::string folder, const ZarrFiles& files)
      : storage_(storage), folder_(std::move(folder)), encoding_{files.prefixed, files.separator} {}

  std::string KeyOf(absl::Span<const int64_t> position) const { return encoding_.KeyOf(position); }

  Pending<OpenResult> BeginOpen(absl::Span<const int64_t> position, FirstRead first) const {
    return storage_.BeginOpen(PathOf(position), std::move(first));
  }

  // Given what opening it has found. Null if it was never written.
  absl::StatusOr<std::shared_ptr<const StorageFile>> Written(absl::Span<const int64_t> position,
                                                             OpenResult file) const {
    if (!absl::IsNotFound(file.status())) return file;
    RETURN_IF_ERROR(storage_.CheckAbsent(PathOf(position)));
    RETURN_IF_ERROR(CheckNotMisnamed(position));
    return nullptr;
  }

  // Fails unless it is as it was.
  OpenResult Reopen(absl::Span<const int64_t> position, const FileState& earlier) const {
    OpenResult file = storage_.Open(PathOf(position), &earlier);
    if (file.ok() ? SameContent(earlier, (*file)->state()) : !absl::IsNotFound(file.status())) {
      return file;
    }
    return ChangedWhileRead();
  }

 private:
  std::string PathOf(absl::Span<const int64_t> position) const {
    return JoinPath(folder_, KeyOf(position));
  }

  absl::Status CheckNotMisnamed(absl::Span<const int64_t> position) const {
    ASSIGN_OR_RETURN(const std::vector<KeyEncoding> others, OtherEncodings(position.size()));
    for (const KeyEncoding& other : others) {
      const std::string key = other.KeyOf(position);
      const OpenResult file = storage_.Open(JoinPath(folder_, key), nullptr);
      if (IsInterruption(file.status())) return file.status();
      if (!file.ok()) continue;
      return Error(Reason::kFileUnreadable,
                   "it is absent, but %s is there, so the metadata names the files wrongly; "
                   "correct its dimension_separator, or in Zarr 3 its chunk_key_encoding",
                   Quoted(key));
    }
    return absl::OkStatus();
  }

  // Those of which the folder shows a sign. One look at it spares a sparse array three more
  // searches for each chunk that it lacks.
  absl::StatusOr<std::vector<KeyEncoding>> OtherEncodings(size_t rank) const {
    const LockAside lock(mutex_);
    if (others_) return *others_;
    std::vector<std::string> patterns;
    absl::Status listed = storage_.Scan(folder_, [&](std::string_view name, bool /*is_file*/) {
      patterns.push_back(WithZeroForNumbers(name));
      return std::ssize(patterns) < kSampledNames ? absl::OkStatus() : absl::CancelledError();
    });
    // A folder may let its files be opened, and not be listed.
    const bool unknown = !listed.ok() && std::ssize(patterns) < kSampledNames;
    if (unknown && IsInterruption(listed) && !absl::IsFailedPrecondition(listed)) return listed;
    others_.emplace();
    for (const KeyEncoding& other : kKeyEncodings) {
      const std::string pattern = other.NamePattern(rank);
      if (pattern != encoding_.NamePattern(rank) &&
          (unknown || std::ranges::count(patterns, pattern) > 0)) {
        others_->push_back(other);
      }
    }
    return *others_;
  }

  const Storage& storage_;
  const std::string folder_;
  const KeyEncoding encoding_;
  mutable Mutex mutex_;
  mutable std::optional<std::vector<KeyEncoding>> others_ ABSL_GUARDED_BY(mutex_);
};

class ZarrChunkLocator final : public ChunkLocator {
 public:
  ZarrChunkLocator(const Storage& storage, std::string folder, const ZarrFiles& files)
      : keys_(storage, std::move(folder), files) {}

  absl::StatusOr<std::optional<StoredChunk>> Locate(
      absl::Span<const int64_t> position) const override {
    return BeginLocate({position.begin(), position.end()}, {})();
  }

  Pending<LocatedChunk> BeginLocate(Shape position, const FirstRead& whole) const override {
    Pending<OpenResult> opening = keys_.BeginOpen(position, whole);
    return [this, position = std::move(position),
            opening = std::move(opening)]() mutable -> LocatedChunk {
      const auto file = keys_.Written(position, opening());
      if (!file.ok()) return Annotate(file.status(), "file " + Quoted(keys_.KeyOf(position)));
      if (!*file) return std::nullopt;
      return StoredChunk{*file, 0, (*file)->size()};
    };
  }

 private:
  const ZarrKeys keys_;
};

class ZarrShardLocator final : public ChunkLocator {
 public:
  ZarrShardLocator(const Storage& storage, std::string folder, const ZarrFiles& files,
                   const ChunkedArray& array)
      : keys_(storage, std::move(folder), files),
        shards_(*files.shards),
        shards_along_(array.spec.shape),
        index_bytes_((ElementCount(shards_.chunks_along) * kEntryBytes) +
                     (shards_.checksummed ? 4 : 0)),
        item_bytes_(Buffer::Footprint(index_bytes_) + IndexCache::kBytesPerIndex) {
    for (size_t axis = 0; axis < shards_along_.size(); ++axis) {
      shards_along_[axis] =
          CeilDiv(shards_along_[axis], array.chunk_shape[axis] * shards_.chunks_along[axis]);
    }
    const int64_t kept = std::min(std::max(kKeptIndexBytes / item_bytes_, kFewestKeptIndexes),
                                  ByteCount({Dtype::kUint8, shards_along_}).value_or(INT64_MAX));
    most_begun_ = storage.profile().overlaps ? kept : 0;
    memory_bytes_ = (kept + most_begun_) * item_bytes_;
    indexes_.emplace(kept);
  }

  int64_t memory_bytes() const override { return memory_bytes_; }

  absl::StatusOr<std::optional<StoredChunk>> Locate(
      absl::Span<const int64_t> position) const override {
    const Place place = PlaceOf(position);
    LocatedChunk chunk = FindInShard(place);
    if (!chunk.ok()) return Annotate(chunk.status(), "shard " + Quoted(keys_.KeyOf(place.shard)));
    return chunk;
  }

  Pending<LocatedChunk> BeginLocate(Shape position, const FirstRead& whole) const override {
    if (most_begun_ > 0) {
      const Place place = PlaceOf(position);
      const Lock lock(mutex_);
      if (std::ssize(begun_) < most_begun_ && !begun_.contains(place.number) &&
          !indexes_->Has(place.number)) {
        begun_[place.number] = BeginShard(place.shard, false);
      }
    }
    return ChunkLocator::BeginLocate(std::move(position), whole);
  }

 private:
  using Entry = std::array<uint64_t, 2>;  // offset and size
  static constexpr int64_t kEntryBytes = sizeof(Entry);

  // Of a chunk.
  struct Place {
    Shape shard;
    int64_t number = 0;  // of the shard
    int64_t entry = 0;   // of its index
  };

  Place PlaceOf(absl::Span<const int64_t> position) const {
    Place place{Shape(position.size())};
    for (const int axis : shards_.axis_order) {
      const int64_t along = shards_.chunks_along[axis];
      place.shard[axis] = position[axis] / along;
      place.number = (place.number * shards_along_[axis]) + place.shard[axis];
      place.entry = (place.entry * along) + (position[axis] % along);
    }
    return place;
  }

  Pending<OpenResult> BeginShard(const Shape& shard, bool is_awaited) const {
    return keys_.BeginOpen(shard, {.offset = shards_.index_first ? 0 : -index_bytes_,
                                   .bytes = index_bytes_,
                                   .is_awaited = is_awaited});
  }

  absl::StatusOr<std::shared_ptr<const StorageFile>> OpenShard(const Place& place) const {
    Lock lock(mutex_);
    auto begun = begun_.extract(place.number);
    lock.unlock();
    return keys_.Written(place.shard, begun ? begun.mapped()() : BeginShard(place.shard, true)());
  }

  LocatedChunk FindInShard(const Place& place) const {
    std::shared_ptr<const StorageFile> file;
    const auto read = [&]() -> absl::StatusOr<ShardIndexBytes> {
      ASSIGN_OR_RETURN(file, OpenShard(place));
      if (!file) return ShardIndexBytes{};
      ASSIGN_OR_RETURN(ShardIndexBytes index, ReadIndex(*file));
      // This one does not hold the index a second time.
      if (index.state.pinned()) {
        ASSIGN_OR_RETURN(index.pinned, keys_.Reopen(place.shard, index.state));
      }
      return index;
    };
    ASSIGN_OR_RETURN(const std::shared_ptr<const ShardIndexBytes> index,
                     indexes_->Get(place.number, read));
    if (index->bytes.size() == 0) return std::nullopt;
    Entry words{};
    std::memcpy(words.data(), index->bytes.data() + (place.entry * kEntryBytes), kEntryBytes);
    if (words == Entry{UINT64_MAX, UINT64_MAX}) return std::nullopt;
    if (index->pinned) file = index->pinned;
    if (!file) {
      ASSIGN_OR_RETURN(file, keys_.Reopen(place.shard, index->state));
    }
    for (uint64_t& word : words) word = shards_.big_endian ? __builtin_bswap64(word) : word;
    return StoredChunk{std::move(file), static_cast<int64_t>(words[0]),
                       static_cast<int64_t>(words[1])};
  }

  absl::StatusOr<ShardIndexBytes> ReadIndex(const StorageFile& file) const {
    if (file.size() < index_bytes_) {
      return Error(Reason::kFileUnreadable,
                   "the file is truncated: it has %d bytes, and its index alone takes %d",
                   file.size(), index_bytes_);
    }
    ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(index_bytes_));
    const absl::Span<std::byte> index = bytes.span();
    RETURN_IF_ERROR(file.ReadAt(shards_.index_first ? 0 : file.size() - index_bytes_, index));
    if (shards_.checksummed) RETURN_IF_ERROR(Annotate(DecodeCrc32c(index, {}).status(), "index"));
    return ShardIndexBytes{file.state(), std::move(bytes)};
  }

  const ZarrKeys keys_;
  const ZarrShards shards_;
  Shape shards_along_;
  const int64_t index_bytes_;
  const int64_t item_bytes_;
  int64_t memory_bytes_ = 0;
  mutable std::optional<IndexCache> indexes_;
  int64_t most_begun_ = 0;
  mutable Mutex mutex_;
  // Shards that are being opened, each with its index, by their numbers.
  mutable std::map<int64_t, Pending<OpenResult>> begun_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<const ChunkLocator> MakeZarrLocator(const Storage& storage, std::string folder,
                                                    const ZarrArray& array) {
  const ZarrFiles& files = array.files;
  if (!files.shards) return std::make_shared<ZarrChunkLocator>(storage, std::move(folder), files);
  return std::make_shared<ZarrShardLocator>(storage, std::move(folder), files, array.chunked);
}

}  // namespace restride::internal
