#include "base/stop_token.h"

#include <ctime>
#include <utility>

namespace restride::internal {
namespace {

constexpr int64_t kMillisBetweenPolls = 10;

int64_t CoarseMillis() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

}  // namespace

StopToken::StopToken(std::function<absl::Status()> poll)
    : poll_(std::move(poll)), next_poll_millis_(CoarseMillis() + kMillisBetweenPolls) {}

absl::Status StopToken::Check() const {
  const int64_t now = CoarseMillis();
  if (now < next_poll_millis_.load(std::memory_order_relaxed)) return absl::OkStatus();
  const Lock lock(mutex_);
  if (status_.ok()) status_ = poll_();
  if (status_.ok()) next_poll_millis_ = now + kMillisBetweenPolls;
  return status_;
}

}  // namespace restride::internal
