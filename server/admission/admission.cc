#include "server/admission/admission.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/errors.h"

namespace restride::server {
namespace {

constexpr int64_t kReserveDivisor = 16;
// The last is for small senders, since a new client may send nothing at all.
constexpr int64_t kReservedSlots = 2;
constexpr int64_t kMaxSmallRequestBytes = 2 << 20;  // our clients send up to 1 MiB of data
constexpr size_t kMaxRememberedClients = 1 << 14;

int64_t ReadingSlots(const Options& options) {
  return std::clamp<int64_t>(options.memory_budget / 8 / options.max_message_size, 3, 64) + 1;
}

}  // namespace

using internal::Error;
using internal::Lock;
using internal::Reason;

Admission::Admission(const Options& options)
    : max_message_size_(options.max_message_size),
      queue_timeout_(options.queue_timeout),
      calls_(options.max_calls, (options.max_calls + kReserveDivisor - 2) / kReserveDivisor),
      reading_slots_(ReadingSlots(options), kReservedSlots),
      memory_(options.memory_budget, options.memory_budget / kReserveDivisor),
      queued_requests_(options.memory_budget / 8, options.memory_budget / 8 / kReserveDivisor) {}

Ticket Admission::TicketFor(std::string_view client) {
  return {std::hash<std::string_view>()(client), arrivals_++};
}

absl::StatusOr<Permit> Admission::Enter(Ticket ticket, Cancelled cancelled) {
  // A call that waits has a thread, so only one that is owed a place may.
  const bool waits = calls_.IsWithinShare(ticket.client, 1) && calls_.waiting() < calls_.capacity();
  const absl::Duration patience = waits ? queue_timeout_ : absl::ZeroDuration();
  if (Permit permit = calls_.Take({ticket}, patience, cancelled)) return permit;
  return Error(Reason::kBusy,
               "the server is at its limit of %d calls (--max-calls), or this client at its share "
               "of them; try again",
               calls_.capacity());
}

absl::StatusOr<Permit> Admission::TakeReadingSlot(Ticket ticket, Cancelled cancelled) {
  // Among equals, small senders go first and large ones last. A new client may be either, and the
  // newest of those goes first, or one small call would wait for a whole burst of large ones.
  int64_t rank = -ticket.arrival;
  {
    const Lock lock(mutex_);
    const auto found = last_request_was_small_.find(ticket.client);
    if (found != last_request_was_small_.end()) rank = found->second ? INT64_MIN : INT64_MAX;
  }
  const Shares::Request request{ticket, 1, rank, rank == INT64_MIN};
  if (Permit permit = reading_slots_.Take(request, queue_timeout_, cancelled)) return permit;
  // Or its retries would pass for new.
  if (rank == -ticket.arrival) RecordRequest(ticket, INT64_MAX);
  return Error(Reason::kBusy, "the server is busy reading other requests; try again");
}

void Admission::RecordRequest(Ticket ticket, int64_t bytes) {
  const Lock lock(mutex_);
  // gRPC does not say when a connection ends. A live one is back with its next call.
  if (last_request_was_small_.size() >= kMaxRememberedClients) last_request_was_small_.clear();
  last_request_was_small_[ticket.client] = bytes <= kMaxSmallRequestBytes;
}

Permit Admission::TryReserveForSlowSender(Ticket ticket) {
  if (memory_.used() + max_message_size_ > memory_.most_for_one() / 2) return nullptr;
  return memory_.TryTake({ticket, max_message_size_});
}

absl::StatusOr<Permit> Admission::Reserve(Ticket ticket, int64_t bytes, int64_t held_bytes,
                                          Permit former, Cancelled cancelled) {
  if (bytes > memory_.most_for_one()) {
    return Error(Reason::kOverMemoryBudget,
                 "the call needs %d bytes of memory; one call may have %d of the budget of %d "
                 "(--memory-budget)",
                 bytes, memory_.most_for_one(), memory_.capacity());
  }
  const Permit in_queue = queued_requests_.TryTake(
      {ticket, std::clamp<int64_t>(held_bytes, 1, queued_requests_.most_for_one())});
  if (Permit permit = memory_.Take({ticket, std::max<int64_t>(bytes, 1)},
                                   in_queue ? queue_timeout_ : absl::ZeroDuration(), cancelled,
                                   std::move(former))) {
    return permit;
  }
  return Error(Reason::kBusy, "the server has no room now for a call of %d bytes; try again",
               bytes);
}

}  // namespace restride::server
