#ifndef RESTRIDE_FORMATS_ZARR_INDEX_CACHE_H_
#define RESTRIDE_FORMATS_ZARR_INDEX_CACHE_H_

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/buffer.h"
#include "base/mutex.h"
#include "storage/storage.h"

namespace restride::internal {

struct ShardIndexBytes {
  FileState state;  // of the shard, since the index is right for no other
  Buffer bytes;     // none if the shard was never written
  std::shared_ptr<const StorageFile> pinned{};  // the shard, if it costs nothing to keep open
};

// The indexes of the shards that one call has used last. Thread-safe.
class IndexCache {
 public:
  // Beside its bytes.
  static constexpr int64_t kBytesPerIndex = 320;

  explicit IndexCache(int64_t capacity) : capacity_(capacity) {}

  // The index of a shard, which `read` gets if need be. This waits while another thread reads it,
  // or while all the room is taken by reads, so let go of the result soon.
  absl::StatusOr<std::shared_ptr<const ShardIndexBytes>> Get(
      int64_t shard, absl::FunctionRef<absl::StatusOr<ShardIndexBytes>()> read);

  // Whether it has the index, or will soon.
  bool Has(int64_t shard);

 private:
  struct Item {
    int64_t shard;
    std::shared_ptr<const ShardIndexBytes> index{};  // null while it is read
  };

  bool MakeRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t capacity_;
  Mutex mutex_;
  std::condition_variable changed_;
  absl::Status failure_
      ABSL_GUARDED_BY(mutex_);  // so that not each thread waits for storage in turn
  std::list<Item> items_ ABSL_GUARDED_BY(mutex_);  // the most recently used last
  absl::flat_hash_map<int64_t, std::list<Item>::iterator> by_shard_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_ZARR_INDEX_CACHE_H_
