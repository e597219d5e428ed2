// Where files come from. Formats reach them in no other way.
#ifndef RESTRIDE_SOURCES_STORAGE_H_
#define RESTRIDE_SOURCES_STORAGE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"

namespace restride::internal {

// Asked before work that takes this much memory in all. Each answer replaces the one before.
using Cover = std::function<absl::Status(int64_t bytes)>;

// All that is known of a file or folder without reading it.
struct FileState {
  enum class Kind : uint8_t { kFile, kFolder, kSpecial };

  // What can change, and move `touched`, while the content stays.
  struct Attributes {
    uint32_t mode = 0;
    uint32_t user = 0;
    uint32_t group = 0;
    uint64_t links = 0;

    bool operator==(const Attributes&) const = default;
  };

  Kind kind = Kind::kFile;
  std::pair<uint64_t, uint64_t> identity{};  // device and inode
  int64_t size = 0;
  absl::Time modified{};
  absl::Time touched{};  // the ctime, which no program can set back
  Attributes attributes{};

  bool operator==(const FileState&) const = default;
};

// Whether `now` is the same file as `before`, with no sign of a write.
bool SameContent(const FileState& before, const FileState& now);

// Fails, saying what it is instead, unless this is a regular file.
absl::Status CheckRegular(const FileState& state);

// An open regular file. Thread-safe.
class StorageFile {
 public:
  virtual ~StorageFile() = default;

  // As it was when the file was opened.
  virtual const FileState& state() const = 0;

  // Fills all of `out`. Reaching the end means that the file has been cut short, so callers stay
  // within its size.
  virtual absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const = 0;

  int64_t size() const { return state().size; }
  absl::StatusOr<std::string> ReadString(int64_t offset, int64_t count) const;
};

// A tree of files that no path can leave. The empty path is its top. Errors name no path.
// Thread-safe.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual absl::StatusOr<FileState> Stat(const std::string& path) const = 0;

  // For a path where Stat has found nothing. Fails if that is because something is in the way: a
  // link that leads nowhere, or a file in place of a folder.
  virtual absl::Status CheckAbsent(const std::string& /*path*/) const { return absl::OkStatus(); }

  // For a path where Stat has found a regular file, since merely opening a device can have effects.
  virtual absl::StatusOr<std::unique_ptr<StorageFile>> Open(const std::string& path) const = 0;

  // For a file that is open, and that `path` led to. Fails if it lies where a name starts with a
  // dot, once links are followed, and such files are not for this storage's reader.
  virtual absl::Status CheckNotHidden(const std::string& /*path*/,
                                      const StorageFile& /*file*/) const {
    return absl::OkStatus();
  }

  // Shows `visit` each name in a folder, in any order, and stops at its first error.
  virtual absl::Status List(const std::string& path,
                            absl::FunctionRef<absl::Status(std::string_view)> visit) const = 0;
};

// The path of `name` in `folder`. An absolute name stays as it is.
std::string JoinPath(std::string_view folder, std::string_view name);

// Whether it is relative, and every part of it names something further in.
bool IsPlainPath(const std::string& path);

// A name that is not UTF-8 fits no string field, in a reply or in a request.
bool IsUtf8(const std::string& name);

}  // namespace restride::internal

#endif  // RESTRIDE_SOURCES_STORAGE_H_
