#ifndef RESTRIDE_CLIENT_CLI_BACKEND_H_
#define RESTRIDE_CLIENT_CLI_BACKEND_H_

#include <memory>

#include "client/cli/commands.h"
#include "server/server.h"

namespace restride::cli {

// All but the token.
ClientOptions OptionsOf(const Arguments& arguments);

// Fails if the paths and the flags for buckets do not go together, or with the server.
absl::Status CheckUseOfBuckets(const Arguments& arguments);

// A client, and without --server also the service that it talks to.
struct Backend {
  static absl::StatusOr<Backend> Open(const Arguments& arguments);

  std::unique_ptr<server::Server> own_server;
  Client client;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_BACKEND_H_
