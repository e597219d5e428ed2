#include "client/cpp/channels.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "wire/credentials.h"

namespace restride::internal {
namespace {

bool IsUnixSocket(const std::string& address) {
  return address.starts_with("unix:") || address.starts_with("unix-abstract:");
}

// Whether `address` names this machine, which a proxy would take for its own.
bool IsThisMachine(const std::string& address) {
  if (IsUnixSocket(address)) return true;
  const std::string lower = absl::AsciiStrToLower(address.substr(0, address.rfind(':')));
  absl::string_view host = lower;
  host.remove_prefix(host.rfind('/') + 1);
  for (const char* prefix : {"dns:", "ipv4:", "ipv6:", "[", "::ffff:"}) {
    absl::ConsumePrefix(&host, prefix);
  }
  for (const char* suffix : {"]", "."}) absl::ConsumeSuffix(&host, suffix);
  if (in_addr ip{}; inet_pton(AF_INET, std::string(host).c_str(), &ip) == 1) {
    return ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET || ip.s_addr == INADDR_ANY;
  }
  if (in6_addr ip{}; inet_pton(AF_INET6, std::string(host).c_str(), &ip) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&ip) || IN6_IS_ADDR_UNSPECIFIED(&ip);
  }
  return host == "localhost" || absl::EndsWith(host, ".localhost");
}

grpc::ChannelArguments Arguments(const std::string& address, const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  if (IsThisMachine(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetLoadBalancingPolicyName("round_robin");
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // ours can resume, and gRPC's would buffer
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                   static_cast<int>(std::clamp<int64_t>(
                       absl::ToInt64Milliseconds(options.connect_timeout), 100, 60'000)));
  // Follows replicas as they come and go; the default is 30 s.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // Notices a server that vanishes in mid-call without closing the connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  }
  return arguments;
}

// gRPC would take a missing port for 443, and wrap one above 65535.
bool IsAddress(const std::string& address) {
  if (IsUnixSocket(address)) return true;
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  return colon != std::string::npos && absl::SimpleAtoi(address.substr(colon + 1), &port) &&
         port <= UINT16_MAX &&
         (address.starts_with("dns:") || address.find("//") == std::string::npos);
}

}  // namespace

absl::StatusOr<Pems> ReadPems(const ClientOptions& options) {
  const TlsOptions tls = options.tls.value_or(TlsOptions());
  Pems pems;
  if (!tls.ca_file.empty()) {
    ASSIGN_OR_RETURN(pems.authorities, wire::ReadCertificates(tls.ca_file));
  }
  if (tls.cert_file.empty() != tls.key_file.empty()) {
    return Invalid("a client certificate needs its key, and a key its certificate");
  }
  if (!tls.cert_file.empty()) {
    ASSIGN_OR_RETURN(pems.certificates, wire::ReadCertificates(tls.cert_file));
    ASSIGN_OR_RETURN(pems.key, wire::ReadKeyFor(pems.certificates, tls.key_file));
  }
  return pems;
}

absl::StatusOr<std::vector<std::string>> SplitAddresses(const std::string& addresses) {
  std::vector<std::string> list;
  for (const absl::string_view item : absl::StrSplit(addresses, ',', absl::SkipWhitespace())) {
    if (!IsAddress(list.emplace_back(absl::StripAsciiWhitespace(item)))) {
      return Invalid("the address %s is not HOST:PORT or unix:PATH", Quoted(list.back()));
    }
  }
  if (list.empty()) return Invalid("the address is empty; give HOST:PORT or unix:PATH");
  return list;
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const ClientOptions& options,
                                           const Pems& pems, bool apart) {
  grpc::ChannelArguments arguments = Arguments(address, options);
  if (apart) arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  const auto credentials =
      options.tls ? grpc::SslCredentials({pems.authorities, pems.key, pems.certificates})
                  : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

}  // namespace restride::internal
