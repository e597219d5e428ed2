#ifndef RESTRIDE_BASE_BUFFER_H_
#define RESTRIDE_BASE_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/mutex.h"

namespace restride::internal {

class BufferPool;

// Uninitialised bytes: they may still hold what an earlier user wrote.
class Buffer {
 public:
  Buffer() = default;

  // `pool` may be null; otherwise it must outlive the buffer.
  static absl::StatusOr<Buffer> Allocate(int64_t size, BufferPool* pool = nullptr);

  // The memory that a buffer of `size` bytes takes up: at most an eighth more.
  static int64_t Footprint(int64_t size);

  std::byte* data() const { return block_.get(); }
  int64_t size() const { return size_; }
  absl::Span<std::byte> span() const { return {data(), static_cast<size_t>(size_)}; }

 private:
  struct Release {
    int64_t footprint;
    BufferPool* pool;
    void operator()(std::byte* block) const;
  };

  std::unique_ptr<std::byte, Release> block_{nullptr, Release{0, nullptr}};
  int64_t size_ = 0;
};

// Keeps freed large buffers for reuse, because faulting in fresh pages costs more than a copy.
// Thread-safe.
class BufferPool {
 public:
  // Idle buffers are dropped, oldest first, while they exceed `max_idle_bytes`, or while they and
  // the buffers in use together exceed `max_total_bytes`.
  BufferPool(int64_t max_idle_bytes, int64_t max_total_bytes);
  ~BufferPool();

  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  int64_t idle_bytes() const;

  struct EndLoan {
    int64_t bytes;
    void operator()(BufferPool* pool) const;
  };
  using Loan = std::unique_ptr<BufferPool, EndLoan>;

  // While the loan lasts, `bytes` that were allocated elsewhere count as in use.
  Loan LendRoom(int64_t bytes);

 private:
  friend class Buffer;

  struct Block {
    std::byte* data;
    int64_t footprint;
  };

  std::byte* Take(int64_t footprint);
  void Give(Block block);
  // Unmaps without the lock, so that other callers need not wait for the kernel.
  void Trim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t max_idle_bytes_;
  const int64_t max_total_bytes_;
  mutable Mutex mutex_;
  std::deque<Block> idle_ ABSL_GUARDED_BY(mutex_);  // oldest first
  int64_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_BASE_BUFFER_H_
