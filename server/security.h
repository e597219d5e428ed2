#ifndef RESTRIDE_SERVER_SECURITY_H_
#define RESTRIDE_SERVER_SECURITY_H_

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "server/options.h"

namespace restride::server {

// Plain, TLS or mutual TLS, as the options say. The files are checked now, and watched for changes.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> LoadCredentials(const Options& options);

// Thread-safe.
class TokenCheck {
 public:
  // With an empty path, everybody passes.
  static absl::StatusOr<TokenCheck> Load(const std::string& path);

  // `authorization` is the value of that header, or empty. The time taken does not depend on the
  // token.
  absl::Status Check(std::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest DigestOf(std::string_view token);

  std::optional<Digest> expected_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_SECURITY_H_
