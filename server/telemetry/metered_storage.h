#ifndef RESTRIDE_SERVER_TELEMETRY_METERED_STORAGE_H_
#define RESTRIDE_SERVER_TELEMETRY_METERED_STORAGE_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "server/secret_files.h"
#include "server/telemetry/account.h"
#include "storage/data_root.h"

namespace restride::server {

// A data root, less the server's secrets, whose every use goes on a call's account. Those two must
// outlive it and its files.
class MeteredStorage final : public internal::Storage {
 public:
  MeteredStorage(internal::DataRoot root, const SecretFiles& secrets, Account& account)
      : root_(std::move(root)), secrets_(secrets), account_(account) {}

  Profile profile() const override { return root_.profile(); }
  internal::Waiter waiter() const override { return root_.waiter(); }
  absl::StatusOr<internal::FileState> Stat(const std::string& path) const override;
  absl::Status CheckAbsent(const std::string& path) const override;
  absl::StatusOr<std::unique_ptr<internal::StorageFile>> Open(
      const std::string& path, const internal::FileState* earlier) const override;
  absl::Status CheckNotHidden(const std::string& path,
                              const internal::FileState& file) const override;
  absl::Status Scan(const std::string& path, NameVisitor visit) const override;

 private:
  const internal::DataRoot root_;
  const SecretFiles& secrets_;
  Account& account_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_TELEMETRY_METERED_STORAGE_H_
