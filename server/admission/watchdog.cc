#include "server/admission/watchdog.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "server/periodic.h"

namespace restride::server {
namespace {

constexpr std::chrono::milliseconds kTick(50);
// Well within the minute of silence that proxies tend to allow.
constexpr std::chrono::milliseconds kMostBetweenBeats(10'000);

}  // namespace

Watchdog::Watch::Watch(Watchdog& watchdog, std::function<void()> evict)
    : watchdog_(watchdog), evict_(std::move(evict)), credit_(watchdog.stall_timeout_) {
  const internal::Lock lock(watchdog_.mutex_);
  entry_ = watchdog_.watches_.insert(watchdog_.watches_.end(), this);
}

Watchdog::Watch::~Watch() {
  const internal::Lock lock(watchdog_.mutex_);
  watchdog_.watches_.erase(entry_);
}

void Watchdog::Watch::BeginWait(Permit* slot, Ticket ticket) {
  const internal::Lock lock(watchdog_.mutex_);
  waiting_since_ = Clock::now();
  slot_ = slot;
  ticket_ = ticket;
}

void Watchdog::Watch::EndWait(int64_t bytes_moved) {
  const internal::Lock lock(watchdog_.mutex_);
  const std::chrono::microseconds earned(bytes_moved * 1'000'000 / kMinBytesPerSecond);
  const Clock::time_point now = Clock::now();
  credit_ =
      std::min(credit_ - (now - waiting_since_.value_or(now)) + earned, watchdog_.stall_timeout_);
  waiting_since_.reset();
}

bool Watchdog::Watch::evicted() const {
  const internal::Lock lock(watchdog_.mutex_);
  return evicted_;
}

Watchdog::Heartbeat::Heartbeat(Watch& watch, Clock::time_point silent_since,
                               std::function<void()> beat)
    : watch_(watch), due_(silent_since + watch.watchdog_.between_beats_), beat_(std::move(beat)) {
  const internal::Lock lock(watch_.watchdog_.mutex_);
  watch_.heartbeat_ = this;
}

Watchdog::Heartbeat::~Heartbeat() {
  {
    const internal::Lock lock(watch_.watchdog_.mutex_);
    watch_.heartbeat_ = nullptr;
  }
  if (!thread_.joinable()) return;
  watch_.BeginWait();
  thread_.request_stop();
  thread_.join();
  watch_.EndWait(0);
}

void Watchdog::Heartbeat::StartIfDue(Clock::time_point now) {
  if (now < due_ || thread_.joinable()) return;
  try {
    thread_ = RunNowAndPeriodically(watch_.watchdog_.between_beats_, beat_);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the next tick tries again
  }
}

Watchdog::Watchdog(const Options& options, Admission& admission)
    : admission_(admission),
      stall_timeout_(absl::ToChronoNanoseconds(options.stall_timeout)),
      queue_timeout_(absl::ToChronoNanoseconds(options.queue_timeout)),
      between_beats_(std::clamp(absl::ToChronoMilliseconds(options.stall_timeout / 3), kTick,
                                kMostBetweenBeats)),
      thread_(RunPeriodically(kTick, [this] {
        const internal::Lock lock(mutex_);
        const Clock::time_point now = Clock::now();
        for (Watch* watch : watches_) watch->Inspect(now);
      })) {}

void Watchdog::Watch::Inspect(Clock::time_point now) {
  watchdog_.mutex_.AssertHeld();
  if (heartbeat_ != nullptr) heartbeat_->StartIfDue(now);
  if (!waiting_since_ || evicted_) return;
  const Clock::duration waited = now - *waiting_since_;
  evicted_ = waited > credit_;
  // Reading slots are few, so a slow sender gives way to others: for memory from the budget if
  // there is plenty, and otherwise for good.
  Admission& admission = watchdog_.admission_;
  if (slot_ != nullptr && waited > 2 * kTick && admission.reading_slots_wanted()) {
    if (Permit memory = admission.TryReserveForSlowSender(ticket_)) {
      *std::exchange(slot_, nullptr) = std::move(memory);
    } else if (waited >
               std::max<Clock::duration>(watchdog_.queue_timeout_, std::chrono::seconds(1))) {
      evicted_ = true;
    }
  }
  if (evicted_) evict_();
}

}  // namespace restride::server
