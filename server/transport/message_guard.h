#ifndef RESTRIDE_SERVER_TRANSPORT_MESSAGE_GUARD_H_
#define RESTRIDE_SERVER_TRANSPORT_MESSAGE_GUARD_H_

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>

#include "base/mutex.h"

namespace restride::server {

// Stops a huge message while it arrives. gRPC 1.51 looks at a message's size only once it has all
// of it, and if its memory runs out first, it resets calls of any connection. All that shows of
// such a message is a connection that keeps receiving while its calls wait. Thread-safe.
class MessageGuard {
 public:
  struct Limits {
    int64_t bytes_per_connection;  // what may arrive without a message being delivered
    int64_t bytes_per_call;        // the same for each call on it, if that comes to more
  };
  struct Progress {
    int64_t bytes_delivered;
    bool awaits_message;
  };
  using SocketBytes = std::function<std::optional<int64_t>(const std::string& peer)>;

  // One call. Both functions run on the guard's thread, and `stop` at most once.
  class Watch {
   public:
    Watch(MessageGuard& guard, std::string peer, std::function<Progress()> progress,
          std::function<void()> stop);
    ~Watch();

    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    bool stopped() const;

   private:
    friend class MessageGuard;

    MessageGuard& guard_;
    const std::string peer_;
    const std::function<Progress()> progress_;
    const std::function<void()> stop_;
    bool stopped_ ABSL_GUARDED_BY(guard_.mutex_) = false;
  };

  MessageGuard(Limits limits, SocketBytes socket_bytes);

  MessageGuard(const MessageGuard&) = delete;
  MessageGuard& operator=(const MessageGuard&) = delete;

  // The guard's thread does this every few milliseconds.
  void Inspect();

 private:
  struct Connection {
    std::list<Watch*> calls;
    int64_t bytes_delivered = 0;
    std::optional<int64_t> socket_bytes_then;  // when a call last ended or got a message
  };

  void Inspect(const std::string& peer, Connection& connection) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Limits limits_;
  const SocketBytes socket_bytes_;
  internal::Mutex mutex_;
  std::unordered_map<std::string, Connection> connections_ ABSL_GUARDED_BY(mutex_);
  const std::jthread thread_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_TRANSPORT_MESSAGE_GUARD_H_
