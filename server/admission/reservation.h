#ifndef RESTRIDE_SERVER_ADMISSION_RESERVATION_H_
#define RESTRIDE_SERVER_ADMISSION_RESERVATION_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "server/admission/admission.h"
#include "server/telemetry/account.h"

namespace restride::server {

// All the memory of one call. It begins as the call's reading slot, which covers a little, and
// grows as the call learns what it needs. Thread-safe.
class Reservation {
 public:
  // The admission and the account must outlive it.
  Reservation(Admission& admission, Account& account, std::function<bool()> cancelled)
      : admission_(admission), account_(account), cancelled_(std::move(cancelled)) {}

  // Once a first message of `bytes` has been read in `slot`.
  void Begin(Ticket ticket, Permit slot, int64_t bytes);

  // What the call holds.
  int64_t bytes() const;

  // The call is about to hold `bytes` more until it ends, and `for_a_while` beside all that. If
  // that is more than it has, it gives up what it has and queues for the whole. Anything that takes
  // a while also makes it leave its slot, which other calls need to be read.
  absl::Status Grow(int64_t bytes, int64_t for_a_while = 0);

  // The same for what the call can do without: it never queues, and is false if there is no room.
  bool TryGrow(int64_t bytes);

  // For what has turned out not to be needed. Others can have it once the call commits.
  void Shrink(int64_t bytes);

  // Before the work begins: grows by `bytes`, and gives back whatever the call does not hold.
  absl::Status Commit(int64_t bytes);

  // For a call that replies without a Commit, so that a slow peer holds up nobody.
  void EndUnlessCommitted();

 private:
  // Exchanges all permits for one of `bytes`.
  absl::Status Queue(int64_t bytes, int64_t in_memory_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  enum class State : uint8_t { kInSlot, kGrowing, kCommitted };

  Admission& admission_;
  Account& account_;
  const std::function<bool()> cancelled_;
  mutable internal::Mutex mutex_;
  Ticket ticket_ ABSL_GUARDED_BY(mutex_){};
  State state_ ABSL_GUARDED_BY(mutex_) = State::kInSlot;
  Permit permit_ ABSL_GUARDED_BY(mutex_);
  std::vector<Permit> additions_ ABSL_GUARDED_BY(mutex_);
  int64_t message_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t granted_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_ADMISSION_RESERVATION_H_
