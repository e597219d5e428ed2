#include "server/transport/connections.h"

#include <linux/tcp.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace restride::server {
namespace {

// HOST:PORT, without brackets, and with an IPv4 address as such on an IPv6 socket too.
std::string PlainPeer(const std::string& peer) {
  return absl::StrReplaceAll(
      peer, {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", ""}, {"%5D", ""}, {"::ffff:", ""}});
}

}  // namespace

Connections& Connections::OfProcess() {
  static auto* const connections = new Connections;
  return *connections;
}

int Connections::Accept(int listener, sockaddr* address, socklen_t* size, int flags) {
  rlimit limits{};
  getrlimit(RLIMIT_NOFILE, &limits);
  const auto limit = static_cast<int64_t>(limits.rlim_cur);
  while (true) {
    const auto socket = static_cast<int>(syscall(SYS_accept4, listener, address, size, flags));
    if (listener == exempt_listener_) return socket;
    if (socket < 0) {
      const int error = errno;
      if (error == EMFILE || error == ENFILE) ReportShortage(limit);
      errno = error == EBADF || error == EINVAL || error == EINTR ? error : EAGAIN;
      return -1;
    }
    // A new descriptor has the lowest free number, so all below it are in use.
    if (socket < limit - (limit / 8)) {
      Remember(socket);
      return socket;
    }
    close(socket);
    ReportShortage(limit);
  }
}

void Connections::OnShortage(std::function<void(int64_t)> warn) {
  const internal::Lock lock(mutex_);
  warn_ = std::move(warn);
}

void Connections::ReportShortage(int64_t limit) {
  const auto now = std::chrono::steady_clock::now();
  const internal::Lock lock(mutex_);
  if (!warn_ || now < next_warning_) return;
  next_warning_ = now + std::chrono::seconds(1);
  warn_(limit);
}

void Connections::Remember(int socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getpeername(socket, address, &size) == 0) {
    getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  }
  const std::string peer = PlainPeer(absl::StrCat(host.data(), ":", port.data()));
  const internal::Lock lock(mutex_);
  const auto former = sockets_.find(std::exchange(peers_[socket], peer));
  if (former != sockets_.end() && former->second == socket) sockets_.erase(former);
  sockets_[peer] = socket;
}

std::optional<int64_t> Connections::BytesReceivedFrom(const std::string& peer) const {
  const std::string key = PlainPeer(peer);
  const internal::Lock lock(mutex_);
  const auto found = sockets_.find(key);
  tcp_info info{};
  socklen_t size = sizeof info;
  if (found == sockets_.end() ||
      getsockopt(found->second, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
    return std::nullopt;
  }
  return static_cast<int64_t>(info.tcpi_bytes_received);
}

}  // namespace restride::server
