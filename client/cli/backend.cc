#include "client/cli/backend.h"

#include <set>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "s3/bucket.h"
#include "server/storages.h"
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

// Each as s3://NAME.
std::set<std::string> BucketsOf(const Arguments& arguments) {
  std::set<std::string> buckets;
  for (const auto* paths : {&arguments.paths, &arguments.masks}) {
    for (const std::string& path : *paths) {
      if (!internal::Bucket::IsAddress(path)) continue;
      buckets.insert(path.substr(0, path.find('/', std::string_view("s3://").size())));
    }
  }
  return buckets;
}

}  // namespace

absl::Status CheckUseOfBuckets(const Arguments& arguments) {
  using internal::Invalid;
  for (const auto* paths : {&arguments.paths, &arguments.masks}) {
    for (const std::string& path : *paths) RETURN_IF_ERROR(server::CheckPathOrBucket(path));
  }
  if (internal::Bucket::IsAddress(arguments.output)) {
    return Invalid("--output: a bucket is only read; write to a file, or to - for a pipe");
  }
  const bool has_bucket = !BucketsOf(arguments).empty();
  if (has_bucket && !arguments.server.empty()) {
    return Invalid(
        "an s3:// input is read only without --server and RESTRIDE_SERVER; if the server's "
        "--data-root is that bucket, write remote:PATH, with the path from there");
  }
  if (arguments.s3_anonymous && arguments.s3_instance_credentials) {
    return Invalid("--s3-anonymous uses no credentials, so leave out --s3-instance-credentials");
  }
  if (!has_bucket && (arguments.s3_anonymous || arguments.s3_instance_credentials)) {
    return Invalid("%s is for inputs that begin with s3://, and there is none",
                   arguments.s3_anonymous ? "--s3-anonymous" : "--s3-instance-credentials");
  }
  return absl::OkStatus();
}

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
  options.input_buckets = BucketsOf(arguments);
  options.s3_anonymous = arguments.s3_anonymous;
  options.s3_instance_credentials = arguments.s3_instance_credentials;
  options.memory_budget = arguments.memory_budget.value_or(options.memory_budget);
  ASSIGN_OR_RETURN(std::unique_ptr<server::Server> server, server::Server::Start(options));
  Client client(server->InProcessChannel(), {.timeout = arguments.timeout});
  return Backend{std::move(server), std::move(client)};
}

}  // namespace restride::cli
