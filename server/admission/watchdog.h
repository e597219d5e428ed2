#ifndef RESTRIDE_SERVER_ADMISSION_WATCHDOG_H_
#define RESTRIDE_SERVER_ADMISSION_WATCHDOG_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <thread>

#include "base/mutex.h"
#include "server/admission/admission.h"

namespace restride::server {

// Evicts peers that stall or trickle. Each call has the stall timeout as its credit. Waiting for
// the peer uses credit up, and bytes that move earn it back. Thread-safe.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  // The slowest transfer that can go on for ever.
  static constexpr int64_t kMinBytesPerSecond = 64 << 10;

  // One call. Its own thread uses it.
  class Watch {
   public:
    // `evict` must make the wait end. It runs on the watchdog's thread, at most once.
    Watch(Watchdog& watchdog, std::function<void()> evict);
    ~Watch();

    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    // Until EndWait the watchdog may exchange `slot`, a reading slot or null, for other memory.
    void BeginWait(Permit* slot = nullptr, Ticket ticket = {});
    void EndWait(int64_t bytes_moved);
    bool evicted() const;

   private:
    friend class Watchdog;

    // With the watchdog's mutex held.
    void Inspect(Clock::time_point now);

    Watchdog& watchdog_;
    const std::function<void()> evict_;
    std::list<Watch*>::iterator entry_ ABSL_GUARDED_BY(watchdog_.mutex_);
    Clock::duration credit_ ABSL_GUARDED_BY(watchdog_.mutex_);
    std::optional<Clock::time_point> waiting_since_ ABSL_GUARDED_BY(watchdog_.mutex_);
    Permit* slot_ ABSL_GUARDED_BY(watchdog_.mutex_) = nullptr;
    Ticket ticket_ ABSL_GUARDED_BY(watchdog_.mutex_){};
    bool evicted_ ABSL_GUARDED_BY(watchdog_.mutex_) = false;
  };

  Watchdog(const Options& options, Admission& admission);

 private:
  Admission& admission_;
  const Clock::duration stall_timeout_;
  const Clock::duration queue_timeout_;
  internal::Mutex mutex_;
  std::list<Watch*> watches_ ABSL_GUARDED_BY(mutex_);
  const std::jthread thread_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_ADMISSION_WATCHDOG_H_
