#include "server/telemetry/metered_storage.h"

#include "base/errors.h"

namespace restride::server {
namespace {

using internal::FileState;
using internal::OpenResult;
using internal::Pending;
using internal::StorageFile;

class MeteredFile final : public StorageFile {
 public:
  MeteredFile(std::unique_ptr<StorageFile> file, Account& account)
      : file_(std::move(file)), account_(account) {}

  const FileState& state() const override { return file_->state(); }
  bool Holds(internal::ByteRange range) const override { return file_->Holds(range); }

  absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override {
    return Metered(out, [&] { return file_->ReadAt(offset, out); });
  }

  Pending<absl::Status> BeginRead(int64_t offset, absl::Span<std::byte> out) const override {
    return [this, out, read = file_->BeginRead(offset, out)]() mutable {
      return Metered(out, [&] { return read(); });
    };
  }

 private:
  absl::Status Metered(absl::Span<std::byte> out, absl::FunctionRef<absl::Status()> read) const {
    const Account::Timer timer(account_, Phase::kReading);
    RETURN_IF_ERROR(read());
    account_.AddBytesRead(std::ssize(out));
    return absl::OkStatus();
  }

  const std::unique_ptr<StorageFile> file_;
  Account& account_;
};

}  // namespace

absl::StatusOr<FileState> MeteredStorage::Stat(const std::string& path) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_->Stat(path);
}

absl::Status MeteredStorage::CheckAbsent(const std::string& path) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_->CheckAbsent(path);
}

absl::StatusOr<std::unique_ptr<StorageFile>> MeteredStorage::Open(const std::string& path,
                                                                  const FileState* earlier) const {
  const Account::Timer timer(account_, Phase::kReading);
  ASSIGN_OR_RETURN(std::unique_ptr<StorageFile> file,
                   secrets_.OpenUnlessSecret(*root_, path, earlier));
  return std::make_unique<MeteredFile>(std::move(file), account_);
}

Pending<OpenResult> MeteredStorage::BeginOpen(const std::string& path,
                                              internal::FirstRead first) const {
  if (!profile().overlaps) return Storage::BeginOpen(path, std::move(first));
  return [this, opening = root_->BeginOpen(path, std::move(first))]() mutable -> OpenResult {
    const Account::Timer timer(account_, Phase::kReading);
    ASSIGN_OR_RETURN(std::unique_ptr<StorageFile> file, opening());
    RETURN_IF_ERROR(secrets_.CheckNotCopy(*file));
    return std::make_unique<MeteredFile>(std::move(file), account_);
  };
}

absl::Status MeteredStorage::CheckNotHidden(const std::string& path, const FileState& file) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_->CheckNotHidden(path, file);
}

absl::Status MeteredStorage::Scan(const std::string& path, NameVisitor visit) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_->Scan(path, visit);
}

absl::Status MeteredStorage::List(const internal::FolderPage& page, EntryVisitor visit) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_->List(page, visit);
}

absl::Status MeteredStorage::ListAllLevels(const internal::FolderPage& page,
                                           EntryVisitor visit) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_->ListAllLevels(page, visit);
}

}  // namespace restride::server
