#include "sources/source_file.h"

#include <utility>

#include "base/errors.h"

namespace restride::internal {

bool KeptFiles::Keep(std::shared_ptr<const StorageFile> file) {
  const Lock lock(mutex_);
  if (count_++ < kFirst) return true;
  latest_[count_ % kLatest].swap(file);  // which closes the oldest, after the lock is released
  return false;
}

SourceFile::SourceFile(const Storage& storage, std::shared_ptr<KeptFiles> kept, std::string path,
                       const std::shared_ptr<const StorageFile>& opened)
    : storage_(storage),
      kept_(std::move(kept)),
      path_(std::move(path)),
      state_(opened->state()),
      for_good_(kept_->Keep(opened) ? opened : nullptr),
      for_now_(opened) {}

absl::StatusOr<std::shared_ptr<const StorageFile>> SourceFile::Opened() const {
  const Lock lock(mutex_);
  std::shared_ptr<const StorageFile> file = for_now_.lock();
  if (file) return file;
  absl::StatusOr<std::unique_ptr<StorageFile>> reopened = storage_.Open(path_);
  RETURN_IF_ERROR(CheckSame(reopened));
  ASSIGN_OR_RETURN(file, std::move(reopened));
  for_now_ = file;
  kept_->Keep(file);
  return file;
}

absl::Status SourceFile::ReadAt(int64_t offset, absl::Span<std::byte> out) const {
  const auto read = [&]() -> absl::Status {
    if (for_good_) return for_good_->ReadAt(offset, out);
    ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> file, Opened());
    return file->ReadAt(offset, out);
  };
  absl::Status status = read();
  if (!status.ok()) status = Annotate(status, Quoted(path_));
  return status;
}

absl::Status SourceFile::CheckUnchanged() const {
  // Not just Stat: on NFS, only opening a file is sure to ask the server.
  const absl::Status status = CheckSame(storage_.Open(path_));
  return status.ok() ? status : Annotate(status, Quoted(path_));
}

absl::Status SourceFile::CheckSame(
    const absl::StatusOr<std::unique_ptr<StorageFile>>& reopened) const {
  // A file that may no longer be read can still be the same.
  const absl::StatusOr<FileState> now = reopened.ok() ? (*reopened)->state() : storage_.Stat(path_);
  if (absl::IsUnavailable(now.status())) return now.status();
  if (now.ok() && SameContent(state_, *now)) return absl::OkStatus();
  return Error(Reason::kSourceChanged, "the file was changed or replaced while it was read");
}

}  // namespace restride::internal
