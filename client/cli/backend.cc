#include "client/cli/backend.h"

#include "base/errors.h"
#include "wire/credentials.h"

namespace restride::cli {
namespace {

absl::StatusOr<Client> Connect(const Arguments& arguments) {
  ClientOptions options = OptionsOf(arguments);
  if (!arguments.token_file.empty()) {
    ASSIGN_OR_ANNOTATE(options.token, wire::ReadTokenFile(arguments.token_file), "--token-file");
  }
  return Client::Connect(arguments.server, options);
}

}  // namespace

ClientOptions OptionsOf(const Arguments& arguments) {
  ClientOptions options{.timeout = arguments.timeout,
                        .metadata = arguments.metadata,
                        .allow_plaintext_token = arguments.allow_plaintext_token};
  if (arguments.wants_tls()) options.tls = arguments.tls;
  return options;
}

absl::StatusOr<Backend> Backend::Open(const Arguments& arguments) {
  if (!arguments.server.empty()) {
    ASSIGN_OR_RETURN(Client client, Connect(arguments));
    return Backend{nullptr, std::move(client)};
  }
  // The only client is this user, so the limits that protect a server from others are lifted.
  server::Options options;
  options.listen = "";
  options.max_message_size = INT32_MAX;
  options.max_output_size = INT64_MAX;
  options.max_image_pixels = INT64_MAX;
  options.stall_timeout = absl::Hours(24 * 365);
  options.log_level = "error";
  options.read_anywhere = true;
  options.memory_budget = arguments.memory_budget.value_or(options.memory_budget);
  ASSIGN_OR_RETURN(std::unique_ptr<server::Server> server, server::Server::Start(options));
  Client client(server->InProcessChannel(), {.timeout = arguments.timeout});
  return Backend{std::move(server), std::move(client)};
}

}  // namespace restride::cli
