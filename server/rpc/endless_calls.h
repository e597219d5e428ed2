#ifndef RESTRIDE_SERVER_RPC_ENDLESS_CALLS_H_
#define RESTRIDE_SERVER_RPC_ENDLESS_CALLS_H_

#include <set>

#include "base/mutex.h"
#include "grpcpp/server_builder.h"

namespace restride::server {

// Health watches and reflection streams never finish by themselves, so they would hold a shutdown
// to its deadline. This keeps track of them. Thread-safe; it must outlive the server.
class EndlessCalls {
 public:
  void Track(grpc::ServerBuilder& builder);
  void CancelAll();

 private:
  class Entry;
  class Factory;

  internal::Mutex mutex_;
  std::set<grpc::ServerContextBase*> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_RPC_ENDLESS_CALLS_H_
