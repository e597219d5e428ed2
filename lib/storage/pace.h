#ifndef RESTRIDE_STORAGE_PACE_H_
#define RESTRIDE_STORAGE_PACE_H_

#include <atomic>
#include <chrono>
#include <cstdint>

#include "storage/waiter.h"

namespace restride::internal {

// What one call has learnt of how soon this machine's files answer. Thread-safe.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;

  // Anything that takes longer has waited for something.
  static constexpr std::chrono::microseconds kLongestQuick{250};

  // Times work that is not meant to block. Some does all the same, as when a scanner has to allow
  // each open. After that, nothing more is attempted.
  class Attempt {
   public:
    explicit Attempt(const Pace& pace, int64_t bytes = 0);
    ~Attempt();
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;

   private:
    const Pace& pace_;
    const int64_t sleeps_;  // of this thread so far; counted only after a slow attempt, else -1
    const Clock::time_point due_;
  };

  explicit Pace(const Waiter& waiter) : waiter_(waiter) {}

  const Waiter& waiter() const { return waiter_; }
  bool may_attempt() const { return !misled_.load(std::memory_order_relaxed); }
  bool waits() const { return waits_.load(std::memory_order_relaxed); }
  bool suspicious() const { return suspicious_.load(std::memory_order_relaxed); }
  void NoteWait() const { waits_ = true; }

 private:
  const Waiter waiter_;
  mutable std::atomic<bool> waits_ = false;
  mutable std::atomic<bool> suspicious_ = false;
  mutable std::atomic<bool> misled_ = false;
};

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_PACE_H_
