#include "server/telemetry/metered_storage.h"

#include "base/errors.h"

namespace restride::server {
namespace {

using internal::FileState;
using internal::StorageFile;

class MeteredFile final : public StorageFile {
 public:
  MeteredFile(std::unique_ptr<StorageFile> file, Account& account)
      : file_(std::move(file)), account_(account) {}

  const FileState& state() const override { return file_->state(); }

  absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override {
    const Account::Timer timer(account_, Phase::kReading);
    RETURN_IF_ERROR(file_->ReadAt(offset, out));
    account_.AddBytesRead(std::ssize(out));
    return absl::OkStatus();
  }

 private:
  const std::unique_ptr<StorageFile> file_;
  Account& account_;
};

}  // namespace

absl::StatusOr<FileState> MeteredStorage::Stat(const std::string& path) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_.Stat(path);
}

absl::Status MeteredStorage::CheckAbsent(const std::string& path) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_.CheckAbsent(path);
}

absl::StatusOr<std::unique_ptr<StorageFile>> MeteredStorage::Open(const std::string& path,
                                                                  const FileState* earlier) const {
  const Account::Timer timer(account_, Phase::kReading);
  ASSIGN_OR_RETURN(std::unique_ptr<StorageFile> file,
                   secrets_.OpenUnlessSecret(root_, path, earlier));
  return std::make_unique<MeteredFile>(std::move(file), account_);
}

absl::Status MeteredStorage::CheckNotHidden(const std::string& path, const FileState& file) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_.CheckNotHidden(path, file);
}

absl::Status MeteredStorage::Scan(const std::string& path, NameVisitor visit) const {
  const Account::Timer timer(account_, Phase::kReading);
  return root_.Scan(path, visit);
}

}  // namespace restride::server
