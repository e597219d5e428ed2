#ifndef RESTRIDE_SERVER_ADMISSION_ADMISSION_H_
#define RESTRIDE_SERVER_ADMISSION_ADMISSION_H_

#include <atomic>
#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/admission/shares.h"
#include "server/options.h"

namespace restride::server {

// Decides which calls may go on. A call enters, reads its first message in a reading slot, and then
// reserves memory. Clients share all three by the rule of Shares. Each step is UNAVAILABLE after
// the queue timeout. Thread-safe.
class Admission {
 public:
  using Cancelled = absl::FunctionRef<bool()>;

  explicit Admission(const Options& options);

  // For a call that has just arrived.
  Ticket TicketFor(std::string_view client);

  absl::StatusOr<Permit> Enter(Ticket ticket, Cancelled cancelled);

  // The right to read a message of unknown size. The client's last one is the only hint at that
  // size, so report it.
  absl::StatusOr<Permit> TakeReadingSlot(Ticket ticket, Cancelled cancelled);
  void RecordRequest(Ticket ticket, int64_t bytes);
  bool reading_slots_wanted() const { return reading_slots_.waiting() > 0; }

  // What a slow sender can hold in place of its slot. Null unless memory is plentiful.
  Permit TryReserveForSlowSender(Ticket ticket);

  // Null unless it can be had at once.
  Permit TryReserve(Ticket ticket, int64_t bytes) { return memory_.TryTake({ticket, bytes}); }

  // RESOURCE_EXHAUSTED if `bytes` can never fit. Of those, `held_bytes` are in the call's request
  // already; with too much of that in the queue, a call is refused without a wait. `former` is
  // given up before any wait.
  absl::StatusOr<Permit> Reserve(Ticket ticket, int64_t bytes, int64_t held_bytes, Permit former,
                                 Cancelled cancelled);

  int64_t most_for_one_call() const { return memory_.most_for_one(); }
  int64_t calls() const { return calls_.used(); }
  int64_t reserved_bytes() const { return memory_.used(); }
  int64_t waiting_bytes() const { return memory_.waiting(); }

 private:
  const int64_t max_message_size_;
  const absl::Duration queue_timeout_;
  std::atomic<int64_t> arrivals_ = 0;
  Shares calls_;
  Shares reading_slots_;
  Shares memory_;
  Shares queued_requests_;  // in bytes
  internal::Mutex mutex_;
  // By client. It is bounded, so one may be forgotten.
  std::unordered_map<size_t, bool> last_request_was_small_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_ADMISSION_ADMISSION_H_
