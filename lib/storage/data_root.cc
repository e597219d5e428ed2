#include "storage/data_root.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/buffer.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

constexpr int64_t kScannedBytesAtOnce = 64 << 10;

absl::StatusOr<std::shared_ptr<const Descriptor>> AsRoot(absl::StatusOr<Found> found,
                                                         const char* what) {
  if (found.ok()) return std::move(found->descriptor);
  if (IsInterruption(found.status())) return found.status();
  return Error(Reason::kNoDataRoot, "%s cannot be opened: %s", what, found.status().message());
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

DataRoot::DataRoot(const std::string& path, const Waiter& waiter) : DataRoot(Anywhere(waiter)) {
  if (path.empty()) {
    root_ = Error(Reason::kNoDataRoot, "this server reads no files; start it with --data-root");
  } else {
    root_ = AsRoot(Find({path, O_PATH | O_DIRECTORY}), "the server's data root");
  }
}

DataRoot DataRoot::Anywhere(const Waiter& waiter) {
  return {nullptr, std::make_shared<Pace>(waiter)};
}

DataRoot DataRoot::Within(const std::string& folder) const {
  if (!root_.ok()) return *this;
  return {AsRoot(Find({folder, O_PATH | O_DIRECTORY}), "the folder of this token"), pace_};
}

absl::Status DataRoot::Check() const {
  RETURN_IF_ERROR(root_.status());
  return Annotate(Stat("").status(),
                  "openat2 failed, which needs Linux 5.6, and which systemd's DynamicUser and "
                  "RestrictSUIDSGID and older gVisor block");
}

absl::StatusOr<Found> DataRoot::FindBeneath(Lookup lookup) const {
  ASSIGN_OR_RETURN(lookup.root, root_);
  return LookUp(std::move(lookup), *pace_);
}

absl::StatusOr<Found> DataRoot::Find(Lookup lookup) const {
  absl::StatusOr<Found> found = FindBeneath(lookup);
  const std::string& path = lookup.path;
  if (!absl::IsPermissionDenied(found.status()) || path.starts_with('/')) return found;
  // An absolute link may lead back in. The kernel still has the last word on the way that is
  // guessed.
  const size_t followed = (lookup.flags & O_NOFOLLOW) != 0 ? path.rfind('/') + 1 : path.size();
  ASSIGN_OR_RETURN(const std::string direct, WithoutLinks(path.substr(0, followed)));
  lookup.path = followed < path.size() ? JoinPath(direct, path.substr(followed)) : direct;
  return FindBeneath(std::move(lookup));
}

absl::StatusOr<size_t> DataRoot::PartsToRoot(const std::vector<std::string>& parts) const {
  ASSIGN_OR_RETURN(const Found root, FindBeneath({"", O_PATH}));
  std::string way = "/";
  // With "..", whoever makes a link could learn which folders there are outside.
  for (size_t count = 0;; way = JoinPath(way, parts[count++])) {
    const absl::StatusOr<Found> found = LookUp({way, O_PATH | O_DIRECTORY}, *pace_);
    if (IsInterruption(found.status())) return found.status();
    if (found.ok() && found->state.identity == root.state.identity) return count;
    if (!found.ok() || count == parts.size() || parts[count] == "..") return Outside("");
  }
}

absl::StatusOr<FileState> DataRoot::Stat(const std::string& path) const {
  ASSIGN_OR_RETURN(Found found, Find({path, O_PATH}));
  return std::move(found.state);
}

absl::Status DataRoot::CheckAbsent(const std::string& path) const {
  for (std::string part = path; !part.empty();) {
    const absl::StatusOr<Found> entry = Find({part, O_PATH | O_NOFOLLOW});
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

absl::StatusOr<std::unique_ptr<StorageFile>> DataRoot::Open(const std::string& path,
                                                            const FileState* earlier) const {
  // Without O_NONBLOCK, a pipe would hold the thread before it is refused.
  ASSIGN_OR_RETURN(Found found, Find({.path = path,
                                      .flags = O_RDONLY | O_NONBLOCK | O_NOCTTY,
                                      .looks_first = earlier == nullptr}));
  RETURN_IF_ERROR(CheckRegular(found.state));
  return std::make_unique<File>(std::move(found.descriptor), std::move(found.state), pace_,
                                found.local);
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
      if (behind.empty()) return Outside(path);
      behind.pop_back();
      continue;
    }
    behind.push_back(part);
    ASSIGN_OR_RETURN(const Found entry,
                     FindBeneath({absl::StrJoin(behind, "/"), O_PATH | O_NOFOLLOW}));
    if (entry.link_target.empty()) continue;
    if (++links > kMostLinks) return ReadError(ELOOP);
    behind.pop_back();
    const std::vector<std::string> parts = PartsOf(entry.link_target);
    ahead.insert(ahead.end(), parts.rbegin(), parts.rend());
    if (!entry.link_target.starts_with('/')) continue;
    ASSIGN_OR_RETURN(const size_t outside, PartsToRoot(parts));
    ahead.resize(ahead.size() - outside);
    behind.clear();
  }
  return absl::StrJoin(behind, "/");
}

absl::Status DataRoot::CheckNotHidden(const std::string& path, const FileState& file) const {
  RETURN_IF_ERROR(root_.status());
  if (*root_ == nullptr) return absl::OkStatus();
  // The proof is a way to this very file with no link and no hidden name, which no race can fake.
  const auto check_direct = [&](const std::string& way) -> absl::Status {
    if (HasHiddenPart(way)) {
      return Error(Reason::kOutsideDataRoot,
                   "it is hidden: once links are followed, its name or a folder's starts with a "
                   "dot; such a file opens by its header only, without a shape");
    }
    ASSIGN_OR_RETURN(const Found found,
                     FindBeneath({.path = way, .flags = O_PATH, .follows_links = false}));
    return found.state.identity == file.identity ? absl::OkStatus() : Redirected();
  };
  if (absl::Status status = check_direct(path); status.ok() || IsInterruption(status))
    return status;
  ASSIGN_OR_RETURN(const std::string direct, WithoutLinks(path));
  return check_direct(direct);
}

absl::Status DataRoot::Scan(const std::string& path, NameVisitor visit) const {
  ASSIGN_OR_RETURN(const Found folder, Find({path, O_RDONLY | O_DIRECTORY}));
  using Names = std::vector<std::pair<std::string, bool>>;
  const auto read = [descriptor = folder.descriptor]() -> absl::StatusOr<Names> {
    ASSIGN_OR_RETURN(const Buffer entries, Buffer::Allocate(kScannedBytesAtOnce));
    const ssize_t size = getdents64(descriptor->get(), entries.data(), entries.size());
    if (size < 0) return ReadError(errno);
    Names names;
    for (ssize_t at = 0; at < size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      names.emplace_back(entry->d_name, entry->d_type == DT_REG);
      at += entry->d_reclen;
    }
    return names;
  };
  while (true) {
    ASSIGN_OR_RETURN(const Names names, waiter().Await<Names>(read));
    if (names.empty()) return absl::OkStatus();
    for (const auto& [name, is_file] : names) {
      if (name != "." && name != "..") RETURN_IF_ERROR(visit(name, is_file));
    }
  }
}

}  // namespace restride::internal
