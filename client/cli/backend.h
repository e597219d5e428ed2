#ifndef RESTRIDE_CLIENT_CLI_BACKEND_H_
#define RESTRIDE_CLIENT_CLI_BACKEND_H_

#include <memory>
#include <string>

#include "client/cli/commands.h"
#include "server/server.h"

namespace restride::cli {

// A client, and without --server also the service that it talks to.
struct Backend {
  // `local_path` is a file or directory for a service in this process to serve, or empty.
  static absl::StatusOr<Backend> Open(const Arguments& arguments,
                                      const std::string& local_path = "");

  std::unique_ptr<server::Server> own_server;
  Client client;
  std::string served_path;  // what own_server calls `local_path`
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_BACKEND_H_
