#ifndef RESTRIDE_S3_BUCKET_STORAGE_H_
#define RESTRIDE_S3_BUCKET_STORAGE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "s3/listing.h"
#include "s3/session.h"
#include "storage/storage.h"

namespace restride::internal::s3 {

// One call's way to the objects under a prefix. A key is the prefix and a plain path, so none lies
// outside. Where an object and a folder have one name, it is the object's unless a slash follows.
class BucketStorage final : public Storage {
 public:
  // `bucket` tells it from all others. `prefix` is empty or ends with a slash. If it is an error,
  // every method fails with that.
  BucketStorage(Dispatcher& dispatcher, std::string bucket, absl::StatusOr<std::string> prefix,
                const Waiter& waiter)
      : session_(dispatcher, waiter), bucket_(std::move(bucket)), prefix_(std::move(prefix)) {}

  // As Bucket::Check.
  absl::Status Check() const;

  Profile profile() const override;
  Waiter waiter() const override { return session_.waiter(); }
  absl::StatusOr<FileState> Stat(const std::string& path) const override;
  OpenResult Open(const std::string& path, const FileState* earlier) const override;
  Pending<OpenResult> BeginOpen(const std::string& path, FirstRead first) const override;
  absl::Status CheckNotHidden(const std::string& path, const FileState& file) const override;
  absl::Status Scan(const std::string& path, NameVisitor visit) const override;
  absl::Status List(const FolderPage& page, EntryVisitor visit) const override;
  absl::Status ListAllLevels(const FolderPage& page, EntryVisitor visit) const override;

 private:
  using Identity = std::pair<uint64_t, uint64_t>;

  absl::StatusOr<std::string> KeyOf(const std::string& path) const;
  // What the keys in a folder begin with.
  absl::StatusOr<std::string> PrefixOf(const std::string& path) const;
  Identity IdentityOf(const std::string& key) const;
  Pending<OpenResult> Begin(const std::string& path, FirstRead first, Session::Need need) const;
  // Fails if the call has found another version before. `etag` is empty if there is none now.
  absl::Status CheckAsBefore(Identity identity, const std::string& etag) const;
  absl::StatusOr<KeyPage> AskForKeys(const KeyQuery& query) const;
  absl::Status ListPage(const FolderPage& page, bool all_levels, EntryVisitor visit) const;

  const Session session_;
  const std::string bucket_;
  const absl::StatusOr<std::string> prefix_;
  mutable Mutex mutex_;
  // Digests of the first objects that the call has opened, and of their versions.
  mutable absl::flat_hash_map<uint64_t, uint64_t> opened_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_BUCKET_STORAGE_H_
