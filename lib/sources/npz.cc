#include "sources/npz.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/mutex.h"
#include "codecs/zip_directory.h"
#include "restride/status.h"
#include "sources/deflated.h"
#include "sources/npy.h"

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

// Verifies a stored member once a call has read as many bytes as its tensor has. It takes the
// checksums of long reads as they pass, in any order, and then reads for itself what they have left
// out. So a plain whole read costs no second pass, and no call reads much more than twice what it
// would. Thread-safe.
class MemberChecksum {
 public:
  static constexpr int64_t kScratchBytes = 256 << 10;

  MemberChecksum(std::shared_ptr<const SourceFile> file, const NpzMember& member,
                 int64_t tensor_bytes, std::string name)
      : file_(std::move(file)),
        member_(member.place.encoded),
        expected_(member.place.crc32),
        name_(std::move(name)),
        header_bytes_(std::ssize(member.header)),
        shortest_noted_(std::min(kShortestNoted, tensor_bytes)),
        unread_(tensor_bytes) {
    const auto* const header = reinterpret_cast<const std::byte*>(member.header.data());
    pieces_[0] = {header_bytes_, ZipCrc32({header, member.header.size()})};
  }

  // For bytes of the tensor that have just been read.
  absl::Status Note(int64_t offset, absl::Span<const std::byte> bytes, const Run& run) {
    const int64_t size = std::ssize(bytes);
    if (size >= shortest_noted_ && unread_ > 0) {
      const int64_t begin = header_bytes_ + offset;
      Add(begin, {begin + size, ZipCrc32(bytes)});
    }
    if ((unread_ -= size) > 0) return absl::OkStatus();
    const Lock lock(mutex_);
    if (!verdict_) verdict_ = Verify(run);
    return *verdict_;
  }

 private:
  // Joining the checksum of a shorter read costs more than reading its bytes again.
  static constexpr int64_t kShortestNoted = 4 << 10;
  static constexpr size_t kMostPieces = 2 * size_t{kMostReads};

  struct Piece {
    int64_t end = 0;
    uint32_t crc32 = 0;

    void Append(Piece next) { *this = {next.end, JoinZipCrc32(crc32, next.crc32, next.end - end)}; }
  };

  // What overlaps a piece, or finds no room, is left to Verify.
  void Add(int64_t begin, Piece piece) {
    const Lock lock(mutex_);
    const auto next = pieces_.upper_bound(begin);
    Piece& before = std::prev(next)->second;  // the header, if no other
    if (before.end > begin || (next != pieces_.end() && next->first < piece.end)) return;
    if (next != pieces_.end() && next->first == piece.end) {
      piece.Append(pieces_.extract(next).mapped());
    }
    if (before.end == begin) {
      before.Append(piece);
    } else if (pieces_.size() < kMostPieces) {
      pieces_[begin] = piece;
    }
  }

  absl::Status Verify(const Run& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Buffer scratch;
    Piece whole;
    while (whole.end < member_.size()) {
      const auto next = pieces_.lower_bound(whole.end);
      const int64_t gap = (next != pieces_.end() ? next->first : member_.size()) - whole.end;
      if (gap == 0) {
        whole.Append(next->second);
        continue;
      }
      RETURN_IF_ERROR(run.CheckStop());
      if (scratch.size() == 0) {
        ASSIGN_OR_RETURN(scratch,
                         Buffer::Allocate(std::min(kScratchBytes, member_.size()), run.buffers));
      }
      const absl::Span<std::byte> bytes = scratch.span().subspan(0, gap);
      RETURN_IF_ERROR(file_->ReadAt(member_.begin + whole.end, bytes));
      whole.Append({whole.end + std::ssize(bytes), ZipCrc32(bytes)});
    }
    if (whole.crc32 == expected_) return absl::OkStatus();
    RETURN_IF_ERROR(file_->CheckUnchanged());
    return Error(Reason::kFileUnreadable, "%s: %s: its data fails its checksum",
                 Quoted(file_->path()), name_);
  }

  const std::shared_ptr<const SourceFile> file_;
  const ByteRange member_;  // in the file
  const uint32_t expected_;
  const std::string name_;
  const int64_t header_bytes_;
  const int64_t shortest_noted_;
  std::atomic<int64_t> unread_;  // counting every read, even of the same bytes
  Mutex mutex_;
  std::map<int64_t, Piece> pieces_ ABSL_GUARDED_BY(mutex_);  // by where they begin in the member
  std::optional<absl::Status> verdict_ ABSL_GUARDED_BY(mutex_);
};

class StoredMemberNode final : public Node {
 public:
  StoredMemberNode(NodePtr in_place, std::shared_ptr<const SourceFile> file,
                   const NpzMember& member, std::string name)
      : Node({.size = in_place->size(),
              .scratch_bytes = Buffer::Footprint(
                  std::min(MemberChecksum::kScratchBytes, member.place.encoded.size()))}),
        in_place_(std::move(in_place)),
        checksum_(std::move(file), member, size(), std::move(name)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    RETURN_IF_ERROR(in_place_->Read(offset, out, run));
    return checksum_.Note(offset, out, run);
  }

 private:
  const NodePtr in_place_;
  mutable MemberChecksum checksum_;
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
    ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> file, store.file->Opened());
    const auto source = [&file](int64_t offset, absl::Span<std::byte> out) {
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
    opened.node = std::make_shared<StoredMemberNode>(opened.node, store.file, member, name);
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
