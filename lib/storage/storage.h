// Where files come from. Formats reach them in no other way.
#ifndef RESTRIDE_STORAGE_STORAGE_H_
#define RESTRIDE_STORAGE_STORAGE_H_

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
#include "base/byte_range.h"
#include "storage/waiter.h"

namespace restride::internal {

class HeaderCache;

// Asked before work that takes this much memory in all. Each answer replaces the one before.
using Cover = std::function<absl::Status(int64_t bytes)>;

// All that is known of a file or folder without reading it. Only its storage knows what the
// identity, the version and the attributes are made of.
struct FileState {
  enum class Kind : uint8_t { kFile, kFolder, kSpecial };

  Kind kind = Kind::kFile;
  std::pair<uint64_t, uint64_t> identity{};  // the same by whatever path
  int64_t size = 0;
  std::string version{};  // of the content; replicas and clients compare it
  // For storage on which a writer can keep the version: when anything last changed, and a digest of
  // what can change while the content stays.
  absl::Time touched{};
  uint64_t attributes = 0;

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

  virtual bool is_in_memory() const { return false; }

  int64_t size() const { return state().size; }
  absl::StatusOr<std::string> ReadString(int64_t offset, int64_t count) const;
};

// Bytes in memory, which must outlive the file.
std::shared_ptr<const StorageFile> FileInMemory(absl::Span<const std::byte> bytes);

// A range that lies within a file.
std::shared_ptr<const StorageFile> PartOfFile(std::shared_ptr<const StorageFile> whole,
                                              ByteRange range);

struct FolderEntry {
  enum class Kind : uint8_t { kFile, kFolder, kOutsideLink, kUnusable };

  std::string name;
  Kind kind;
  int64_t bytes = 0;  // of a file
};

// Part of a folder, and the memory that reading it may use.
struct FolderPage {
  std::string path;
  std::string after;
  int64_t expected_entries;
  HeaderCache& cache;
  const Cover& cover;
  bool needs_sizes = true;  // which may take a look at each file
};

// One call's way to a tree of files that no path can leave. The empty path is its top. Nothing here
// or in its files waits for longer than the waiter allows. Errors name no path. Thread-safe.
class Storage {
 public:
  struct Profile {
    bool waits =
        false;  // it is worth keeping many reads in flight; this may become true at any time
    int reads_in_flight = 64;
    int64_t gap_bytes = 4 << 10;   // worth reading, to join two reads
    int64_t read_bytes = 1 << 20;  // up to which a longer read takes little longer
  };

  // `is_file` is true only of what is known at no cost to be a regular file.
  using NameVisitor = absl::FunctionRef<absl::Status(std::string_view name, bool is_file)>;
  using EntryVisitor = absl::FunctionRef<bool(const FolderEntry&)>;

  virtual ~Storage() = default;

  virtual Profile profile() const { return {}; }
  virtual Waiter waiter() const { return {}; }

  virtual absl::StatusOr<FileState> Stat(const std::string& path) const = 0;

  // For a path where nothing was found. Fails if that is because something is in the way: a link
  // that leads nowhere, or a file in place of a folder.
  virtual absl::Status CheckAbsent(const std::string& /*path*/) const { return absl::OkStatus(); }

  // Fails unless it is a regular file. `earlier` may be null, or what the caller has found there
  // before; it then looks for itself whether this is the same.
  virtual absl::StatusOr<std::unique_ptr<StorageFile>> Open(const std::string& path,
                                                            const FileState* earlier) const = 0;

  // For a file that `path` led to. Fails if it lies where a name starts with a dot, once links are
  // followed, and such files are not for this storage's reader.
  virtual absl::Status CheckNotHidden(const std::string& /*path*/,
                                      const FileState& /*file*/) const {
    return absl::OkStatus();
  }

  // Shows `visit` each name in a folder, in any order, and stops at its first error.
  virtual absl::Status Scan(const std::string& path, NameVisitor visit) const = 0;

  // Shows `visit` what follows `after`, in order of name, until it returns false. Special files are
  // left out. Broken links and names that are not UTF-8 are unusable. Unless a storage has a better
  // way, the names are scanned, and wait in the cache for the next page.
  virtual absl::Status List(const FolderPage& page, EntryVisitor visit) const;

  // The same for all levels, where names are paths from the page's folder. A folder comes just
  // before what it holds, and is left out if a link has led to it from within itself.
  virtual absl::Status ListAllLevels(const FolderPage& page, EntryVisitor visit) const;

  // Runs tasks that use this storage: in turn while it answers at once, and otherwise many at a
  // time. They start in order, and none after an error. The error is that of the first in order.
  absl::Status ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) const;
};

// The path of `name` in `folder`. An absolute name stays as it is.
std::string JoinPath(std::string_view folder, std::string_view name);

// Whether it is relative, and every part of it names something further in.
bool IsPlainPath(const std::string& path);

// A name that is not UTF-8 fits no string field, in a reply or in a request.
bool IsUtf8(const std::string& name);

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_STORAGE_H_
