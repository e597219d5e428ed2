#include "server/secret_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "formats/version.h"
#include "storage/file.h"

namespace restride::server {
namespace {

using internal::StorageFile;
using Inodes = std::vector<std::pair<uint64_t, uint64_t>>;

constexpr int64_t kMaxSecretBytes = 4 << 20;  // no larger file is ever loaded

Inodes InodesOf(const std::vector<std::string>& paths) {
  Inodes inodes;
  for (const std::string& path : paths) {
    struct stat found{};
    if (stat(path.c_str(), &found) == 0) inodes.emplace_back(found.st_dev, found.st_ino);
  }
  return inodes;
}

absl::StatusOr<uint64_t> DigestOf(const StorageFile& file) {
  ASSIGN_OR_RETURN(const std::string content, file.ReadString(0, file.size()));
  return internal::Digest(content);
}

absl::Status Secret() {
  return internal::Error(internal::Reason::kOutsideDataRoot,
                         "it is the server's own key or token file, which is never served");
}

}  // namespace

SecretFiles::SecretFiles(const Options& options) : paths_{options.tls_key, options.token_file} {
  std::erase(paths_, "");
}

void SecretFiles::NoteContents() {
  for (const std::string& path : paths_) {
    const absl::StatusOr<internal::File> file = internal::File::Open(path);
    if (!file.ok() || file->size() == 0 || file->size() > kMaxSecretBytes) continue;
    const absl::StatusOr<uint64_t> digest = DigestOf(*file);
    const internal::Lock lock(mutex_);
    if (digest.ok()) digests_by_size_[file->size()].insert(*digest);
  }
}

absl::StatusOr<bool> SecretFiles::HasNotedContent(const StorageFile& file) const {
  {
    const internal::Lock lock(mutex_);
    if (!digests_by_size_.contains(file.size())) return false;
  }
  ASSIGN_OR_RETURN(const uint64_t digest, DigestOf(file));
  const internal::Lock lock(mutex_);
  return digests_by_size_.at(file.size()).contains(digest);
}

absl::StatusOr<std::unique_ptr<StorageFile>> SecretFiles::OpenUnlessSecret(
    const internal::Storage& storage, const std::string& path,
    const internal::FileState* earlier) const {
  // Whoever has opened it before goes on only with the same file.
  if (paths_.empty() || earlier != nullptr) return storage.Open(path, earlier);
  // Before and after, because a rotation may fall on either side of the opening.
  const Inodes before = InodesOf(paths_);
  ASSIGN_OR_RETURN(std::unique_ptr<StorageFile> file, storage.Open(path, earlier));
  const Inodes after = InodesOf(paths_);
  const auto& inode = file->state().identity;
  if (std::ranges::count(before, inode) + std::ranges::count(after, inode) > 0) return Secret();
  RETURN_IF_ERROR(CheckNotCopy(*file));
  return file;
}

absl::Status SecretFiles::CheckNotCopy(const StorageFile& file) const {
  ASSIGN_OR_RETURN(const bool noted, HasNotedContent(file));
  return noted ? Secret() : absl::OkStatus();
}

}  // namespace restride::server
