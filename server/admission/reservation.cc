#include "server/admission/reservation.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace restride::server {
namespace {

constexpr int64_t kCoveredBySlotBytes = 1 << 20;  // beside the message

}  // namespace

void Reservation::Begin(Ticket ticket, Permit slot, int64_t bytes) {
  const internal::Lock lock(mutex_);
  ticket_ = ticket;
  permit_ = std::move(slot);
  held_bytes_ = message_bytes_ = bytes;
  granted_bytes_ = bytes + kCoveredBySlotBytes;
}

int64_t Reservation::bytes() const {
  const internal::Lock lock(mutex_);
  return held_bytes_;
}

absl::Status Reservation::Grow(int64_t bytes, int64_t for_a_while) {
  const internal::Lock lock(mutex_);
  // With room to grow, or every part of a batch would queue anew.
  const int64_t slack = (held_bytes_ - message_bytes_) / 4;
  held_bytes_ += bytes;
  const bool leaves_slot = state_ == State::kInSlot && for_a_while > 0;
  if (!leaves_slot && held_bytes_ + for_a_while <= granted_bytes_) return absl::OkStatus();
  state_ = State::kGrowing;
  return Queue(held_bytes_ + std::max(for_a_while, slack), message_bytes_);
}

bool Reservation::TryGrow(int64_t bytes) {
  const internal::Lock lock(mutex_);
  // The room that Grow has left may be in use for a while, so this takes its own.
  if (granted_bytes_ + bytes > admission_.most_for_one_call()) return false;
  Permit permit = admission_.TryReserve(ticket_, bytes);
  if (!permit) return false;
  additions_.push_back(std::move(permit));
  held_bytes_ += bytes;
  granted_bytes_ += bytes;
  return true;
}

void Reservation::Shrink(int64_t bytes) {
  const internal::Lock lock(mutex_);
  held_bytes_ -= bytes;
}

absl::Status Reservation::Commit(int64_t bytes) {
  const internal::Lock lock(mutex_);
  state_ = State::kCommitted;
  const int64_t before = std::exchange(held_bytes_, held_bytes_ + bytes);
  return Queue(held_bytes_, before);
}

void Reservation::EndUnlessCommitted() {
  const internal::Lock lock(mutex_);
  if (state_ == State::kCommitted) return;
  permit_.reset();
  additions_.clear();
}

absl::Status Reservation::Queue(int64_t bytes, int64_t in_memory_bytes) {
  const Account::Timer timer(account_, Phase::kQueued);
  additions_.clear();
  granted_bytes_ = 0;
  ASSIGN_OR_RETURN(
      permit_, admission_.Reserve(ticket_, bytes, in_memory_bytes, std::move(permit_), cancelled_));
  granted_bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace restride::server
