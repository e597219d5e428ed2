#ifndef RESTRIDE_SERVER_TRANSPORT_TLS_H_
#define RESTRIDE_SERVER_TRANSPORT_TLS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "grpcpp/security/server_credentials.h"
#include "server/options.h"
#include "server/reloader.h"
#include "storage/file.h"

namespace restride::server {

// Plain, TLS or mutual TLS, as the options say. gRPC takes any junk from a file that it watches,
// and then fails every handshake, so it is given copies in memory of what has been checked.
// Not thread-safe.
class Tls {
 public:
  // `metrics` may be null. It and this must outlive the gRPC server.
  static absl::StatusOr<std::unique_ptr<Tls>> Load(const Options& options, const Log& log,
                                                   Metrics* metrics);

  Tls(Log log, Metrics* metrics);

  const std::shared_ptr<grpc::ServerCredentials>& credentials() const { return credentials_; }

  // Follows the files, and warns of a certificate that is near its end.
  void Poll();

 private:
  // A file in memory whose path stays, and whose content changes all at once.
  class CheckedCopy {
   public:
    absl::Status Replace(const std::string& content);
    std::string path() const;  // empty before the first Replace

   private:
    std::optional<internal::Descriptor> file_;
  };

  absl::Status UseIdentity(const std::string& pem);
  absl::Status UseAuthorities(const std::string& pem);

  const Log log_;
  Metrics* const metrics_;
  CheckedCopy identity_;  // the chain and its key, so that they change together
  CheckedCopy authorities_;
  std::vector<Reloader> reloaders_;
  std::shared_ptr<grpc::ServerCredentials> credentials_ = grpc::InsecureServerCredentials();
  absl::Time expiry_ = absl::InfiniteFuture();
  absl::Time next_warning_ = absl::InfiniteFuture();
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_TRANSPORT_TLS_H_
