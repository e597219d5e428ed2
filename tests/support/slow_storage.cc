// Preloaded into a server, this makes its files behave as on a network mount: each open and read
// waits, and nothing can be had at once. It keeps count in the file that SLOW_STORAGE names. With
// SLOW_STORAGE_IS_LOCAL, the files are as slow, but do not say so.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

namespace {

constexpr useconds_t kDelayMicroseconds = 10'000;

// As in slow_storage.py.
struct Counts {
  std::atomic<int64_t> reads;
  std::atomic<int64_t> opens;
  std::atomic<int64_t> lookups;  // opens that only find a file
  // The longest chain of which each began after the one before had ended: of reads, and of all
  // three.
  std::atomic<int64_t> read_turns;
  std::atomic<int64_t> turns;
  std::atomic<int64_t> stalled;
  // If not 0: in a file with "stuck" in its path, a read past this many bytes, less one, blocks.
  // With "failing", it fails.
  std::atomic<int64_t> stall_from;
};

// NOLINTBEGIN(concurrency-mt-unsafe): nothing sets the environment.
Counts& TheCounts() {
  static void* const counts = [] {
    const char* const path = std::getenv("SLOW_STORAGE");
    const int file = path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1;
    return mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }();
  if (counts == MAP_FAILED) std::abort();
  return *static_cast<Counts*>(counts);
}

bool IsLocal() { return std::getenv("SLOW_STORAGE_IS_LOCAL") != nullptr; }
// NOLINTEND(concurrency-mt-unsafe)

template <typename... Arguments>
int64_t Kernel(int64_t number, Arguments... arguments) {
  static const auto real = reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"));
  return real(number, arguments...);
}

void Raise(std::atomic<int64_t>& most, int64_t value) {
  for (int64_t seen = most; seen < value;) most.compare_exchange_weak(seen, value);
}

void Wait() {
  const int64_t turn = TheCounts().turns + 1;
  usleep(kDelayMicroseconds);
  Raise(TheCounts().turns, turn);
}

int64_t WouldBlock() {
  errno = EAGAIN;
  return -1;
}

}  // namespace

ssize_t SlowRead(int file, void* out, size_t size, off_t offset) __asm__("pread");
ssize_t SlowReadAtOnce(int file, const iovec* out, int count, off_t offset,
                       int flags) __asm__("preadv2");
int SlowSystem(int file, struct statfs* system) __asm__("fstatfs");
long SlowCall(long number, long a, const char* path, const open_how* how, long d, long e,
              long f) __asm__("syscall");

ssize_t SlowRead(int file, void* out, size_t size, off_t offset) {
  Counts& counts = TheCounts();
  const auto reaches = [&](std::string_view word) {
    const int64_t from = counts.stall_from;
    if (from == 0 || offset + static_cast<int64_t>(size) < from) return false;
    const std::string path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file));
    return path.find(word) != std::string::npos;
  };
  if (reaches("failing")) {
    errno = EIO;
    return -1;
  }
  if (reaches("stuck")) {
    ++counts.stalled;
    while (reaches("stuck")) usleep(5 * kDelayMicroseconds);
    --counts.stalled;
  }
  ++counts.reads;
  const int64_t turn = counts.read_turns + 1;
  Wait();
  Raise(counts.read_turns, turn);
  return Kernel(SYS_pread64, file, out, size, offset);
}

ssize_t SlowReadAtOnce(int file, const iovec* out, int /*count*/, off_t offset, int /*flags*/) {
  return IsLocal() ? SlowRead(file, out->iov_base, out->iov_len, offset) : WouldBlock();
}

int SlowSystem(int file, struct statfs* system) {
  const auto result = static_cast<int>(Kernel(SYS_fstatfs, file, system));
  system->f_type = IsLocal() ? EXT4_SUPER_MAGIC : NFS_SUPER_MAGIC;
  return result;
}

long SlowCall(long number, long a, const char* path, const open_how* how, long d, long e, long f) {
  // The server looks at its root once a second, which is no part of any call.
  if (number == SYS_openat2 && std::string_view(path) != ".") {
    if ((how->resolve & RESOLVE_CACHED) != 0 && !IsLocal()) return WouldBlock();
    ++((how->flags & O_PATH) != 0 ? TheCounts().lookups : TheCounts().opens);
    Wait();
  }
  return Kernel(number, a, path, how, d, e, f);
}
