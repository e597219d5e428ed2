#include "storage/file.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <optional>
#include <system_error>

#include "absl/hash/hash.h"
#include "base/buffer.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

// The buffer of a read that may block is outside the budget.
constexpr int64_t kMostBytesAwaited = 2 << 20;
// One read in so many is timed and counted. Doing that for all would slow short ones by a
// twentieth.
constexpr int kReadsPerSample = 8;

absl::Status ReadBlocking(const Descriptor& descriptor, int64_t offset, absl::Span<std::byte> out) {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor.get(), out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ReadError(errno);
    if (count == 0)
      return Error(Reason::kSourceChanged, "the file was cut short while it was read");
    offset += count;
    out.remove_prefix(count);
  }
  return absl::OkStatus();
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

absl::Status ReadError(int error_number) {
  const std::string text = std::generic_category().message(error_number);
  if (error_number == ENOENT || error_number == ENOTDIR)
    return MakeError(Reason::kFileNotFound, text);
  for (const int of_path : {EACCES, EPERM, ELOOP, ENAMETOOLONG, EISDIR, EINVAL, ENXIO, EXDEV}) {
    if (error_number == of_path) return MakeError(Reason::kFileUnreadable, text);
  }
  const bool is_busy = error_number == EMFILE || error_number == ENFILE;
  return AsFaultOfStorage(MakeError(is_busy ? Reason::kBusy : Reason::kStorageFailed, text));
}

absl::StatusOr<FileState> StateOf(const Descriptor& descriptor) {
  struct stat found{};
  if (fstat(descriptor.get(), &found) != 0) return ReadError(errno);
  FileState state{
      .kind = FileState::Kind::kSpecial,
      .identity = {found.st_dev, found.st_ino},
      .size = found.st_size,
      .version =
          absl::StrFormat("%x-%x-%x", found.st_size, found.st_mtim.tv_sec, found.st_mtim.tv_nsec),
      .touched = absl::TimeFromTimespec(found.st_ctim),
      .attributes = absl::HashOf(found.st_mode, found.st_uid, found.st_gid, found.st_nlink)};
  if (S_ISREG(found.st_mode)) state.kind = FileState::Kind::kFile;
  if (S_ISDIR(found.st_mode)) state.kind = FileState::Kind::kFolder;
  return state;
}

absl::StatusOr<File> File::Open(const std::string& path) {
  // Without O_NONBLOCK, a pipe would hold the caller before it is refused.
  const int fd = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return ReadError(errno);
  auto descriptor = std::make_shared<const Descriptor>(fd);
  ASSIGN_OR_RETURN(FileState state, StateOf(*descriptor));
  RETURN_IF_ERROR(CheckRegular(state));
  return File(std::move(descriptor), std::move(state), nullptr, false);
}

absl::Status File::ReadAtOnce(int64_t& offset, absl::Span<std::byte>& out) const {
  thread_local uint8_t reads = 0;
  std::optional<Pace::Attempt> attempt;
  const bool sampled = ++reads % kReadsPerSample == 0;
  if (sampled || pace_->suspicious()) attempt.emplace(*pace_, std::ssize(out));
  while (!out.empty()) {
    const iovec all{out.data(), out.size()};
    const ssize_t count = preadv2(descriptor_->get(), &all, 1, offset, RWF_NOWAIT);
    // Memory and overlays, for two, cannot promise not to block, and seldom do.
    if (count < 0 && errno != EAGAIN && local_) {
      return ReadBlocking(*descriptor_, offset, std::exchange(out, {}));
    }
    if (count <= 0) break;
    offset += count;
    out.remove_prefix(count);
  }
  if (sampled && out.empty()) std::atomic_ref(quick_reads_) += kReadsPerSample;
  return absl::OkStatus();
}

// Fetching ahead reads the gaps between scattered rows too, at ten times the CPU. A few pages that
// the kernel has dropped are not worth that, even from a disk that takes 10 ms for each.
bool File::IsStrayWait() const {
  constexpr int64_t kLeastQuickReads = 32;
  constexpr int64_t kFreeWaits = 4;
  constexpr int64_t kQuickReadsPerWait = 256;
  const int64_t quick = std::atomic_ref(quick_reads_);
  return ++std::atomic_ref(waits_) <= kFreeWaits + (quick / kQuickReadsPerWait) &&
         quick >= kLeastQuickReads;
}

absl::Status File::ReadAt(int64_t offset, absl::Span<std::byte> out) const {
  if (!pace_) return ReadBlocking(*descriptor_, offset, out);
  if (local_ && pace_->may_attempt()) RETURN_IF_ERROR(ReadAtOnce(offset, out));
  for (; !out.empty(); offset += kMostBytesAwaited) {
    if (!IsStrayWait()) pace_->NoteWait();
    const auto read =
        [descriptor = descriptor_, offset,
         size = std::min(std::ssize(out), kMostBytesAwaited)]() -> absl::StatusOr<Buffer> {
      ASSIGN_OR_RETURN(Buffer own, Buffer::Allocate(size));
      RETURN_IF_ERROR(ReadBlocking(*descriptor, offset, own.span()));
      return own;
    };
    ASSIGN_OR_RETURN(const Buffer bytes, pace_->waiter().Await<Buffer>(read));
    std::copy_n(bytes.data(), bytes.size(), out.data());
    out.remove_prefix(bytes.size());
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
