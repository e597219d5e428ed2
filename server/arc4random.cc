// For the wheel, which has expat linked in. Debian's expat salts its hashes with this function,
// which glibc has only from 2.36, and the wheel must run with 2.35.
#include <sys/random.h>

#include <cerrno>
#include <cstdlib>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" void arc4random_buf(void* buffer, size_t size) noexcept {
  for (auto* next = static_cast<char*>(buffer); size > 0;) {
    const ssize_t filled = getrandom(next, size, 0);
    if (filled < 0 && errno == EINTR) continue;
    if (filled < 0) std::abort();  // as glibc's does, since it cannot report a failure
    next += filled;
    size -= filled;
  }
}
