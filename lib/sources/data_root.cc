#include "sources/data_root.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

absl::StatusOr<Descriptor> OpenRoot(const std::string& path) {
  if (path.empty()) {
    return Error(Reason::kNoDataRoot, "this server reads no files; start it with --data-root");
  }
  const int fd = open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (fd >= 0) return Descriptor(fd);
  absl::Status failure = ReadError(errno);
  if (absl::IsUnavailable(failure)) return failure;
  return Error(Reason::kNoDataRoot, "the server's data root cannot be opened: %s",
               failure.message());
}

absl::Status Outside(const std::string& path) {
  if (path.starts_with('/')) {
    return Error(Reason::kOutsideDataRoot,
                 "paths are relative to the data root, so none begins with a slash");
  }
  return Error(Reason::kOutsideDataRoot,
               "it leaves the data root; paths and links must be relative and stay inside, so for "
               "a Hugging Face cache the root must be the whole hub folder");
}

std::vector<std::string> PartsOf(const std::string& path) {
  return absl::StrSplit(path, '/', absl::SkipEmpty());
}

bool HasHiddenPart(const std::string& path) {
  return std::ranges::any_of(PartsOf(path), [](const std::string& part) {
    return part.starts_with('.') && part != "." && part != "..";
  });
}

absl::Status Redirected() {
  return Error(Reason::kSourceChanged, "the path led to another file while it was opened");
}

}  // namespace

DataRoot::DataRoot(const std::string& path) : root_(OpenRoot(path)) {}

DataRoot DataRoot::Anywhere() { return DataRoot(Descriptor(AT_FDCWD)); }

DataRoot DataRoot::Within(const std::string& folder) const {
  absl::StatusOr<Descriptor> found = Resolve(folder, O_PATH | O_DIRECTORY);
  if (found.ok() || !root_.ok() || absl::IsUnavailable(found.status())) {
    return DataRoot(std::move(found));
  }
  return DataRoot(Error(Reason::kNoDataRoot, "the folder of this token cannot be opened: %s",
                        found.status().message()));
}

absl::Status DataRoot::Check() const {
  RETURN_IF_ERROR(root_.status());
  return Annotate(Stat("").status(),
                  "openat2 failed, which needs Linux 5.6, and which systemd's DynamicUser and "
                  "RestrictSUIDSGID and older gVisor block");
}

absl::StatusOr<Descriptor> DataRoot::Resolve(const std::string& path, int flags,
                                             Links links) const {
  RETURN_IF_ERROR(root_.status());
  if (path.find('\0') != std::string::npos) return Invalid("a path cannot hold a NUL byte");
  const uint64_t refused = links == Links::kRefused ? RESOLVE_NO_SYMLINKS : RESOLVE_NO_MAGICLINKS;
  const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
                     .mode = 0,
                     .resolve = RESOLVE_BENEATH | refused};
  // EAGAIN means that a rename raced with a "..", and the kernel could not vouch for the result.
  for (int attempt = 0; attempt < 16; ++attempt) {
    const char* const name = path.empty() ? "." : path.c_str();
    const auto fd = root_->get() == AT_FDCWD
                        ? open(name, flags | O_CLOEXEC)
                        : syscall(SYS_openat2, root_->get(), name, &how, sizeof how);
    if (fd >= 0) return Descriptor(static_cast<int>(fd));
    if (errno == EXDEV) return Outside(path);
    if (errno != EAGAIN && errno != EINTR) return ReadError(errno);
  }
  return Error(Reason::kBusy, "the directories on the way keep changing; try again");
}

absl::StatusOr<FileState> DataRoot::Stat(const std::string& path) const {
  ASSIGN_OR_RETURN(const Descriptor descriptor, Resolve(path, O_PATH));
  return StateOf(descriptor);
}

absl::Status DataRoot::CheckAbsent(const std::string& path) const {
  for (std::string part = path; !part.empty();) {
    const absl::StatusOr<Descriptor> entry = Resolve(part, O_PATH | O_NOFOLLOW);
    if (absl::IsNotFound(entry.status())) {
      const size_t slash = part.rfind('/');
      part.resize(slash == std::string::npos ? 0 : slash);
      continue;
    }
    RETURN_IF_ERROR(entry.status());
    const absl::StatusOr<FileState> state = Stat(part);
    if (absl::IsNotFound(state.status())) {
      return Error(Reason::kFileUnreadable, "a link on the way to it leads nowhere");
    }
    RETURN_IF_ERROR(state.status());
    // The path itself may have been written since, which leaves it absent a moment ago.
    if (state->kind == FileState::Kind::kFolder || part == path) break;
    return Error(Reason::kFileUnreadable, "a folder on the way to it is a file");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<StorageFile>> DataRoot::Open(const std::string& path) const {
  ASSIGN_OR_RETURN(Descriptor descriptor, Resolve(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  ASSIGN_OR_RETURN(File file, File::Adopt(std::move(descriptor)));
  return std::make_unique<File>(std::move(file));
}

absl::StatusOr<std::string> DataRoot::WithoutLinks(const std::string& path) const {
  constexpr int kMostLinks = 40;  // as for the kernel
  std::vector<std::string> behind;
  std::vector<std::string> ahead = PartsOf(path);
  std::ranges::reverse(ahead);
  for (int links = 0; !ahead.empty();) {
    const std::string part = std::move(ahead.back());
    ahead.pop_back();
    if (part == ".") continue;
    if (part == "..") {
      if (behind.empty()) return Redirected();
      behind.pop_back();
      continue;
    }
    behind.push_back(part);
    ASSIGN_OR_RETURN(const Descriptor entry,
                     Resolve(absl::StrJoin(behind, "/"), O_PATH | O_NOFOLLOW));
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(entry.get(), "", target.data(), target.size());
    if (size < 0) continue;  // it is no link
    if (++links > kMostLinks) return Redirected();
    behind.pop_back();
    const std::vector<std::string> parts = PartsOf(std::string(target.data(), size));
    ahead.insert(ahead.end(), parts.rbegin(), parts.rend());
  }
  return absl::StrJoin(behind, "/");
}

absl::Status DataRoot::CheckNotHidden(const std::string& path, const StorageFile& file) const {
  RETURN_IF_ERROR(root_.status());
  if (root_->get() == AT_FDCWD) return absl::OkStatus();
  // The proof is a way to this very file with no link and no hidden name, which no race can fake.
  const auto check_direct = [&](const std::string& way) -> absl::Status {
    if (HasHiddenPart(way)) {
      return Error(Reason::kOutsideDataRoot,
                   "it is hidden: once links are followed, its name or a folder's starts with a "
                   "dot; such a file opens by its header only, without a shape");
    }
    ASSIGN_OR_RETURN(const Descriptor found, Resolve(way, O_PATH, Links::kRefused));
    ASSIGN_OR_RETURN(const FileState state, StateOf(found));
    return state.identity == file.state().identity ? absl::OkStatus() : Redirected();
  };
  if (check_direct(path).ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string direct, WithoutLinks(path));
  return check_direct(direct);
}

absl::Status DataRoot::List(const std::string& path,
                            absl::FunctionRef<absl::Status(std::string_view)> visit) const {
  ASSIGN_OR_RETURN(Descriptor descriptor, Resolve(path, O_RDONLY | O_DIRECTORY));
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(fdopendir(descriptor.get()), closedir);
  if (!directory) return ReadError(errno);
  descriptor.Release();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  for (const dirent* entry = nullptr; errno = 0, (entry = readdir(directory.get())) != nullptr;) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") RETURN_IF_ERROR(visit(name));
  }
  return errno == 0 ? absl::OkStatus() : ReadError(errno);
}

}  // namespace restride::internal
