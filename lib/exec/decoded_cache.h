#ifndef RESTRIDE_EXEC_DECODED_CACHE_H_
#define RESTRIDE_EXEC_DECODED_CACHE_H_

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/buffer.h"
#include "base/mutex.h"

namespace restride::internal {

// Holds what one call has decoded, so that reads of neighbouring ranges decode once. The least
// recently used makes way. Thread-safe.
class DecodedCache {
 public:
  // Beside its buffer.
  static constexpr int64_t kBytesPerItem = 192;

  // Whose item it is, and which of them.
  struct Key {
    // NOLINTNEXTLINE(google-explicit-constructor): most owners have one item.
    Key(const void* whose, int64_t which = 0) : id(whose, which) {}
    std::pair<const void*, int64_t> id;
  };

  // Before the first Get. It is at least the `bytes` of any item.
  void set_capacity(int64_t bytes) { capacity_ = bytes; }

  // The item that `key` stands for, which `decode` makes if need be, within `bytes` of memory. It
  // stays while the result is held. This waits while another thread decodes the item, or holds the
  // room for it, so a thread may hold only one item at a time.
  absl::StatusOr<std::shared_ptr<const std::byte>> Get(
      Key key, int64_t bytes, absl::FunctionRef<absl::StatusOr<Buffer>()> decode);

  // The same, but only if the item is ready. It never waits.
  std::optional<std::shared_ptr<const std::byte>> Find(Key key);

  // Runs `decode` once fewer than `threads` others do, however many have fetched their input.
  absl::StatusOr<Buffer> InTurn(int threads, absl::FunctionRef<absl::StatusOr<Buffer>()> decode);

 private:
  struct Item {
    Key key;
    int64_t bytes;
    int users = 0;
    bool ready = false;
    Buffer buffer{};
  };
  using Items = std::list<Item>;

  bool MakeRoom(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Use(Items::iterator item) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Of an item in use, which it releases when it ends, or if it throws.
  std::shared_ptr<Item> Handle(Items::iterator item) ABSL_LOCKS_EXCLUDED(mutex_);
  void Release(Items::iterator item);

  int64_t capacity_ = 0;
  Mutex mutex_;
  std::condition_variable changed_;
  Items items_ ABSL_GUARDED_BY(mutex_);  // the most recently used first
  absl::flat_hash_map<std::pair<const void*, int64_t>, Items::iterator> by_key_
      ABSL_GUARDED_BY(mutex_);
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  std::condition_variable turn_ended_;
  int in_turn_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_DECODED_CACHE_H_
