#include "formats/zip_checksum.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {
namespace {

// Verifies a stored member once a call has read as many bytes as its tensor has. It takes the
// checksums of long reads as they pass, in any order, and then reads for itself what they have left
// out. So a plain whole read costs no second pass, and no call reads much more than twice what it
// would. Thread-safe.
class MemberChecksum {
 public:
  static constexpr int64_t kScratchBytes = 256 << 10;

  MemberChecksum(std::shared_ptr<const SourceFile> file, const ZipDirectory::Member& member,
                 std::string_view start, int64_t tensor_bytes, std::string name)
      : file_(std::move(file)),
        member_(member.encoded),
        expected_(member.crc32),
        name_(std::move(name)),
        header_bytes_(std::ssize(start)),
        shortest_noted_(std::min(kShortestNoted, tensor_bytes)),
        unread_(tensor_bytes) {
    const auto* const header = reinterpret_cast<const std::byte*>(start.data());
    pieces_[0] = {header_bytes_, ZipCrc32({header, start.size()})};
  }

  // For bytes of the tensor that have just been read.
  absl::Status Note(int64_t offset, absl::Span<const std::byte> bytes, const Run& run) {
    const int64_t size = std::ssize(bytes);
    if (size >= shortest_noted_ && unread_ > 0) {
      const int64_t begin = header_bytes_ + offset;
      Add(begin, {begin + size, ZipCrc32(bytes)});
    }
    if ((unread_ -= size) > 0) return absl::OkStatus();
    const LockAside lock(mutex_);
    if (!verdict_) verdict_ = Verify(run);
    return *verdict_;
  }

 private:
  // Joining the checksum of a shorter read costs more than reading its bytes again.
  static constexpr int64_t kShortestNoted = 4 << 10;
  static constexpr size_t kMostPieces = 128;
  static constexpr int64_t kSlowScratchBytes = 8 << 20;  // if the call can have that

  struct Piece {
    int64_t end = 0;
    uint32_t crc32 = 0;

    void Append(Piece next) { *this = {next.end, JoinZipCrc32(crc32, next.crc32, next.end - end)}; }
  };

  // What overlaps a piece, or finds no room, is left to Verify.
  void Add(int64_t begin, Piece piece) {
    const LockAside lock(mutex_);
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

  int64_t ScratchBytes(const Run& run) const {
    const int64_t most = run.storage_waits() ? kSlowScratchBytes : kScratchBytes;
    for (int64_t bytes = std::min(most, member_.size());; bytes /= 2) {
      if (bytes <= kScratchBytes || run.grow == nullptr || (*run.grow)(Buffer::Footprint(bytes))) {
        return bytes;
      }
    }
  }

  absl::Status Verify(const Run& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Buffer scratch;
    ByteRange held;  // of the member, in the scratch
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
        ASSIGN_OR_RETURN(scratch, Buffer::Allocate(ScratchBytes(run), run.buffers));
      }
      if (whole.end >= held.end) {
        // Where each read is a wait, one takes in the gaps that follow too.
        const int64_t wanted = run.storage_waits() ? member_.size() - whole.end : gap;
        const absl::Span<std::byte> window = scratch.span().subspan(0, wanted);
        RETURN_IF_ERROR(
            Annotate(file_->ReadAt(member_.begin + whole.end, window), Quoted(file_->path())));
        held = ByteRange{0, std::ssize(window)} + whole.end;
      }
      const absl::Span<std::byte> bytes =
          scratch.span().subspan(whole.end - held.begin, std::min(gap, held.end - whole.end));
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
                   const ZipDirectory::Member& member, std::string_view start, std::string name)
      : Node({.size = in_place->size(),
              .scratch_bytes =
                  Buffer::Footprint(std::min(MemberChecksum::kScratchBytes, member.encoded.size())),
              .backing = in_place->traits().backing}),
        in_place_(std::move(in_place)),
        checksum_(std::move(file), member, start, size(), std::move(name)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    RETURN_IF_ERROR(in_place_->Read(offset, out, run));
    return checksum_.Note(offset, out, run);
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    return in_place_->Needs(runs, visitor);
  }

 private:
  const NodePtr in_place_;
  mutable MemberChecksum checksum_;
};

}  // namespace

NodePtr WithZipChecksum(NodePtr tensor, std::shared_ptr<const SourceFile> file,
                        const ZipDirectory::Member& member, std::string_view start,
                        std::string name) {
  return std::make_shared<StoredMemberNode>(std::move(tensor), std::move(file), member, start,
                                            std::move(name));
}

}  // namespace restride::internal
