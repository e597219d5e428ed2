#ifndef RESTRIDE_FORMATS_FILE_SET_H_
#define RESTRIDE_FORMATS_FILE_SET_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "formats/file_format.h"
#include "formats/opener.h"

namespace restride::internal {

struct ParsedFile {
  std::shared_ptr<const SourceFile> file;
  const FileFormat* format;
  std::shared_ptr<const Header> header;
};

// The files of one call. Each path is opened and parsed once, however many tensors come from it,
// and few files are open at a time, however many there are. A path names a file, or a folder that
// is a store. A member of a tar is a file too, which is parsed whenever it is opened. Thread-safe,
// so that a call can open many at once.
class FileSet {
 public:
  // What is about to be opened.
  struct Expected {
    std::string path;
    std::optional<std::string> name;
    std::optional<TarMember> member;
  };

  // The storage, and the cache if there is one, must outlive the set. `cover` may be null; it is
  // asked before a large header is parsed, for that and for the headers held already. With `spare`,
  // a small file that has to be waited for is read once, whole.
  FileSet(const Storage& storage, HeaderCache* cache, Cover cover, Spare spare = nullptr);

  const Storage& storage() const { return storage_; }

  // Gets them under way, which only storage that overlaps can do. Call it first, and alone.
  void Expect(absl::Span<const Expected> tensors);

  // Errors of these three name the path. An empty `required_version` takes any.
  absl::StatusOr<OpenTensor> Open(const std::string& path, const TensorChoice& choice,
                                  const std::string& required_version);
  absl::Status List(const std::string& path, const std::optional<std::string>& after,
                    TensorVisitor visit, int64_t* left_out = nullptr);
  // Fails if any file shows a change since it was first opened.
  absl::Status CheckUnchanged() const;

  // Frees the memory that `cover` was asked for. Call it once every tensor is open, and alone.
  void DropHeaders();

  // Whether this is one of the files, by whatever path.
  bool Has(const FileState& state) const;

  // Whether the path leads to a tar of this version, whose members then open as they did before.
  bool IsTarOfVersion(const std::string& path, const std::string& version);

  // For a format whose files refer to others. Errors name no path.
  absl::StatusOr<ParsedFile> Parse(const std::string& path);
  // Counts more memory with the headers, or less.
  absl::Status Hold(int64_t bytes);

 private:
  // What is known of a path. It is found out when first needed, by the thread that has the mutex.
  struct Known {
    Mutex mutex;
    std::optional<absl::StatusOr<std::shared_ptr<const SourceFile>>> file ABSL_GUARDED_BY(mutex);
    std::optional<absl::StatusOr<ParsedFile>> parsed ABSL_GUARDED_BY(mutex);
    // For raw reads: that it is not hidden, and the format that it has beyond doubt, or null.
    bool visible ABSL_GUARDED_BY(mutex) = false;
    std::optional<const FileFormat*> certain_format ABSL_GUARDED_BY(mutex);
  };

  // Whether the start of a file is likely to be read.
  enum class Start : uint8_t { kWanted, kUnwanted };

  Known& KnownAt(const std::string& path);
  // For a folder that is a store, the file that stands for it.
  absl::StatusOr<std::shared_ptr<const SourceFile>> Find(const std::string& path,
                                                         Start start = Start::kWanted);
  absl::StatusOr<std::shared_ptr<const SourceFile>> OpenPath(const std::string& path, Start start);
  absl::StatusOr<std::shared_ptr<const SourceFile>> FindTar(const std::string& path,
                                                            const TarMember& member);
  std::shared_ptr<const SourceFile> Add(const std::string& path,
                                        const std::shared_ptr<const StorageFile>& opened,
                                        Buffer head);
  absl::StatusOr<std::shared_ptr<const SourceFile>> FindInFolder(const std::string& folder);
  absl::StatusOr<ParsedFile> ReadHeader(std::shared_ptr<const SourceFile> file);
  absl::StatusOr<std::shared_ptr<const Header>> ParseAs(const FileFormat& format,
                                                        const SourceFile& file,
                                                        std::string_view start);
  absl::Status CheckVisible(const SourceFile& file);
  absl::StatusOr<const FileFormat*> CertainFormatOf(const SourceFile& file);
  absl::Status RefuseUnrecognised(const std::string& path, std::string_view start) const;
  absl::StatusOr<OpenTensor> OpenChosen(const std::string& path, const TensorChoice& choice,
                                        const std::string& required_version);
  absl::StatusOr<OpenTensor> OpenByHeader(const std::string& path, const TensorChoice& choice);
  absl::StatusOr<OpenTensor> OpenByShape(const std::string& path, const TensorChoice& choice);
  // The choice has a member.
  absl::StatusOr<OpenTensor> OpenInTar(const std::shared_ptr<const SourceFile>& tar,
                                       const TensorChoice& choice);
  absl::StatusOr<std::shared_ptr<const SourceFile>> FileInTar(
      const std::shared_ptr<const SourceFile>& tar, const TarMember& member) const;

  const Storage& storage_;
  HeaderCache* const cache_;
  const Cover cover_;
  Opener opener_;
  const std::shared_ptr<KeptFiles> kept_ = std::make_shared<KeptFiles>();

  std::mutex large_header_;  // they are parsed in turn, so that their memory does not add up
  mutable Mutex mutex_;
  std::unordered_map<std::string, Known> known_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<const SourceFile>> files_ ABSL_GUARDED_BY(mutex_);
  // Of the headers that this set has parsed, or is parsing.
  int64_t header_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t covered_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_FILE_SET_H_
