#ifndef RESTRIDE_SERVER_TRANSPORT_CONNECTIONS_H_
#define RESTRIDE_SERVER_TRANSPORT_CONNECTIONS_H_

#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/mutex.h"

namespace restride::server {

// Accepts the process's connections, and knows their sockets, which gRPC does not show.
// Thread-safe.
class Connections {
 public:
  // The one that socket_hooks.cc uses. It is never destroyed.
  static Connections& OfProcess();

  // As accept4, with two differences. Connections get no more than seven eighths of the
  // descriptors, so that calls can still open files; further ones are closed at once. And a failure
  // that may pass is given as EAGAIN, since after any other gRPC 1.51 never accepts again.
  int Accept(int listener, sockaddr* address, socklen_t* size, int flags);

  // The connections of this one listener may use the last eighth too. It must bound their number.
  void Exempt(int listener) { exempt_listener_ = listener; }

  // `warn` gets the limit on descriptors when they run short, at most once a second.
  void OnShortage(std::function<void(int64_t limit)> warn);

  // All that has come over the TCP connection that gRPC calls `peer`.
  std::optional<int64_t> BytesReceivedFrom(const std::string& peer) const;

 private:
  void Remember(int socket);
  void ReportShortage(int64_t limit);

  std::atomic<int> exempt_listener_ = -1;
  mutable internal::Mutex mutex_;
  std::function<void(int64_t)> warn_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point next_warning_ ABSL_GUARDED_BY(mutex_);
  // An entry stays until its descriptor is used for another connection.
  std::unordered_map<std::string, int> sockets_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<int, std::string> peers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_TRANSPORT_CONNECTIONS_H_
