#include "server/admission/shares.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace restride::server {
namespace {

using internal::Lock;

constexpr std::chrono::milliseconds kPollInterval(50);

}  // namespace

void Shares::Release::operator()(Shares* shares) const {
  const Lock lock(shares->mutex_);
  shares->Remove(claim);
}

Permit Shares::Take(const Request& request, absl::Duration patience,
                    absl::FunctionRef<bool()> cancelled, Permit former) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + absl::ToChronoNanoseconds(patience);
  Lock lock(mutex_);
  const auto claim = Enqueue(request);
  lock.unlock();
  former.reset();
  lock.lock();
  for (bool give_up = false; claim->granted_from == nullptr && !give_up;) {
    if (Clock::now() >= deadline) break;
    if (mutex_.WaitUntil(claim->granted, std::min(deadline, Clock::now() + kPollInterval)))
      continue;
    lock.unlock();
    give_up = cancelled();
    lock.lock();
  }
  return Conclude(claim);
}

Permit Shares::TryTake(const Request& request) {
  const Lock lock(mutex_);
  return Conclude(Enqueue(request));
}

Shares::Claims::iterator Shares::Enqueue(const Request& request) {
  auto place = claims_.end();
  while (place != claims_.begin() &&
         std::prev(place)->request.ticket.arrival > request.ticket.arrival) {
    --place;
  }
  Holder& holder = holders_[request.ticket.client];
  const auto claim = claims_.emplace(place, request, &holder);
  ++holder.claims;
  holder.awaited += request.amount;
  waiting_ += request.amount;
  while (GrantNext()) {
  }
  return claim;
}

Permit Shares::Conclude(Claims::iterator claim) {
  if (claim->granted_from != nullptr) return {this, {claim}};
  Remove(claim);
  return nullptr;
}

void Shares::Remove(Claims::iterator claim) {
  const int64_t amount = claim->request.amount;
  Holder& holder = *claim->holder;
  (claim->granted_from != nullptr ? holder.held : holder.awaited) -= amount;
  (claim->granted_from != nullptr ? *claim->granted_from : waiting_) -= amount;
  if (--holder.claims == 0) holders_.erase(claim->request.ticket.client);
  claims_.erase(claim);
  while (GrantNext()) {
  }
}

bool Shares::GrantNext() {
  if (waiting_ == 0) return false;
  struct First {
    void Consider(Claim& other, int64_t held) {
      if (claim != nullptr && order <= std::pair(held, other.request.rank)) return;
      claim = &other;
      order = {held, other.request.rank};
    }
    Claim* claim = nullptr;
    std::pair<int64_t, int64_t> order;
  };
  First for_common;
  First for_reserve;
  const int64_t share = most_for_one() / std::ssize(holders_);
  int64_t left_by_earlier = most_for_one();
  for (Claim& claim : claims_) {
    const int64_t amount = claim.request.amount;
    if (claim.granted_from == &common_used_) left_by_earlier -= amount;
    if (claim.granted_from != nullptr) continue;
    const int64_t held = claim.holder->held;
    const bool is_due = amount <= left_by_earlier;
    for_common.Consider(claim, !is_due ? held + amount : held < share ? 0 : held);
    const int64_t left = reserve_ - reserve_used_ - amount;
    if (held + amount <= left + (claim.request.may_take_last ? 1 : 0)) {
      for_reserve.Consider(claim, held);
    }
  }
  const bool fits = for_common.claim->request.amount <= most_for_one() - common_used_;
  Claim* const claim = fits ? for_common.claim : for_reserve.claim;
  if (claim == nullptr) return false;
  const int64_t amount = claim->request.amount;
  claim->granted_from = fits ? &common_used_ : &reserve_used_;
  *claim->granted_from += amount;
  claim->holder->held += amount;
  claim->holder->awaited -= amount;
  waiting_ -= amount;
  claim->granted.notify_one();
  return true;
}

bool Shares::IsWithinShare(size_t client, int64_t amount) const {
  const Lock lock(mutex_);
  const auto found = holders_.find(client);
  if (found == holders_.end()) return amount <= capacity_ / (std::ssize(holders_) + 1);
  return found->second.held + found->second.awaited + amount <=
         most_for_one() / std::ssize(holders_);
}

int64_t Shares::used() const {
  const Lock lock(mutex_);
  return common_used_ + reserve_used_;
}

int64_t Shares::waiting() const {
  const Lock lock(mutex_);
  return waiting_;
}

}  // namespace restride::server
