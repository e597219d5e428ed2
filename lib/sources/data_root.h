#ifndef RESTRIDE_SOURCES_DATA_ROOT_H_
#define RESTRIDE_SOURCES_DATA_ROOT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "sources/file.h"
#include "sources/storage.h"

namespace restride::internal {

// A directory of this machine. The kernel resolves each path and refuses to leave the root, so a
// tree that changes meanwhile opens no way out.
class DataRoot final : public Storage {
 public:
  // Holds on to the directory that `path` names now, whatever it names later. If there is none, or
  // the path is empty, every method fails with NO_DATA_ROOT.
  explicit DataRoot(const std::string& path);

  // Confines and hides nothing: paths mean what they do to this process.
  static DataRoot Anywhere();

  // A folder under this root, as a root that is confined in the same way.
  DataRoot Within(const std::string& folder) const;

  // Fails if no path could be opened here.
  absl::Status Check() const;

  absl::StatusOr<FileState> Stat(const std::string& path) const override;
  absl::Status CheckAbsent(const std::string& path) const override;
  absl::StatusOr<std::unique_ptr<StorageFile>> Open(const std::string& path) const override;
  absl::Status CheckNotHidden(const std::string& path, const StorageFile& file) const override;
  absl::Status List(const std::string& path,
                    absl::FunctionRef<absl::Status(std::string_view)> visit) const override;

 private:
  explicit DataRoot(absl::StatusOr<Descriptor> root) : root_(std::move(root)) {}

  enum class Links : uint8_t { kFollowed, kRefused };

  absl::StatusOr<Descriptor> Resolve(const std::string& path, int flags,
                                     Links links = Links::kFollowed) const;
  // The path that `path` stands for. It is only a guess, if the tree changes meanwhile.
  absl::StatusOr<std::string> WithoutLinks(const std::string& path) const;

  absl::StatusOr<Descriptor> root_;  // AT_FDCWD if nothing is confined
};

}  // namespace restride::internal

#endif  // RESTRIDE_SOURCES_DATA_ROOT_H_
