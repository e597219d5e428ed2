#include "server/transport/listener.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "absl/strings/numbers.h"
#include "base/errors.h"
#include "storage/file.h"

namespace restride::server {
namespace {

constexpr std::string_view kUnixScheme = "unix:";

bool IsListening(const std::string& socket_path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  socket_path.copy(address.sun_path, sizeof address.sun_path - 1);
  const internal::Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

absl::Status CheckListenAddress(const std::string& address) {
  if (address.starts_with(kUnixScheme)) {
    if (!IsListening(address.substr(kUnixScheme.size()))) return absl::OkStatus();
    return internal::Invalid("%s is in use by another server", internal::Quoted(address));
  }
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon != std::string::npos && colon > 0 &&
      absl::SimpleAtoi(address.substr(colon + 1), &port) && port <= UINT16_MAX) {
    return absl::OkStatus();
  }
  return internal::Invalid(
      "%s is not HOST:PORT or unix:PATH; 127.0.0.1:50051 is local, and 0.0.0.0:50051 open to all",
      internal::Quoted(address));
}

bool IsLocalAddress(const std::string& address) {
  return address.starts_with(kUnixScheme) || address.starts_with("127.") ||
         address.starts_with("localhost:") || address.starts_with("[::1]:");
}

std::string BoundAddress(const std::string& address, int port) {
  if (address.empty() || address.starts_with(kUnixScheme)) return address;
  return absl::StrFormat("%s:%d", address.substr(0, address.rfind(':')), port);
}

}  // namespace restride::server
