#include "storage/lookup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/errors.h"
#include "base/mutex.h"

namespace restride::internal {
namespace {

// Which devices are local. Asking may block, so that is done on waiting threads, and remembered for
// too short a time for a number to pass to another mount unnoticed.
class Devices {
 public:
  static Devices& OfProcess() {
    static Devices& devices = *new Devices;
    return devices;
  }

  std::optional<bool> Recall(uint64_t device) {
    const Lock lock(mutex_);
    if (const Pace::Clock::time_point now = Pace::Clock::now(); now > good_until_) {
      local_.clear();
      good_until_ = now + std::chrono::seconds(10);
    }
    const auto found = local_.find(device);
    return found != local_.end() ? std::optional(found->second) : std::nullopt;
  }

  bool IsLocal(uint64_t device, const Descriptor& on_it) {
    constexpr uint32_t kZfsMagic = 0x2FC12FC1;
    constexpr std::array<uint32_t, 10> kLocalTypes = {EXT4_SUPER_MAGIC,  XFS_SUPER_MAGIC,
                                                      BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                                      kZfsMagic,         OVERLAYFS_SUPER_MAGIC,
                                                      SQUASHFS_MAGIC,    EROFS_SUPER_MAGIC_V1,
                                                      TMPFS_MAGIC,       RAMFS_MAGIC};
    if (const std::optional<bool> known = Recall(device)) return *known;
    struct statfs system{};
    const bool local = fstatfs(on_it.get(), &system) == 0 &&
                       std::ranges::count(kLocalTypes, static_cast<uint32_t>(system.f_type)) > 0;
    const Lock lock(mutex_);
    return local_[device] = local;
  }

 private:
  Mutex mutex_;
  absl::flat_hash_map<uint64_t, bool> local_ ABSL_GUARDED_BY(mutex_);
  Pace::Clock::time_point good_until_ ABSL_GUARDED_BY(mutex_);
};

// A descriptor, or -1 and errno.
int Resolve(const Lookup& lookup, int flags, uint64_t resolve) {
  const char* const name = lookup.path.empty() ? "." : lookup.path.c_str();
  if (!lookup.root && resolve == 0) return open(name, flags | O_CLOEXEC);
  if (lookup.root) {
    resolve |=
        RESOLVE_BENEATH | (lookup.follows_links ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS);
  }
  const open_how how{
      .flags = static_cast<uint64_t>(flags | O_CLOEXEC), .mode = 0, .resolve = resolve};
  return static_cast<int>(
      syscall(SYS_openat2, lookup.root ? lookup.root->get() : AT_FDCWD, name, &how, sizeof how));
}

absl::StatusOr<Found> Examine(const Lookup& lookup, Descriptor descriptor, bool known_local) {
  Found found;
  ASSIGN_OR_RETURN(found.state, StateOf(descriptor));
  found.local = known_local || Devices::OfProcess().IsLocal(found.state.identity.first, descriptor);
  if ((lookup.flags & O_NOFOLLOW) != 0 && found.state.kind == FileState::Kind::kSpecial) {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(descriptor.get(), "", target.data(), target.size());
    found.link_target.assign(target.data(), std::max<ssize_t>(size, 0));
  }
  if (found.local || (lookup.flags & O_PATH) != 0) {
    found.descriptor = std::make_shared<const Descriptor>(std::move(descriptor));
  } else {
    // On FUSE, closing waits for an answer too.
    found.descriptor.reset(new Descriptor(std::move(descriptor)),
                           [](const Descriptor* open) { Waiter::Forget([open] { delete open; }); });
  }
  return found;
}

absl::StatusOr<Found> LookUpBlocking(const Lookup& lookup) {
  if (lookup.looks_first) {
    absl::StatusOr<Found> found =
        LookUpBlocking({.path = lookup.path, .flags = O_PATH, .root = lookup.root});
    if (!found.ok() || found->state.kind != FileState::Kind::kFile) return found;
  }
  // EAGAIN means that a rename raced with a "..", and the kernel could not vouch for the result.
  for (int attempt = 0; attempt < 16; ++attempt) {
    const int fd = Resolve(lookup, lookup.flags, 0);
    if (fd >= 0) return Examine(lookup, Descriptor(fd), false);
    if (errno == EXDEV) return Outside(lookup.path);
    if (errno != EAGAIN && errno != EINTR) return ReadError(errno);
  }
  return Error(Reason::kBusy, "the directories on the way keep changing; try again");
}

// Nothing unless the kernel has the whole way in memory, and it ends on a local device.
std::optional<absl::StatusOr<Found>> LookUpAtOnce(const Lookup& lookup) {
  Descriptor place(
      Resolve(lookup, O_PATH | (lookup.flags & (O_NOFOLLOW | O_DIRECTORY)), RESOLVE_CACHED));
  if (place.get() < 0 && errno == EXDEV) return Outside(lookup.path);
  if (place.get() < 0) return errno == ENOENT ? std::optional(ReadError(errno)) : std::nullopt;
  struct statx seen{};
  if (statx(place.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &seen) != 0 ||
      Devices::OfProcess().Recall(makedev(seen.stx_dev_major, seen.stx_dev_minor)) != true) {
    return std::nullopt;
  }
  if ((lookup.flags & O_PATH) == 0 && (!lookup.looks_first || S_ISREG(seen.stx_mode)))
    place = Descriptor(Resolve(lookup, lookup.flags, RESOLVE_CACHED));
  if (place.get() < 0) return std::nullopt;
  return Examine(lookup, std::move(place), true);
}

}  // namespace

absl::Status Outside(const std::string& path) {
  if (path.starts_with('/')) {
    return Error(Reason::kOutsideDataRoot,
                 "paths are relative to the data root, so none begins with a slash");
  }
  return Error(Reason::kOutsideDataRoot,
               "it leaves the data root; paths and links must stay inside, so for a Hugging Face "
               "cache the root must be the whole hub folder");
}

absl::StatusOr<Found> LookUp(Lookup lookup, const Pace& pace) {
  if (lookup.path.find('\0') != std::string::npos) return Invalid("a path cannot hold a NUL byte");
  if (pace.may_attempt()) {
    const Pace::Attempt attempt(pace);
    if (std::optional<absl::StatusOr<Found>> found = LookUpAtOnce(lookup)) return *std::move(found);
  }
  // A name that is not in memory is no sign of slow storage, unless it is slow to find.
  using Timed = std::pair<absl::StatusOr<Found>, bool>;
  ASSIGN_OR_RETURN(Timed timed, pace.waiter().Await<Timed>([lookup = std::move(lookup)] {
    const Pace::Clock::time_point due = Pace::Clock::now() + Pace::kLongestQuick;
    absl::StatusOr<Found> found = LookUpBlocking(lookup);
    return Timed(std::move(found), Pace::Clock::now() > due);
  }));
  if (timed.second || (timed.first.ok() && !timed.first->local)) pace.NoteWait();
  return std::move(timed.first);
}

}  // namespace restride::internal
