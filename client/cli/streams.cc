#include "client/cli/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/errors.h"

namespace restride::cli {
namespace {

// Opening these by name would fail for a socket, and lose the position in a file.
std::optional<int> NamedDescriptor(absl::string_view path, Direction direction) {
  if (path == "-") return direction == Direction::kIn ? STDIN_FILENO : STDOUT_FILENO;
  if (path == "/dev/stdin") return STDIN_FILENO;
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  if (absl::ConsumePrefix(&path, "/dev/fd/") || absl::ConsumePrefix(&path, "/proc/self/fd/")) {
    if (int number = 0; absl::SimpleAtoi(path, &number)) return number;
  }
  return std::nullopt;
}

// All zeros if there is no such file.
struct stat StatOf(const std::string& path, Direction direction) {
  struct stat found{};
  const std::optional<int> named = NamedDescriptor(path, direction);
  if ((named ? fstat(*named, &found) : stat(path.c_str(), &found)) != 0) return {};
  return found;
}

absl::Status StreamError(int error_number, Direction direction) {
  if (direction == Direction::kIn) return internal::ReadError(error_number);
  return internal::MakeError(internal::Reason::kFileUnwritable,
                             std::generic_category().message(error_number));
}

// After a read or write has failed. Whoever shares the descriptor may have made it non-blocking.
absl::Status AwaitAnotherTry(int descriptor, Direction direction) {
  if (errno != EAGAIN && errno != EINTR) return StreamError(errno, direction);
  pollfd wanted{.fd = descriptor, .events = POLLOUT, .revents = 0};
  if (direction == Direction::kIn) wanted.events = POLLIN;
  poll(&wanted, 1, -1);
  return absl::OkStatus();
}

}  // namespace

bool IsStream(const std::string& path, Direction direction) {
  const mode_t mode = StatOf(path, direction).st_mode;
  return NamedDescriptor(path, direction) || S_ISFIFO(mode) ||
         (S_ISCHR(mode) && direction == Direction::kOut);
}

bool IsTerminal(const std::string& path, Direction direction) {
  if (!IsStream(path, direction) || !S_ISCHR(StatOf(path, direction).st_mode)) return false;
  const absl::StatusOr<internal::Descriptor> device = OpenStream(path, direction);
  return device.ok() && isatty(device->get()) == 1;
}

bool SharesStandardOutput(const std::string& path) {
  const struct stat own = StatOf(path, Direction::kOut);
  const struct stat standard = StatOf("-", Direction::kOut);
  return IsStream(path, Direction::kOut) && !S_ISCHR(own.st_mode) &&
         own.st_dev == standard.st_dev && own.st_ino == standard.st_ino;
}

absl::StatusOr<internal::Descriptor> OpenStream(const std::string& path, Direction direction) {
  const std::optional<int> named = NamedDescriptor(path, direction);
  // One that closes on exec was not inherited: the number was free, and we have since used it.
  if (named && fcntl(*named, F_GETFD) != 0) return StreamError(EBADF, direction);
  const int access = direction == Direction::kIn ? O_RDONLY : O_WRONLY;
  const int descriptor = named ? fcntl(*named, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                               : open(path.c_str(), access | O_NOCTTY | O_CLOEXEC);
  if (descriptor < 0) return StreamError(errno, direction);
  return internal::Descriptor(descriptor);
}

absl::Status WriteAll(int descriptor, std::string_view data) {
  while (!data.empty()) {
    if (const ssize_t count = write(descriptor, data.data(), data.size()); count >= 0) {
      data.remove_prefix(count);
      continue;
    }
    if (errno == EPIPE) {  // our parent ignored the signal
      std::signal(SIGPIPE, SIG_DFL);
      std::raise(SIGPIPE);
    }
    RETURN_IF_ERROR(AwaitAnotherTry(descriptor, Direction::kOut));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> ReadSome(int descriptor, std::string& buffer) {
  buffer.resize(256 << 10);
  while (true) {
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count >= 0) return std::string_view(buffer).substr(0, count);
    RETURN_IF_ERROR(AwaitAnotherTry(descriptor, Direction::kIn));
  }
}

}  // namespace restride::cli
