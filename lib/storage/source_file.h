#ifndef RESTRIDE_STORAGE_SOURCE_FILE_H_
#define RESTRIDE_STORAGE_SOURCE_FILE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/buffer.h"
#include "base/mutex.h"
#include "storage/storage.h"

namespace restride::internal {

// Decides which files of one call stay open: its first ones for good, and the latest of the rest.
// Any other is open only while a thread reads it. Thread-safe.
class KeptFiles {
 public:
  static constexpr size_t kFirst = 16;
  static constexpr size_t kLatest = 16;

  // True if the file is one of the first, which the caller then keeps.
  bool Keep(std::shared_ptr<const StorageFile> file);

 private:
  Mutex mutex_;
  size_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::array<std::shared_ptr<const StorageFile>, kLatest> latest_ ABSL_GUARDED_BY(mutex_);
};

// One version of one file, for the length of a call. A read opens it again if need be, and fails if
// that finds another version. The storage must outlive it. Thread-safe.
class SourceFile final : public StorageFile {
 public:
  // `head` holds the start of the file, which may be none of it or all.
  SourceFile(const Storage& storage, std::shared_ptr<KeptFiles> kept, std::string path,
             const std::shared_ptr<const StorageFile>& opened, Buffer head);
  // A range of another, as a file of its own. Its path is only for messages.
  SourceFile(const std::shared_ptr<const SourceFile>& whole, ByteRange range, std::string path,
             Buffer head = {});

  const Storage& storage() const { return storage_; }
  const std::string& path() const { return path_; }
  const FileState& state() const override { return state_; }
  bool Holds(ByteRange range) const override {
    return range.end <= head_.size() || (for_good_ && for_good_->Holds(range));
  }
  absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override;
  Pending<absl::Status> BeginRead(int64_t offset, absl::Span<std::byte> out) const override;

  // Its errors name the path.
  absl::Status CheckUnchanged() const;

 private:
  // Takes off the front of `out` what the head has.
  void ReadHeld(int64_t& offset, absl::Span<std::byte>& out) const;
  absl::StatusOr<std::shared_ptr<const StorageFile>> Opened() const;
  // Given what an attempt to open the path again has found.
  absl::Status CheckSame(const absl::StatusOr<std::unique_ptr<StorageFile>>& reopened) const;

  const Storage& storage_;
  const std::shared_ptr<KeptFiles> kept_;
  const std::string path_;
  const std::shared_ptr<const StorageFile> for_good_;  // or null; it is read with no lock
  const FileState state_;
  const Buffer head_;
  mutable Mutex mutex_;
  mutable std::weak_ptr<const StorageFile> for_now_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_SOURCE_FILE_H_
