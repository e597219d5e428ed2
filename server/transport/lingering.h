#ifndef RESTRIDE_SERVER_TRANSPORT_LINGERING_H_
#define RESTRIDE_SERVER_TRANSPORT_LINGERING_H_

#include <chrono>
#include <condition_variable>
#include <list>
#include <thread>

#include "base/mutex.h"
#include "storage/file.h"

namespace restride::server {

// Closes connections in stages. If a peer sends anything to a closed socket, even a window update,
// the kernel resets the connection and drops the megabytes of reply that may be queued there. So a
// socket stays open for reading until its peer hangs up, or for about a minute. Thread-safe.
class Lingering {
 public:
  using Clock = std::chrono::steady_clock;

  // The one that socket_hooks.cc feeds. It is never destroyed.
  static Lingering& OfProcess();

  Lingering();
  ~Lingering();

  // `socket` is shut down for writing.
  void Adopt(internal::Descriptor socket);

  // Returns once every peer has hung up, or has received everything and fallen silent.
  void WaitForPeers(Clock::duration timeout);

 private:
  struct Connection {
    internal::Descriptor socket;
    Clock::time_point adopted;
    Clock::time_point last_active;
  };

  // Returns false once the socket should be closed.
  static bool Tend(Connection& connection);

  internal::Mutex mutex_;
  std::list<Connection> connections_ ABSL_GUARDED_BY(mutex_);  // oldest first
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_TRANSPORT_LINGERING_H_
