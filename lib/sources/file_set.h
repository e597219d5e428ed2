#ifndef RESTRIDE_SOURCES_FILE_SET_H_
#define RESTRIDE_SOURCES_FILE_SET_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "sources/file_format.h"

namespace restride::internal {

struct ParsedFile {
  std::shared_ptr<const SourceFile> file;
  const FileFormat* format;
  std::shared_ptr<const Header> header;
};

// The files of one call. Each path is opened and parsed once, however many tensors come from it,
// and few files are open at a time, however many there are. A path names a file, or a folder that
// is a store. Not thread-safe, but the nodes that it hands out are.
class FileSet {
 public:
  // The storage, and the cache if there is one, must outlive the set. `cover` may be null; it is
  // asked before a large header is parsed, for that and for the headers held already.
  FileSet(const Storage& storage, HeaderCache* cache, Cover cover);

  // Errors of these three name the path. An empty `required_version` takes any.
  absl::StatusOr<OpenTensor> Open(const std::string& path, const TensorChoice& choice,
                                  const std::string& required_version);
  absl::Status List(const std::string& path, const std::optional<std::string>& after,
                    TensorVisitor visit);
  // Fails if any file shows a change since it was first opened.
  absl::Status CheckUnchanged() const;

  // Frees the memory that `cover` was asked for. Call it once every tensor is open.
  void DropHeaders();

  // Whether this is one of the files, by whatever path.
  bool Has(const FileState& state) const;

  // For a format whose files refer to others. Errors name no path.
  absl::StatusOr<ParsedFile> Parse(const std::string& path);
  // Counts more memory with the headers.
  absl::Status Hold(int64_t bytes);

 private:
  // All but the file are found out when they are first needed.
  struct Member {
    std::shared_ptr<const SourceFile> file;
    const FileFormat* format = nullptr;  // that of the header
    std::optional<absl::StatusOr<std::shared_ptr<const Header>>> header{};
    // For raw reads: that it is not hidden, and the format that it has beyond doubt, or null.
    bool visible = false;
    std::optional<const FileFormat*> certain_format{};
  };

  absl::StatusOr<Member*> Find(const std::string& path);
  absl::StatusOr<Member*> FindInFolder(const std::string& folder);
  absl::StatusOr<Member*> FindFile(const std::string& path, const FileState& state);
  absl::StatusOr<std::shared_ptr<const Header>> ReadHeader(Member& member);
  absl::Status RefuseUnrecognised(const std::string& path, std::string_view start) const;
  absl::StatusOr<OpenTensor> OpenByHeader(const std::string& path, const TensorChoice& choice);
  absl::StatusOr<OpenTensor> OpenByShape(const std::string& path, const TensorChoice& choice);
  absl::Status CoverParsing(int64_t bytes);

  const Storage& storage_;
  HeaderCache* cache_;
  Cover cover_;
  std::shared_ptr<KeptFiles> kept_ = std::make_shared<KeptFiles>();
  std::deque<Member> members_;
  absl::flat_hash_map<std::string, Member*> by_path_;
  int64_t header_bytes_ = 0;  // of those that this set parsed
  int64_t covered_bytes_ = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_SOURCES_FILE_SET_H_
