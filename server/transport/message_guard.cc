#include "server/transport/message_guard.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "server/periodic.h"

namespace restride::server {
namespace {

constexpr std::chrono::milliseconds kInspectEvery{10};  // some 20 MiB on loopback

}  // namespace

MessageGuard::Watch::Watch(MessageGuard& guard, std::string peer,
                           std::function<Progress()> progress, std::function<void()> stop)
    : guard_(guard),
      peer_(std::move(peer)),
      progress_(std::move(progress)),
      stop_(std::move(stop)) {
  const internal::Lock lock(guard_.mutex_);
  guard_.connections_[peer_].calls.push_back(this);
}

MessageGuard::Watch::~Watch() {
  const internal::Lock lock(guard_.mutex_);
  const auto entry = guard_.connections_.find(peer_);
  Connection& connection = entry->second;
  connection.calls.remove(this);
  connection.socket_bytes_then.reset();  // gRPC throws away what this call has not read
  if (connection.calls.empty()) guard_.connections_.erase(entry);
}

bool MessageGuard::Watch::stopped() const {
  const internal::Lock lock(guard_.mutex_);
  return stopped_;
}

MessageGuard::MessageGuard(Limits limits, SocketBytes socket_bytes)
    : limits_(limits),
      socket_bytes_(std::move(socket_bytes)),
      thread_(RunPeriodically(kInspectEvery, [this] { Inspect(); })) {}

void MessageGuard::Inspect() {
  const internal::Lock lock(mutex_);
  for (auto& [peer, connection] : connections_) Inspect(peer, connection);
}

void MessageGuard::Inspect(const std::string& peer, Connection& connection) const {
  const std::optional<int64_t> arrived = socket_bytes_(peer);
  int64_t delivered = 0;
  std::vector<Watch*> await_request;
  std::vector<Watch*> await_chunk;
  for (Watch* call : connection.calls) {
    const auto [bytes, awaits] = call->progress_();
    delivered += bytes;
    if (awaits) (bytes == 0 ? await_request : await_chunk).push_back(call);
  }
  // Nothing says whose message it is. A request is likelier than a later chunk of an upload.
  const std::vector<Watch*>& suspects = await_request.empty() ? await_chunk : await_request;
  const bool progressed = std::exchange(connection.bytes_delivered, delivered) != delivered;
  if (progressed || suspects.empty() || !arrived || !connection.socket_bytes_then) {
    connection.socket_bytes_then = arrived;
    return;
  }
  const int64_t allowed =
      std::max(limits_.bytes_per_connection, limits_.bytes_per_call * std::ssize(connection.calls));
  if (*arrived - *connection.socket_bytes_then <= allowed) return;
  for (Watch* call : suspects) {
    call->guard_.mutex_.AssertHeld();
    if (!std::exchange(call->stopped_, true)) call->stop_();
  }
  connection.socket_bytes_then.reset();
}

}  // namespace restride::server
