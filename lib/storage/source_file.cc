#include "storage/source_file.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"
#include "restride/status.h"

namespace restride::internal {

bool KeptFiles::Keep(std::shared_ptr<const StorageFile> file) {
  const Lock lock(mutex_);
  if (count_++ < kFirst) return true;
  latest_[count_ % kLatest].swap(file);  // which closes the oldest, after the lock is released
  return false;
}

SourceFile::SourceFile(const Storage& storage, std::shared_ptr<KeptFiles> kept, std::string path,
                       const std::shared_ptr<const StorageFile>& opened, Buffer head)
    : storage_(storage),
      kept_(std::move(kept)),
      path_(std::move(path)),
      for_good_(head.size() < opened->size() && (opened->state().pinned() || kept_->Keep(opened))
                    ? opened
                    : nullptr),
      state_(opened->state()),
      head_(std::move(head)),
      for_now_(opened) {}

SourceFile::SourceFile(const std::shared_ptr<const SourceFile>& whole, ByteRange range,
                       std::string path, Buffer head)
    : storage_(whole->storage_),
      path_(std::move(path)),
      for_good_(PartOfFile(whole, range)),
      state_(for_good_->state()),
      head_(std::move(head)) {}

absl::StatusOr<std::shared_ptr<const StorageFile>> SourceFile::Opened() const {
  const LockAside lock(mutex_);
  std::shared_ptr<const StorageFile> file = for_now_.lock();
  if (file) return file;
  absl::StatusOr<std::unique_ptr<StorageFile>> reopened = storage_.Open(path_, &state_);
  RETURN_IF_ERROR(CheckSame(reopened));
  ASSIGN_OR_RETURN(file, std::move(reopened));
  for_now_ = file;
  kept_->Keep(file);
  return file;
}

void SourceFile::ReadHeld(int64_t& offset, absl::Span<std::byte>& out) const {
  if (offset >= head_.size()) return;
  const absl::Span<const std::byte> held = head_.span().subspan(offset, out.size());
  std::ranges::copy(held, out.begin());
  offset += std::ssize(held);
  out.remove_prefix(held.size());
}

Pending<absl::Status> SourceFile::BeginRead(int64_t offset, absl::Span<std::byte> out) const {
  ReadHeld(offset, out);
  return for_good_ && !out.empty() ? for_good_->BeginRead(offset, out)
                                   : StorageFile::BeginRead(offset, out);
}

absl::Status SourceFile::ReadAt(int64_t offset, absl::Span<std::byte> out) const {
  ReadHeld(offset, out);
  if (out.empty()) return absl::OkStatus();
  if (for_good_) return for_good_->ReadAt(offset, out);
  ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> file, Opened());
  return file->ReadAt(offset, out);
}

absl::Status SourceFile::CheckUnchanged() const {
  if (state_.pinned()) return absl::OkStatus();
  const auto is_same_at_a_glance = [this] {
    const absl::StatusOr<FileState> now = storage_.Stat(path_);
    return now.ok() && SameContent(state_, *now);
  };
  // On NFS, only opening a file is sure to ask the server.
  if (!storage_.profile().waits && is_same_at_a_glance()) return absl::OkStatus();
  const absl::Status status = CheckSame(storage_.Open(path_, &state_));
  return status.ok() ? status : Annotate(status, Quoted(path_));
}

absl::Status SourceFile::CheckSame(
    const absl::StatusOr<std::unique_ptr<StorageFile>>& reopened) const {
  if (IsInterruption(reopened.status()) && ErrorReason(reopened.status()) != "BUSY") {
    return reopened.status();
  }
  // A file that may no longer be read can still be the same.
  const absl::StatusOr<FileState> now = reopened.ok() ? (*reopened)->state() : storage_.Stat(path_);
  if (IsInterruption(now.status())) return now.status();
  if (now.ok() && SameContent(state_, *now)) return absl::OkStatus();
  return ChangedWhileRead();
}

}  // namespace restride::internal
