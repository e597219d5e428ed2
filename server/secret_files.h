#ifndef RESTRIDE_SERVER_SECRET_FILES_H_
#define RESTRIDE_SERVER_SECRET_FILES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/options.h"
#include "storage/storage.h"

namespace restride::server {

// The server's key and token file, which no client may read. What their paths lead to now is known
// by its inode. Earlier versions and copies are known by their content, since an inode is used
// again once its file is deleted. Thread-safe.
class SecretFiles {
 public:
  explicit SecretFiles(const Options& options);

  // Remembers what the files hold now. Call it before they are loaded.
  void NoteContents();

  // As Storage::Open, but it refuses them.
  absl::StatusOr<std::unique_ptr<internal::StorageFile>> OpenUnlessSecret(
      const internal::Storage& storage, const std::string& path,
      const internal::FileState* earlier) const;

  // The part of that which needs no inode.
  absl::Status CheckNotCopy(const internal::StorageFile& file) const;

 private:
  absl::StatusOr<bool> HasNotedContent(const internal::StorageFile& file) const;

  std::vector<std::string> paths_;
  mutable internal::Mutex mutex_;
  std::map<int64_t, std::set<uint64_t>> digests_by_size_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_SECRET_FILES_H_
