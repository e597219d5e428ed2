#ifndef RESTRIDE_CLIENT_CPP_CONNECTION_H_
#define RESTRIDE_CLIENT_CPP_CONNECTION_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/buffer.h"
#include "client/cpp/exchange.h"
#include "client/cpp/replicas.h"
#include "google/protobuf/message.h"
#include "restride/client.h"

namespace restride::internal {

// The calls of a client: their headers, and the rules for trying again. Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Open(const std::string& addresses,
                                                          const ClientOptions& options);
  // A call with an authorization header fails with `token_refusal`, unless that is OK.
  Connection(std::shared_ptr<Replicas> replicas, ClientOptions options,
             absl::Status token_refusal = absl::OkStatus());
  Connection(const Connection& shared, const Metadata& more);

  // The full path of one of the service's methods.
  static std::string Method(const std::string& name);

  // `prepare` runs before each attempt.
  absl::Status Call(absl::FunctionRef<absl::StatusOr<Exchange>()> prepare) const;

  absl::Status CallUnary(const std::string& method, const google::protobuf::Message& request,
                         google::protobuf::Message& response) const;

  const std::shared_ptr<BufferPool>& buffers() const { return buffers_; }

 private:
  absl::Status CheckTokenMayBeSent() const;

  const std::shared_ptr<Replicas> replicas_;
  const ClientOptions options_;
  const Metadata headers_;  // all that a call sends, by their names in lower case
  const absl::Status token_refusal_;
  const std::shared_ptr<BufferPool> buffers_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_CONNECTION_H_
