#include "server/routed_storage.h"

namespace restride::server {

using internal::FileState;
using internal::FolderPage;

std::pair<const internal::Storage&, std::string> RoutedStorage::Follow(
    const std::string& path) const {
  for (const auto& [route, storage] : routes_) {
    if (path == route) return {*storage, ""};
    if (path.starts_with(route) && path[route.size()] == '/') {
      return {*storage, path.substr(route.size() + 1)};
    }
  }
  return {*elsewhere_, path};
}

absl::StatusOr<FileState> RoutedStorage::Stat(const std::string& path) const {
  const auto [storage, within] = Follow(path);
  return storage.Stat(within);
}

absl::Status RoutedStorage::CheckAbsent(const std::string& path) const {
  const auto [storage, within] = Follow(path);
  return storage.CheckAbsent(within);
}

absl::StatusOr<std::unique_ptr<internal::StorageFile>> RoutedStorage::Open(
    const std::string& path, const FileState* earlier) const {
  const auto [storage, within] = Follow(path);
  return storage.Open(within, earlier);
}

internal::Pending<internal::OpenResult> RoutedStorage::BeginOpen(const std::string& path,
                                                                 internal::FirstRead first) const {
  const auto [storage, within] = Follow(path);
  return storage.BeginOpen(within, std::move(first));
}

absl::Status RoutedStorage::Scan(const std::string& path, NameVisitor visit) const {
  const auto [storage, within] = Follow(path);
  return storage.Scan(within, visit);
}

absl::Status RoutedStorage::List(const FolderPage& page, EntryVisitor visit) const {
  FolderPage within = page;
  const auto [storage, path] = Follow(page.path);
  within.path = path;
  return storage.List(within, visit);
}

absl::Status RoutedStorage::ListAllLevels(const FolderPage& page, EntryVisitor visit) const {
  FolderPage within = page;
  const auto [storage, path] = Follow(page.path);
  within.path = path;
  return storage.ListAllLevels(within, visit);
}

}  // namespace restride::server
