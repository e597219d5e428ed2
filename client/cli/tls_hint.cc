#include "client/cli/tls_hint.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "base/errors.h"
#include "client/cpp/channels.h"
#include "restride/status.h"
#include "storage/file.h"

namespace restride::cli {
namespace {

// Of TLS 1.2. It must be acceptable, because gRPC hangs up without an alert on one that is not.
constexpr char kClientHello[] =
    "\x16\x03\x01\x00\x5b"                      // a record of 91 bytes
    "\x01\x00\x00\x57\x03\x03"                  // the message, its length and its version
    "not random, since no key is made"          // 32 bytes
    "\x00"                                      // no session
    "\x00\x08\xc0\x2b\xc0\x2c\xc0\x2f\xc0\x30"  // ECDHE with AES-GCM
    "\x01\x00"                                  // no compression
    "\x00\x26"                                  // the length of the rest
    "\x00\x0a\x00\x0a\x00\x08\x00\x1d\x00\x17\x00\x18\x00\x19"  // curves
    "\x00\x0b\x00\x02\x01\x00"                                  // their point format
    "\x00\x0d\x00\x0e\x00\x0c\x04\x03\x05\x03\x06\x03\x08\x04\x04\x01\x08\x07";  // signatures
constexpr size_t kClientHelloSize = sizeof kClientHello - 1;
static_assert(kClientHelloSize == 5 + 91);

// Absent if nothing answers.
std::optional<bool> AnswersInTls(const sockaddr* address, socklen_t size) {
  const internal::Descriptor peer(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  std::array<char, 2> start{};
  if (connect(peer.get(), address, size) != 0 ||
      send(peer.get(), kClientHello, kClientHelloSize, MSG_NOSIGNAL) < 0 ||
      recv(peer.get(), start.data(), start.size(), MSG_WAITALL) != std::ssize(start)) {
    return std::nullopt;
  }
  constexpr char kAlert = 21;
  constexpr char kHandshake = 22;
  return (start[0] == kAlert || start[0] == kHandshake) && start[1] == 3;
}

std::optional<bool> SocketFileSpeaksTls(absl::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof address.sun_path) return std::nullopt;
  path.copy(address.sun_path, path.size());
  return AnswersInTls(reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

std::optional<bool> SpeaksTls(absl::string_view address) {
  if (absl::ConsumePrefix(&address, "unix:")) return SocketFileSpeaksTls(address);
  for (const char* scheme : {"dns:///", "dns:", "ipv4:", "ipv6:"}) {
    absl::ConsumePrefix(&address, scheme);
  }
  const size_t colon = address.rfind(':');
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.substr(0, colon), "["), "]"));
  const std::string port(address.substr(colon + 1));
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &wanted, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    if (const auto answer = AnswersInTls(found->ai_addr, found->ai_addrlen)) return answer;
  }
  return std::nullopt;
}

}  // namespace

absl::Status WithTlsHint(const absl::Status& status, const std::string& addresses, bool used_tls) {
  if (!ErrorReason(status).empty() || !ErrorRequestId(status).empty() ||
      !(absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status))) {
    return status;
  }
  const auto listed = internal::SplitAddresses(addresses);
  if (!listed.ok()) return status;  // as without a server
  std::vector<std::pair<std::string, std::future<std::optional<bool>>>> answers;
  for (const std::string& address : *listed) {
    std::packaged_task<std::optional<bool>()> ask([address] { return SpeaksTls(address); });
    answers.emplace_back(address, ask.get_future());
    std::thread(std::move(ask)).detach();  // looking up a name has no time limit of its own
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (auto& [address, answer] : answers) {
    if (answer.wait_until(deadline) != std::future_status::ready || answer.get() != !used_tls) {
      continue;
    }
    const char* const hint =
        used_tls ? "does not speak TLS; leave out the --tls flags and RESTRIDE_TLS_CA"
                 : "expects TLS, and this call was in plain text; add --tls, or --tls-ca FILE";
    return internal::Reworded(status,
                              absl::StrFormat("%s %s (%s)", address, hint, status.message()));
  }
  return status;
}

}  // namespace restride::cli
