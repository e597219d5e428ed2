// Channels to one address, as our clients set them up.
#ifndef RESTRIDE_CLIENT_CPP_CHANNELS_H_
#define RESTRIDE_CLIENT_CPP_CHANNELS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/channel.h"
#include "restride/client.h"

namespace restride::internal {

// The content of the files that TlsOptions names.
struct Pems {
  std::string authorities;
  std::string certificates;
  std::string key;

  bool operator==(const Pems&) const = default;
};

// Empty without TLS.
absl::StatusOr<Pems> ReadPems(const ClientOptions& options);

absl::StatusOr<std::vector<std::string>> SplitAddresses(const std::string& addresses);

// Whether it must be looked up, as a socket's path and an IP address need not be.
bool IsName(const std::string& address);

// Fails if a token that was sent to these addresses could leave this machine in the clear.
absl::Status CheckSafeForToken(const std::string& addresses, const ClientOptions& options);

// Unless it is `apart`, it may share its connections with other channels of the process.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const ClientOptions& options,
                                           const Pems& pems, bool apart);

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_CHANNELS_H_
