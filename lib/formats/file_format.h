// What a format of files provides, and what it is given to work with.
#ifndef RESTRIDE_FORMATS_FILE_FORMAT_H_
#define RESTRIDE_FORMATS_FILE_FORMAT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "codecs/picture.h"
#include "exec/node.h"
#include "formats/version.h"
#include "restride/stored.h"
#include "storage/header_cache.h"
#include "storage/source_file.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

class FileSet;

// How a picture becomes a tensor.
struct PictureChoice {
  PictureMode mode = PictureMode::kRgb;
  bool orient = true;
  int64_t max_pixels = INT64_MAX;
  bool draft = false;
  Transparency transparency = Transparency::kDropped;
};

// A file in a tar.
struct TarMember {
  std::string name;  // for messages
  int64_t offset = 0;
  int64_t bytes = 0;
};

// Which tensor of a file is meant.
struct TensorChoice {
  std::optional<std::string> name{};  // needed if the file holds several
  std::optional<Dtype> dtype{};       // needed where the file does not say
  std::optional<Shape> raw_shape{};   // set for a file without a header; one extent may be -1
  int64_t raw_offset = 0;
  bool raw_big_endian = false;
  PictureChoice picture{};
  std::optional<TarMember> member{};  // to which the rest then applies
};

struct OpenTensor {
  StoredTensor tensor;
  std::string version;
  // The tensor's bytes as they are stored. Its errors name the path. It may outlive the FileSet,
  // but not the Storage.
  NodePtr node;
  std::optional<Shape> chunks{};                   // if it is stored in chunks
  std::shared_ptr<const Attributes> attributes{};  // may be null
  bool is_picture = false;
  std::shared_ptr<const SourceFile> member{};  // of a tar, if the tensor is from one
  std::vector<NodePtr> drafts{};  // none, or as `node` after each of the halvings in ops/draft.h
};

// Of a tensor, or of a member of a tar.
struct TensorSummary {
  std::string name{};            // empty in a format without names
  std::optional<Dtype> dtype{};  // absent if restride has no such dtype, or the file names none
  std::string foreign_dtype{};   // the file's name for a dtype that restride lacks
  Shape shape{};
  int64_t bytes = 0;
  std::string version{};
  std::optional<Shape> chunks{};
  std::shared_ptr<const Attributes> attributes{};  // may be null
  int64_t offset = 0;                              // only a member has one
  int64_t position = 0;                            // of a member: `offset`, but for a hard link
  std::string content{};                           // of a very small member

  // What a listing goes on after. Members need not have names of their own.
  std::string cursor() const { return position > 0 ? std::to_string(position) : name; }
};

// Returns whether to go on.
using TensorVisitor = absl::FunctionRef<bool(const TensorSummary&)>;

// The file that a header was read from, and the way to any others that it refers to.
struct Store {
  FileSet& files;
  std::shared_ptr<const SourceFile> file;
  int64_t* left_out = nullptr;  // if not null, a listing adds the members that it cannot give
};

// A parsed header, which calls may share. Errors need not name the store's own path.
class Header : public Cacheable {
 public:
  // The caller checks that the dtype is the one chosen.
  virtual absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const = 0;

  // Tensors in order of name, or members in their own: from the first, or from after a cursor.
  virtual absl::Status List(const Store& store, const std::optional<std::string>& after,
                            TensorVisitor visit) const = 0;
};

// A file whose header is about to be parsed.
struct HeaderInput {
  static constexpr int64_t kStartBytes = 540;

  // The first `size` bytes, once there is memory to parse them.
  absl::StatusOr<std::string> Read(int64_t size) const;

  const SourceFile& file;
  std::string_view start;  // the first kStartBytes, or all of a shorter file
  const Cover& cover;
};

struct FileFormat {
  std::string_view name;  // for messages, with its article
  // Text may be only what a file has before its signature, so a `search` that succeeds beats it.
  bool is_text = false;
  // From HeaderInput::start, and not from the file's name: caches store files under their hash.
  // Without it, the format is that of every file called `name_in_folder`.
  bool (*recognise)(std::string_view start) = nullptr;
  // For a signature so short that numbers may start so: whether a recognised file shows more.
  absl::StatusOr<bool> (*is_beyond_chance)(const StorageFile& file,
                                           std::string_view start) = nullptr;
  absl::StatusOr<std::unique_ptr<Header>> (*read)(const HeaderInput& input) = nullptr;
  std::string_view refusal{};  // in place of `read`: what the file is, and what to do about it
  // A folder with a file of this name is a store, and stands for that file.
  std::string_view name_in_folder{};
  // For a signature that may lie further on. It is asked unless the start shows a binary format.
  absl::StatusOr<bool> (*search)(const StorageFile& file) = nullptr;
};

TensorSummary Summarise(std::string name, const OpenTensor& opened);

// For a format without names.
absl::Status CheckUnnamed(const TensorChoice& choice);

// The error for a choice that picks none of `count` tensors, of which one is called `example`.
absl::Status NoneChosen(const TensorChoice& choice, size_t count, std::string_view example);

// The chosen item of a std::map from names.
template <typename Map>
absl::StatusOr<typename Map::const_pointer> Choose(const Map& tensors, const TensorChoice& choice) {
  const auto found = choice.name ? tensors.find(*choice.name) : tensors.begin();
  if (found != tensors.end() && (choice.name || tensors.size() == 1)) return &*found;
  return NoneChosen(choice, tensors.size(),
                    tensors.empty() ? std::string_view() : tensors.begin()->first);
}

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_FILE_FORMAT_H_
