#ifndef RESTRIDE_SERVER_TELEMETRY_METERED_STORAGE_H_
#define RESTRIDE_SERVER_TELEMETRY_METERED_STORAGE_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "server/secret_files.h"
#include "server/telemetry/account.h"
#include "storage/storage.h"

namespace restride::server {

// A data root, less the server's secrets, whose every use goes on a call's account. Those two must
// outlive it and its files.
class MeteredStorage final : public internal::Storage {
 public:
  MeteredStorage(std::unique_ptr<const Storage> root, const SecretFiles& secrets, Account& account)
      : root_(std::move(root)), secrets_(secrets), account_(account) {}

  Profile profile() const override { return root_->profile(); }
  internal::Waiter waiter() const override { return root_->waiter(); }
  absl::StatusOr<internal::FileState> Stat(const std::string& path) const override;
  absl::Status CheckAbsent(const std::string& path) const override;
  absl::StatusOr<std::unique_ptr<internal::StorageFile>> Open(
      const std::string& path, const internal::FileState* earlier) const override;
  internal::Pending<internal::OpenResult> BeginOpen(const std::string& path,
                                                    internal::FirstRead first) const override;
  absl::Status CheckNotHidden(const std::string& path,
                              const internal::FileState& file) const override;
  absl::Status Scan(const std::string& path, NameVisitor visit) const override;
  absl::Status List(const internal::FolderPage& page, EntryVisitor visit) const override;
  absl::Status ListAllLevels(const internal::FolderPage& page, EntryVisitor visit) const override;

 private:
  const std::unique_ptr<const Storage> root_;
  const SecretFiles& secrets_;
  Account& account_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_TELEMETRY_METERED_STORAGE_H_
