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

// In lower case. An IPv6 address keeps its brackets.
std::string HostOf(const std::string& address) {
  const std::string lower = absl::AsciiStrToLower(address.substr(0, address.rfind(':')));
  absl::string_view host = lower;
  for (const char* scheme : {"dns:///", "dns:/", "dns:", "ipv4:", "ipv6:"}) {
    if (absl::ConsumePrefix(&host, scheme)) break;
  }
  return std::string(host);
}

// What the text of an address shows. A connection to the unspecified address stays on this machine
// too, but only by a habit of some systems.
enum class Place : uint8_t { kLocal, kUnspecified, kElsewhere };

Place PlaceOf(const std::string& address) {
  if (IsUnixSocket(address)) return Place::kLocal;
  const std::string text = HostOf(address);
  absl::string_view host = text;
  if (absl::ConsumePrefix(&host, "[")) {
    in6_addr ip{};
    absl::ConsumeSuffix(&host, "]");
    if (inet_pton(AF_INET6, std::string(host).c_str(), &ip) != 1) return Place::kElsewhere;
    if (IN6_IS_ADDR_UNSPECIFIED(&ip)) return Place::kUnspecified;
    const bool mapped = IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[12] == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&ip) || mapped ? Place::kLocal : Place::kElsewhere;
  }
  if (in_addr ip{}; inet_pton(AF_INET, std::string(host).c_str(), &ip) == 1) {
    if (ip.s_addr == INADDR_ANY) return Place::kUnspecified;
    return ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET ? Place::kLocal : Place::kElsewhere;
  }
  absl::ConsumeSuffix(&host, ".");
  // gRPC reads an address as a URI, where other signs could end the host earlier.
  const bool is_name =
      host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == absl::string_view::npos;
  return is_name && (host == "localhost" || absl::EndsWith(host, ".localhost")) ? Place::kLocal
                                                                                : Place::kElsewhere;
}

grpc::ChannelArguments Arguments(const std::string& address, const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  // A proxy would take this machine for its own.
  if (PlaceOf(address) != Place::kElsewhere) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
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

bool IsName(const std::string& address) {
  const std::string host = HostOf(address);
  in_addr ip{};
  return !IsUnixSocket(address) && !host.starts_with('[') &&
         inet_pton(AF_INET, host.c_str(), &ip) != 1;
}

absl::Status CheckSafeForToken(const std::string& addresses, const ClientOptions& options) {
  if (options.tls || options.allow_plaintext_token) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> list, SplitAddresses(addresses));
  for (const std::string& address : list) {
    if (PlaceOf(address) == Place::kLocal) continue;
    return Invalid(
        "the token would travel in the clear to %s, which is not local; use TLS or, if something "
        "else encrypts the connection, set allow_plaintext_token (--allow-plaintext-token)",
        Quoted(address));
  }
  return absl::OkStatus();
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
