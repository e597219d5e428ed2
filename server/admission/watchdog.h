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
// the peer uses credit up, and bytes that move earn it back. It also gives a heartbeat to calls
// that are busy for long. Thread-safe.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  // The slowest transfer that can go on for ever.
  static constexpr int64_t kMinBytesPerSecond = 64 << 10;

  class Heartbeat;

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
    Heartbeat* heartbeat_ ABSL_GUARDED_BY(watchdog_.mutex_) = nullptr;
  };

  // While it lives, `beat` runs whenever the call has been silent for a while. That may block on
  // the peer, so it gets a thread of its own, which most calls end too soon to need.
  class Heartbeat {
   public:
    Heartbeat(Watch& watch, Clock::time_point silent_since, std::function<void()> beat);
    // Waits for a beat that is under way, which counts as waiting for the peer.
    ~Heartbeat();

    Heartbeat(const Heartbeat&) = delete;
    Heartbeat& operator=(const Heartbeat&) = delete;

   private:
    friend class Watch;

    // With the watchdog's mutex held.
    void StartIfDue(Clock::time_point now);

    Watch& watch_;
    const Clock::time_point due_;
    const std::function<void()> beat_;
    std::jthread thread_;
  };

  Watchdog(const Options& options, Admission& admission);

 private:
  Admission& admission_;
  const Clock::duration stall_timeout_;
  const Clock::duration queue_timeout_;
  const std::chrono::milliseconds between_beats_;
  internal::Mutex mutex_;
  std::list<Watch*> watches_ ABSL_GUARDED_BY(mutex_);
  const std::jthread thread_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_ADMISSION_WATCHDOG_H_
