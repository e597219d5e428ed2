#ifndef RESTRIDE_STORAGE_DATA_ROOT_H_
#define RESTRIDE_STORAGE_DATA_ROOT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/file.h"
#include "storage/lookup.h"
#include "storage/storage.h"

namespace restride::internal {

// A directory of this machine. The kernel resolves each path and refuses to leave the root, so a
// tree that changes meanwhile opens no way out. What the kernel has in memory is taken at once, and
// all else is left to the waiter.
class DataRoot final : public Storage {
 public:
  // Holds on to the directory that `path` names now, whatever it names later. If there is none, or
  // the path is empty, every method fails with NO_DATA_ROOT.
  explicit DataRoot(const std::string& path, const Waiter& waiter = {});

  // Confines and hides nothing: paths mean what they do to this process.
  static DataRoot Anywhere(const Waiter& waiter = {});

  // A folder under this root, as a root that is confined in the same way.
  DataRoot Within(const std::string& folder) const;

  // Fails if no path could be opened here.
  absl::Status Check() const;

  Profile profile() const override { return {.waits = pace_->waits()}; }
  Waiter waiter() const override { return pace_->waiter(); }
  absl::StatusOr<FileState> Stat(const std::string& path) const override;
  absl::Status CheckAbsent(const std::string& path) const override;
  absl::StatusOr<std::unique_ptr<StorageFile>> Open(const std::string& path,
                                                    const FileState* earlier) const override;
  absl::Status CheckNotHidden(const std::string& path, const FileState& file) const override;
  absl::Status Scan(const std::string& path, NameVisitor visit) const override;

 private:
  using Root = absl::StatusOr<std::shared_ptr<const Descriptor>>;  // null if nothing is confined

  DataRoot(Root root, std::shared_ptr<const Pace> pace)
      : root_(std::move(root)), pace_(std::move(pace)) {}

  // The first follows no absolute link, and the second those that lead into the root.
  absl::StatusOr<Found> FindBeneath(Lookup lookup) const;
  absl::StatusOr<Found> Find(Lookup lookup) const;
  // How many parts of an absolute path it takes to reach the root, by whatever name.
  absl::StatusOr<size_t> PartsToRoot(const std::vector<std::string>& parts) const;
  // The path that `path` stands for. It is only a guess, if the tree changes meanwhile.
  absl::StatusOr<std::string> WithoutLinks(const std::string& path) const;

  Root root_;
  std::shared_ptr<const Pace> pace_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_DATA_ROOT_H_
