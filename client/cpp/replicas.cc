#include "client/cpp/replicas.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "client/cpp/exchange.h"

namespace restride::internal {
namespace {

constexpr absl::Duration kPassedOverFor = absl::Seconds(1);
constexpr absl::Duration kBetweenLooksAtFiles = absl::Seconds(1);
constexpr absl::Duration kBetweenReconnections = absl::Seconds(1);
constexpr absl::Duration kBetweenChecks = absl::Milliseconds(200);
constexpr absl::Duration kHealthCheckTimeout = absl::Seconds(2);

// Any status but the deadline's shows that something is there.
bool IgnoresHealthCheck(const std::shared_ptr<grpc::Channel>& channel) {
  return absl::IsDeadlineExceeded(CheckHealthOnce(channel, kHealthCheckTimeout));
}

// gRPC is ready only once the server has spoken, which the kernel of a frozen one does not do.
bool IsConnected(const Replicas::Link& link) {
  return link.channel->GetState(true) == GRPC_CHANNEL_READY;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Replicas>> Replicas::Open(const std::string& addresses,
                                                         const ClientOptions& options) {
  ASSIGN_OR_RETURN(Pems pems, ReadPems(options));
  ASSIGN_OR_RETURN(const std::vector<std::string> list, SplitAddresses(addresses));
  return std::make_shared<Replicas>(list, options, std::move(pems));
}

Replicas::Replicas(std::shared_ptr<grpc::Channel> channel)
    : replicas_{{std::make_shared<Link>(0, "", std::move(channel))}} {}

Replicas::Replicas(const std::vector<std::string>& addresses, ClientOptions options, Pems pems)
    : options_(std::move(options)),
      turn_(std::random_device()()),  // so that clients that call once also spread out
      pems_(std::move(pems)),
      pems_read_(absl::Now()) {
  for (const std::string& address : addresses) {
    replicas_.push_back({std::make_shared<Link>(replicas_.size(), address,
                                                OpenChannel(address, options_, pems_, false))});
  }
}

std::shared_ptr<Replicas::Link> Replicas::Next() {
  const absl::Time now = absl::Now();
  const Lock lock(mutex_);
  FollowCertificates(now);
  if (replicas_.size() == 1) return replicas_[0].link;
  const auto drawbacks = [now](const Replica& replica) {
    Link& link = *replica.link;
    const grpc_connectivity_state state = link.channel->GetState(true);
    if (state == GRPC_CHANNEL_READY) link.doubted = false;
    return std::pair(link.doubted || state == GRPC_CHANNEL_TRANSIENT_FAILURE,
                     std::max(replica.passed_over_until, now));
  };
  const size_t count = replicas_.size();
  size_t best = turn_ % count;
  auto least = drawbacks(replicas_[best]);
  for (size_t step = 1; step < count && least != std::pair(false, now); ++step) {
    const size_t other = (turn_ + step) % count;
    if (const auto found = drawbacks(replicas_[other]); found < least) {
      best = other;
      least = found;
    }
  }
  turn_ = best + 1;
  return replicas_[best].link;
}

void Replicas::PassOver(const Link& link) {
  const Lock lock(mutex_);
  replicas_[link.replica].passed_over_until = absl::Now() + kPassedOverFor;
}

void Replicas::Reconnect(const Link& link) {
  const Lock lock(mutex_);
  Replica& replica = replicas_[link.replica];
  if (replica.link.get() == &link && !link.address.empty() &&
      absl::Now() - replica.reconnected >= kBetweenReconnections) {
    Replace(replica, true);
  }
}

void Replicas::LookUpAgain(const Link& link, absl::Duration waited) {
  if (link.address.empty() || !IsName(link.address)) return;
  const absl::Time now = absl::Now();
  const Lock lock(mutex_);
  Replica& replica = replicas_[link.replica];
  if (waited >= kBetweenReconnections) {
    // This channel now fails fast, and a new one would be as slow again.
    replica.next_look_up = std::max(replica.next_look_up, now + 2 * waited);
  } else if (now >= replica.next_look_up && replica.link.get() == &link) {
    replica.next_look_up = now + kBetweenReconnections;
    Replace(replica, true);
  }
}

bool Replicas::HasBetterThan(Link& link, absl::Time deadline) {
  if (link.address.empty()) return false;
  const absl::Time now = absl::Now();
  Lock lock(mutex_);
  Replica& replica = replicas_[link.replica];
  if (replica.link.get() == &link && IsConnected(link)) link.doubted = false;
  if (!link.doubted && now >= link.next_check && now + kHealthCheckTimeout < deadline) {
    link.next_check = absl::InfiniteFuture();
    lock.unlock();
    const bool ignored = IgnoresHealthCheck(link.channel);
    lock.lock();
    link.next_check = now + kBetweenChecks;
    link.doubted = ignored;
    if (ignored && replica.link.get() == &link) Replace(replica, true);
  }
  return link.doubted && std::ranges::any_of(replicas_, [&link](const Replica& other) {
           return other.link.get() != &link && IsConnected(*other.link);
         });
}

void Replicas::Replace(Replica& replica, bool doubted) {
  const Link& old = *replica.link;
  replica.link = std::make_shared<Link>(old.replica, old.address,
                                        OpenChannel(old.address, options_, pems_, true), doubted);
  replica.reconnected = absl::Now();
}

// Files that do not fit together are being replaced, so the last good ones stay.
void Replicas::FollowCertificates(absl::Time now) {
  if (!options_.tls || now - pems_read_ < kBetweenLooksAtFiles) return;
  pems_read_ = now;
  absl::StatusOr<Pems> pems = ReadPems(options_);
  if (!pems.ok() || *pems == pems_) return;
  pems_ = *std::move(pems);
  for (Replica& replica : replicas_) Replace(replica, replica.link->doubted);
}

}  // namespace restride::internal
