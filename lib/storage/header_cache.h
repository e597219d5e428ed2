#ifndef RESTRIDE_STORAGE_HEADER_CACHE_H_
#define RESTRIDE_STORAGE_HEADER_CACHE_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <utility>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "storage/storage.h"

namespace restride::internal {

// What was read from one file or folder. Immutable, and holds nothing open.
class Cacheable {
 public:
  virtual ~Cacheable() = default;
  virtual int64_t memory_bytes() const = 0;
};

// Keeps parsed headers, and the names in folders, from call to call. An item is found only for the
// very state that it was read from. The least recently used go first. Thread-safe.
class HeaderCache {
 public:
  // A smaller item is taken to be cheap to read again.
  static constexpr int64_t kMinItemBytes = 16 << 10;

  explicit HeaderCache(int64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  int64_t capacity_bytes() const { return capacity_bytes_; }

  // Null if there is none.
  std::shared_ptr<const Cacheable> Find(const FileState& state);

  // `read_at` is a time before the reading began. The item is not kept if it is cheap to read
  // again, too large, or from a file so fresh that another write might leave its state the same.
  void Offer(const FileState& state, absl::Time read_at, std::shared_ptr<const Cacheable> item);

 private:
  struct Slot {
    FileState state;
    absl::Time kept_at;  // after the reading, which for a large tar may outlast the age limit
    std::shared_ptr<const Cacheable> item;
  };
  using Slots = std::list<Slot>;

  // Into `dropped`, which the caller frees once the lock is released.
  void Drop(Slots::iterator slot, Slots& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t capacity_bytes_;
  Mutex mutex_;
  Slots slots_ ABSL_GUARDED_BY(mutex_);  // the most recently used first
  std::map<std::pair<uint64_t, uint64_t>, Slots::iterator> by_identity_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_HEADER_CACHE_H_
