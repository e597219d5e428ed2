#ifndef RESTRIDE_BASE_STOP_TOKEN_H_
#define RESTRIDE_BASE_STOP_TOKEN_H_

#include <atomic>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "base/mutex.h"

namespace restride::internal {

// Tells long work that nobody wants it any more. Thread-safe.
class StopToken {
 public:
  // `poll` may be slow. It runs every few milliseconds at most, on one thread at a time.
  explicit StopToken(std::function<absl::Status()> poll);

  // The first error of `poll`, from then on. It costs a few nanoseconds, so any loop can ask.
  absl::Status Check() const;

 private:
  const std::function<absl::Status()> poll_;
  mutable std::atomic<int64_t> next_poll_millis_;
  mutable Mutex mutex_;
  mutable absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal

#endif  // RESTRIDE_BASE_STOP_TOKEN_H_
