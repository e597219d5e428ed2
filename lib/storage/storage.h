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

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/byte_range.h"
#include "storage/waiter.h"

namespace restride::internal {

class BufferPool;
class HeaderCache;

// Work that storage may have begun. Call it, once, to wait for the result. To drop it calls the
// work off, which then touches nothing more of the caller's.
template <typename Result>
using Pending = absl::AnyInvocable<Result()>;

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
  // What a read can be made to depend on, such as an ETag, if storage has such a thing.
  std::string pin{};

  // Then no writer can keep the version. The open file costs nothing to hold, and each read of it
  // is of this version or fails, so nobody has to look at it again.
  bool pinned() const { return !pin.empty(); }

  bool operator==(const FileState&) const = default;
};

// Whether `now` is the same file as `before`, with no sign of a write.
bool SameContent(const FileState& before, const FileState& now);

absl::Status ChangedWhileRead();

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

  // The same, for one of many reads. The file and `out` must outlast it.
  virtual Pending<absl::Status> BeginRead(int64_t offset, absl::Span<std::byte> out) const;

  // Whether it has all of a range in memory.
  virtual bool Holds(ByteRange /*range*/) const { return false; }

  bool is_in_memory() const { return Holds({0, size()}); }
  int64_t size() const { return state().size; }
  absl::StatusOr<std::string> ReadString(int64_t offset, int64_t count) const;
};

// Bytes in memory, which must outlive the file.
std::shared_ptr<const StorageFile> FileInMemory(absl::Span<const std::byte> bytes);

// A range that lies within a file.
std::shared_ptr<const StorageFile> PartOfFile(std::shared_ptr<const StorageFile> whole,
                                              ByteRange range);

// What will be read of a file first. Storage that can get it as it opens the file does so, and the
// file then holds as much of it as there is.
struct FirstRead {
  int64_t offset = 0;  // -bytes for the end of the file
  int64_t bytes = 0;
  // Is told how many bytes there are, and says how many of the first to hold. It runs on any
  // thread, and must not block. If it is null, the caller has room for all.
  std::function<int64_t(int64_t available)> keep{};
  BufferPool* buffers = nullptr;
  bool is_awaited = false;  // at once, so that the wait is a stall
};

using OpenResult = absl::StatusOr<std::unique_ptr<StorageFile>>;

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
    // What is begun goes on with no thread. Otherwise it happens when it is waited for.
    bool overlaps = false;
    // A folder is only the start of some names. Open does not find it, and Stat has to search.
    bool flat = false;
    int64_t stalls = 0;  // so far: waits for what had not been begun, if it overlaps
    int reads_in_flight = 64;
    int64_t gap_bytes = 4 << 10;   // worth reading, to join two reads
    int64_t read_bytes = 1 << 20;  // up to which a longer read takes little longer
    int64_t long_read_bytes = 0;   // up to which it is still worth saving a read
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
  // before; it then looks for itself whether this is the same. A pinned one opens at no cost.
  virtual absl::StatusOr<std::unique_ptr<StorageFile>> Open(const std::string& path,
                                                            const FileState* earlier) const = 0;

  // The same, for one of many files, or for one of which a part is sure to be read.
  virtual Pending<OpenResult> BeginOpen(const std::string& path, FirstRead first) const;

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

  // Runs tasks that use this storage: in turn while it answers at once or has what they need under
  // way, and otherwise many at a time. They start in order, and none after an error. The error is
  // that of the first in order.
  absl::Status ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) const;

  // The same for tasks in two parts, of which the first must not wait. If the storage overlaps, all
  // are begun before any is finished.
  absl::Status BeginEach(int64_t count,
                         absl::FunctionRef<Pending<absl::Status>(int64_t)> begin) const;
};

// The path of `name` in `folder`. An absolute name stays as it is.
std::string JoinPath(std::string_view folder, std::string_view name);

// Whether it is relative, and every part of it names something further in.
bool IsPlainPath(const std::string& path);

// A name that is not UTF-8 fits no string field, in a reply or in a request.
bool IsUtf8(const std::string& name);

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_STORAGE_H_
