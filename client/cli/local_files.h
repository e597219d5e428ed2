#ifndef RESTRIDE_CLIENT_CLI_LOCAL_FILES_H_
#define RESTRIDE_CLIENT_CLI_LOCAL_FILES_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/resource_limits.h"
#include "formats/file_set.h"
#include "graph/pipeline.h"
#include "restride/client.h"
#include "storage/data_root.h"

namespace restride::cli {

// Files on this machine, as sources to send. However many there are, few are open at a time and one
// is buffered. Errors name the path. Not thread-safe.
class LocalFiles {
 public:
  LocalFiles() = default;
  LocalFiles(const LocalFiles&) = delete;
  LocalFiles& operator=(const LocalFiles&) = delete;

  // A tensor is read as row-major and little-endian whatever the file's order, and a picture as it
  // is encoded. The reader lives as long as this object, and is quickest from front to back.
  absl::StatusOr<TensorReader> Open(const RemoteFile& file);

  // Null if it has none.
  absl::StatusOr<std::shared_ptr<const Attributes>> AttributesOf(const RemoteFile& file);

  // The names, dtypes, versions and attributes of the tensors in a file or a store.
  absl::StatusOr<std::vector<Entry>> List(const std::string& path);

  absl::Status CheckUnchanged() const { return files_.CheckUnchanged(); }

 private:
  absl::Status Read(const internal::OpenTensor& tensor, int64_t offset, absl::Span<std::byte> out);
  absl::Status SwitchTo(const internal::OpenTensor& tensor);

  const internal::DataRoot storage_ = internal::DataRoot::Anywhere();
  internal::FileSet files_{storage_, nullptr, nullptr};
  std::deque<internal::OpenTensor> tensors_;
  internal::BufferPool buffers_{32 << 20, INT64_MAX};
  const int64_t memory_budget_ = internal::UsableMemory() / 2;

  // The rest is about the tensor that was read last.
  const internal::OpenTensor* current_ = nullptr;
  std::optional<internal::Graph> graph_;
  std::optional<internal::Pipeline> pipeline_;
  // Fortran order is cheap to undo only in slabs much larger than a chunk.
  internal::Buffer slab_;
  int64_t slab_offset_ = 0;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_LOCAL_FILES_H_
