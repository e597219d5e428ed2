#ifndef RESTRIDE_SERVER_ROUTED_STORAGE_H_
#define RESTRIDE_SERVER_ROUTED_STORAGE_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "storage/storage.h"

namespace restride::server {

// Several storages as one. A path that is a route, or begins with one and a slash, leads into that
// route's storage. No route lies within another, and there is at least one. It hides no file.
class RoutedStorage final : public internal::Storage {
 public:
  using Routes = std::map<std::string, std::unique_ptr<const Storage>>;

  RoutedStorage(Routes routes, std::unique_ptr<const Storage> elsewhere)
      : routes_(std::move(routes)), elsewhere_(std::move(elsewhere)) {}

  // Routes lead to slow storage, which is what a call must plan for.
  Profile profile() const override { return routes_.begin()->second->profile(); }
  internal::Waiter waiter() const override { return elsewhere_->waiter(); }
  absl::StatusOr<internal::FileState> Stat(const std::string& path) const override;
  absl::Status CheckAbsent(const std::string& path) const override;
  absl::StatusOr<std::unique_ptr<internal::StorageFile>> Open(
      const std::string& path, const internal::FileState* earlier) const override;
  internal::Pending<internal::OpenResult> BeginOpen(const std::string& path,
                                                    internal::FirstRead first) const override;
  absl::Status Scan(const std::string& path, NameVisitor visit) const override;
  absl::Status List(const internal::FolderPage& page, EntryVisitor visit) const override;
  absl::Status ListAllLevels(const internal::FolderPage& page, EntryVisitor visit) const override;

 private:
  // The storage, and the path within it.
  std::pair<const Storage&, std::string> Follow(const std::string& path) const;

  const Routes routes_;
  const std::unique_ptr<const Storage> elsewhere_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_ROUTED_STORAGE_H_
