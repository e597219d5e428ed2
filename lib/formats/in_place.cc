#include "formats/in_place.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "exec/loader.h"

namespace restride::internal {
namespace {

// What a round needs of such a stretch is one read, with any gaps in it.
constexpr int64_t kStretchBytes = 256 << 10;
// The most that short rows of a box are read in together, on the stack.
constexpr int64_t kMergedRowsBytes = 32 << 10;

// Read directly, unless storage keeps the call waiting. Then its stretches are blocks.
class FileNode final : public Node, private Source {
 public:
  FileNode(std::shared_ptr<const SourceFile> file, ByteRange range)
      : Node({.size = range.size(),
              .backing = file->is_in_memory() ? Backing::kMemory : Backing::kFiles}),
        Source({.noun = "", .block = BlockShape({Dtype::kUint8, {kStretchBytes}})}),
        file_(std::move(file)),
        start_(range.begin) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    const auto directly = [&](int64_t at, absl::Span<std::byte> to) {
      const absl::Status status = file_->ReadAt(start_ + at, to);
      return status.ok() ? status : Annotate(status, NameOf(0));
    };
    if (!IsScheduled(run)) return directly(offset, out);
    return ByStretches({offset, offset + std::ssize(out)}, [&](int64_t block,
                                                               const Cuboid& within) {
      ASSIGN_OR_RETURN(const bool copied, run.loader->Copy(*this, block, within, out.data(), run));
      return copied ? absl::OkStatus()
                    : directly(offset + within.dst, out.subspan(within.dst, within.count()));
    });
  }

  // Rows that are close together share a read.
  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    const int64_t row_bytes = runs.length * runs.width;
    const Loop rows = runs.loops.empty() ? Loop{1, {}} : runs.loops.back();
    const int64_t pitch = rows.step.src * runs.width;
    if (IsScheduled(run) || rows.extent == 1 || row_bytes > kMaxGapBytes || pitch < row_bytes ||
        pitch > row_bytes + kMaxGapBytes) {
      return Node::ReadRuns(runs, out, run);
    }
    const int64_t together = kMergedRowsBytes / pitch;
    Runs first_rows = runs;
    first_rows.loops.remove_suffix(1);
    return ForEachRun(first_rows, [&](ByteRange first, int64_t dst) {
      std::byte merged[kMergedRowsBytes];
      for (int64_t row = 0; row < rows.extent; row += together) {
        RETURN_IF_ERROR(run.CheckStop());
        const int64_t count = std::min(together, rows.extent - row);
        RETURN_IF_ERROR(Read(first.begin + (row * pitch),
                             absl::MakeSpan(merged, ((count - 1) * pitch) + row_bytes), run));
        for (int64_t i = 0; i < count; ++i) {
          std::memcpy(out + dst + ((row + i) * rows.step.dst * runs.width), merged + (i * pitch),
                      row_bytes);
        }
      }
      return absl::OkStatus();
    });
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    if (traits().backing < visitor.least) return absl::OkStatus();
    return ForEachRun(runs, [&](ByteRange range, int64_t /*dst*/) {
      return ByStretches(range, [&](int64_t block, const Cuboid& within) {
        return visitor.visit(this, block, within);
      });
    });
  }

 private:
  bool IsScheduled(const Run& run) const {
    return run.loader != nullptr && traits().backing >= run.loader->least_backing();
  }

  static absl::Status ByStretches(ByteRange range,
                                  absl::FunctionRef<absl::Status(int64_t, const Cuboid&)> visit) {
    for (int64_t at = range.begin; at < range.end;) {
      const int64_t end = std::min(RoundUp(at + 1, kStretchBytes), range.end);
      RETURN_IF_ERROR(
          visit(at / kStretchBytes, {{{at % kStretchBytes, end - at, 1, 1}}, at - range.begin}));
      at = end;
    }
    return absl::OkStatus();
  }

  Effort EffortFor(Box box) const override {
    return {.decoded = box, .fetched_bytes = box.last + 1 - box.first};
  }

  absl::StatusOr<std::optional<Extent>> Locate(int64_t block, Box box) const override {
    return Extent{file_, ByteRange{box.first, box.last + 1} + start_ + (block * kStretchBytes)};
  }

  absl::Status Decode(Decoding decoding, Excerpt& excerpt, const Run& run) const override {
    return excerpt.Keep(excerpt.hull(), std::move(decoding.encoded->bytes), run.buffers);
  }

  std::string NameOf(int64_t /*block*/) const override { return Quoted(file_->path()); }

  const std::shared_ptr<const SourceFile> file_;
  const int64_t start_;
};

}  // namespace

absl::StatusOr<OpenTensor> OpenInPlace(const std::shared_ptr<const SourceFile>& file,
                                       StoredTensor tensor, uint64_t header_digest) {
  const FileState& state = file->state();
  const absl::StatusOr<int64_t> bytes = ByteCount(tensor.stored_spec());
  if (!bytes.ok()) return Error(Reason::kFileUnreadable, "%s", bytes.status().message());
  if (*bytes > state.size - tensor.offset) {
    return Error(Reason::kFileUnreadable,
                 "the file is truncated, or is not of this dtype and shape: %s takes %d bytes from "
                 "offset %d, and the file has %d",
                 ToString(tensor.stored_spec()), *bytes, tensor.offset, state.size);
  }
  auto node = std::make_shared<FileNode>(file, ByteRange{0, *bytes} + tensor.offset);
  return OpenTensor{std::move(tensor), VersionOf(state, header_digest), std::move(node)};
}

}  // namespace restride::internal
