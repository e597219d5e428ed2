#include "formats/npz.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/errors.h"
#include "codecs/zip_directory.h"
#include "formats/deflated.h"
#include "formats/in_place.h"
#include "formats/npy.h"
#include "formats/zip_checksum.h"
#include "restride/status.h"

namespace restride::internal {
namespace {

// What libzip and we hold for each byte of a directory, whose entries have 46 bytes or more.
constexpr int64_t kHeldPerDirectoryByte = 8;
constexpr int64_t kUsualNpyHeaderBytes = 128;

// A member, and the .npy header in it.
struct NpzMember {
  ZipDirectory::Member place;
  std::string header{};

  DeflatedStream stream() const { return {place.encoded, {{place.size, place.crc32}}}; }
};

class NpzHeader final : public Header {
 public:
  NpzHeader(std::unique_ptr<const ZipDirectory> directory, const std::vector<std::string>& names)
      : directory_(std::move(directory)) {
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string& name = names[i];
      memory_bytes_ += kHeldPerDirectoryByte * (46 + std::ssize(name));
      // NumPy too takes the last of several with one name. macOS adds the others when it zips.
      if (!name.ends_with(".npy") || name.starts_with("__MACOSX/") || !IsUtf8(name)) continue;
      arrays_[name.substr(0, name.size() - 4)] = i;
    }
  }

  bool empty() const { return arrays_.empty(); }
  int64_t memory_bytes() const override { return memory_bytes_; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    ASSIGN_OR_RETURN(const auto* const array, Choose(arrays_, choice));
    const std::string name = "array " + Quoted(array->first);
    ASSIGN_OR_ANNOTATE(const NpzMember member, ReadMember(store, array->second), name);
    return AnnotateResult(OpenMember(store, member, choice.dtype, name), name);
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    for (auto at = after ? arrays_.upper_bound(*after) : arrays_.begin(); at != arrays_.end();
         ++at) {
      absl::StatusOr<TensorSummary> summary = Describe(store, at->first, at->second);
      if (ErrorReason(summary.status()) == "FILE_UNREADABLE") {
        summary = TensorSummary{.name = at->first, .foreign_dtype = "a member that cannot be read"};
      }
      RETURN_IF_ERROR(Annotate(summary.status(), "array " + Quoted(at->first)));
      if (!visit(*summary)) break;
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<NpzMember> ReadMember(const Store& store, size_t index) const {
    const StorageFile* const file = store.file.get();
    const auto source = [file](int64_t offset, absl::Span<std::byte> out) {
      return file->ReadAt(offset, out);
    };
    NpzMember member;
    ASSIGN_OR_RETURN(member.place, directory_->Find(source, index));
    if (!member.place.foreign.empty()) return member;
    const auto read = [&](int64_t count) {
      const ByteRange encoded = member.place.encoded;
      return member.place.deflated
                 ? InflateStart(*file, member.stream(), std::min(count, member.place.size))
                 : file->ReadString(encoded.begin, std::min(count, encoded.size()));
    };
    ASSIGN_OR_RETURN(member.header, read(kUsualNpyHeaderBytes));
    if (!member.header.starts_with(kNpyMagic)) {
      return Error(Reason::kFileUnreadable, "the member is damaged, or is not a .npy file");
    }
    ASSIGN_OR_RETURN(const int64_t size, NpyHeaderSize(member.header));
    if (size > kUsualNpyHeaderBytes) {
      ASSIGN_OR_RETURN(member.header, read(size));
    }
    if (size > std::ssize(member.header)) {
      return Error(Reason::kFileUnreadable, "the member is truncated inside its header");
    }
    member.header.resize(size);
    return member;
  }

  static absl::StatusOr<OpenTensor> OpenMember(const Store& store, const NpzMember& member,
                                               std::optional<Dtype> dtype,
                                               const std::string& name) {
    const ZipDirectory::Member& place = member.place;
    if (!place.foreign.empty()) {
      return Error(Reason::kFileUnreadable,
                   "it uses %s, which is not supported; save it again with numpy.savez_compressed",
                   place.foreign);
    }
    ASSIGN_OR_RETURN(StoredTensor tensor, ParseNpyHeader(member.header, dtype));
    const uint64_t digest = Digest(absl::StrFormat("%s%08x", member.header, place.crc32));
    if (place.deflated) {
      return OpenDeflated(store.file, member.stream(), std::move(tensor), digest,
                          Quoted(store.file->path()) + ": " + name);
    }
    if (ByteCount(tensor.spec).value_or(0) > place.encoded.size() - tensor.offset) {
      return Error(Reason::kFileUnreadable, "it is truncated: its %d bytes cannot hold %s",
                   place.encoded.size(), ToString(tensor.spec));
    }
    tensor.offset += place.encoded.begin;
    ASSIGN_OR_RETURN(OpenTensor opened, OpenInPlace(store.file, std::move(tensor), digest));
    opened.node = WithZipChecksum(opened.node, store.file, member.place, member.header, name);
    return opened;
  }

  absl::StatusOr<TensorSummary> Describe(const Store& store, const std::string& name,
                                         size_t index) const {
    ASSIGN_OR_RETURN(const NpzMember member, ReadMember(store, index));
    if (!member.place.foreign.empty()) {
      return TensorSummary{.name = name, .foreign_dtype = member.place.foreign};
    }
    if (!ParseNpyHeader(member.header, std::nullopt).ok()) {
      TensorSummary summary = SummariseForeignNpy(member.header);
      summary.name = name;
      summary.bytes = std::max<int64_t>(member.place.size - std::ssize(member.header), 0);
      return summary;
    }
    ASSIGN_OR_RETURN(const OpenTensor opened, OpenMember(store, member, std::nullopt, ""));
    return Summarise(name, opened);
  }

  std::unique_ptr<const ZipDirectory> directory_;
  std::map<std::string, size_t> arrays_;  // to their places in the directory
  int64_t memory_bytes_ = 0;
};

absl::StatusOr<std::unique_ptr<Header>> ReadNpz(const HeaderInput& input) {
  int64_t bytes_read = 0;
  const auto source = [&](int64_t offset, absl::Span<std::byte> out) {
    RETURN_IF_ERROR(input.cover(kHeldPerDirectoryByte * (bytes_read += std::ssize(out))));
    return input.file.ReadAt(offset, out);
  };
  ASSIGN_OR_RETURN(auto directory, ZipDirectory::Read(source, input.file.size()));
  const std::vector<std::string> names = directory->Names();
  if (std::ranges::any_of(names, [](const auto& name) { return name.ends_with("/data.pkl"); })) {
    return RefuseTorchSave();
  }
  auto header = std::make_unique<NpzHeader>(std::move(directory), names);
  if (header->empty() && !names.empty()) {
    return Error(Reason::kFileUnreadable,
                 "the file is a zip archive with no .npy file in it, so not .npz; unzip it first");
  }
  return header;
}

}  // namespace

const FileFormat kNpzFormat = {.name = "a zip archive",
                               .recognise =
                                   [](std::string_view start) {
                                     // The second is all that an empty archive has.
                                     return start.starts_with("PK\3\4") ||
                                            (start.starts_with("PK\5\6") && start.size() == 22);
                                   },
                               .read = ReadNpz};

absl::Status RefuseTorchSave() {
  return Error(Reason::kFileUnreadable,
               "the file is from torch.save, whose pickles can run code; convert it with "
               "safetensors.torch.save_file(torch.load(path), 'model.safetensors')");
}

}  // namespace restride::internal
