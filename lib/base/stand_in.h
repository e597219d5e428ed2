#ifndef RESTRIDE_BASE_STAND_IN_H_
#define RESTRIDE_BASE_STAND_IN_H_

#include <chrono>
#include <condition_variable>
#include <thread>

#include "base/mutex.h"

namespace restride::internal {

// While it lasts, another thread does this one's work in its ThreadPool, if it belongs to one. So a
// call that is kept waiting takes no thread from the others.
class StandIn {
 public:
  // A shorter wait costs less than starting a thread.
  static constexpr std::chrono::milliseconds kWorthwhileAfter{20};

  class Pool {
   public:
    virtual bool Hire() = 0;  // false if the system has no thread to spare
    virtual void Dismiss() = 0;

   protected:
    ~Pool() = default;
  };

  StandIn();
  ~StandIn();
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

 private:
  Pool* pool_;
};

// Waits for `signal` until `done`, with a stand-in if that takes long.
template <typename Done>
void WaitAside(Mutex& mutex, std::condition_variable& signal, Done done)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  if (done()) return;
  const auto soon = std::chrono::steady_clock::now() + StandIn::kWorthwhileAfter;
  while (mutex.WaitUntil(signal, soon)) {
    if (done()) return;
  }
  const StandIn stand_in;
  while (!done()) mutex.Wait(signal);
}

// A Lock for a mutex whose holder may be waiting for storage.
class ABSL_SCOPED_LOCKABLE LockAside {
 public:
  explicit LockAside(Mutex& mutex)
      ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) ABSL_NO_THREAD_SAFETY_ANALYSIS : mutex_(mutex) {
    for (int tries = 0; tries < 64; ++tries) {
      if (mutex.try_lock()) return;
      std::this_thread::yield();
    }
    const StandIn stand_in;
    mutex.lock();
  }
  ~LockAside() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  LockAside(const LockAside&) = delete;
  LockAside& operator=(const LockAside&) = delete;

 private:
  Mutex& mutex_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_BASE_STAND_IN_H_
