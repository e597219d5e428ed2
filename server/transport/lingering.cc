#include "server/transport/lingering.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace restride::server {
namespace {

constexpr size_t kMaxLingering = 256;  // so that peers cannot use up the descriptors
// Linux queues up to 4 MiB, which takes this long at the slowest rate that the watchdog allows.
constexpr std::chrono::seconds kLongestLinger{64};
constexpr std::chrono::seconds kSilence{1};
constexpr std::chrono::milliseconds kTendEvery{20};

}  // namespace

Lingering& Lingering::OfProcess() {
  static auto* const lingering = new Lingering;
  return *lingering;
}

Lingering::Lingering()
    : thread_([this] {
        const internal::Lock lock(mutex_);
        while (!stopping_) {
          if (connections_.empty()) mutex_.Wait(changed_);
          connections_.remove_if([](Connection& connection) { return !Tend(connection); });
          changed_.notify_all();
          const Clock::time_point next = Clock::now() + kTendEvery;
          while (!stopping_ && mutex_.WaitUntil(changed_, next)) {
          }
        }
      }) {}

Lingering::~Lingering() {
  {
    const internal::Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Lingering::Adopt(internal::Descriptor socket) {
  Connection connection{std::move(socket), Clock::now(), Clock::now()};
  if (!Tend(connection)) return;
  const internal::Lock lock(mutex_);
  if (connections_.size() == kMaxLingering) connections_.pop_front();
  connections_.push_back(std::move(connection));
  changed_.notify_all();
}

void Lingering::WaitForPeers(Clock::duration timeout) {
  const internal::Lock lock(mutex_);
  const Clock::time_point deadline = Clock::now() + timeout;
  const auto is_active = [](const Connection& connection) {
    return Clock::now() - connection.last_active <= kSilence;
  };
  while (std::ranges::any_of(connections_, is_active) && mutex_.WaitUntil(changed_, deadline)) {
  }
}

bool Lingering::Tend(Connection& connection) {
  const int socket = connection.socket.get();
  std::array<char, 4096> discarded;
  const ssize_t received = recv(socket, discarded.data(), discarded.size(), MSG_DONTWAIT);
  if (received == 0 || (received < 0 && errno != EAGAIN)) return false;
  int unacknowledged = 0;
  ioctl(socket, SIOCOUTQ, &unacknowledged);
  if (received > 0 || unacknowledged > 0) connection.last_active = Clock::now();
  return Clock::now() - connection.adopted < kLongestLinger;
}

}  // namespace restride::server
