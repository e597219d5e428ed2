#ifndef RESTRIDE_CLIENT_CPP_REPLICAS_H_
#define RESTRIDE_CLIENT_CPP_REPLICAS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "client/cpp/channels.h"

namespace restride::internal {

// The servers of a client: whose turn it is, and which of them seem frozen. docs/protocol.md has
// the rules. Thread-safe.
class Replicas {
 public:
  // A channel to one of them. It is doubted while it is new in place of another, and for good once
  // it has left a health check unanswered.
  struct Link {
    const size_t replica;
    const std::string address;  // empty for a channel of the caller's making
    const std::shared_ptr<grpc::Channel> channel;
    // The mutex of Replicas guards these.
    bool doubted = false;
    absl::Time next_check = absl::InfinitePast();
  };

  static absl::StatusOr<std::shared_ptr<Replicas>> Open(const std::string& addresses,
                                                        const ClientOptions& options);
  explicit Replicas(std::shared_ptr<grpc::Channel> channel);
  Replicas(const std::vector<std::string>& addresses, ClientOptions options, Pems pems);

  std::shared_ptr<Link> Next();

  // After a failure that is worth a retry.
  void PassOver(const Link& link);

  // Connects anew, and avoids the replica until that has worked. Running calls go on.
  void Reconnect(const Link& link);

  // After an attempt that took `waited` has reached no server. gRPC waits for up to 120 s after a
  // look-up that found nothing, and only a new channel does not.
  void LookUpAgain(const Link& link, absl::Duration waited);

  // For a call that has been waiting on `link` for a while: whether its server seems frozen while
  // another answers. It may block for a health check, but not past `deadline`.
  bool HasBetterThan(Link& link, absl::Time deadline);

 private:
  struct Replica {
    std::shared_ptr<Link> link;
    absl::Time passed_over_until = absl::InfinitePast();
    absl::Time reconnected = absl::InfinitePast();
    absl::Time next_look_up = absl::InfinitePast();
  };

  void Replace(Replica& replica, bool doubted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FollowCertificates(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ClientOptions options_;
  Mutex mutex_;
  std::vector<Replica> replicas_ ABSL_GUARDED_BY(mutex_);
  size_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
  Pems pems_ ABSL_GUARDED_BY(mutex_);
  absl::Time pems_read_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_REPLICAS_H_
