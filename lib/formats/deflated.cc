#include "formats/deflated.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "codecs/inflater.h"
#include "exec/block_node.h"

namespace restride::internal {
namespace {

constexpr int64_t kMostDeflateRatio = 1032;
constexpr int64_t kInflateStepBytes = 256 << 10;
// Some writers pad their members.
constexpr int64_t kMostBytesAfterTensor = 64 << 10;
// Inflating a byte takes about as long as moving this many.
constexpr double kCostOfInflatedByte = 16;
constexpr int64_t kMostBufferedBytes = 2 << 20;
constexpr int64_t kLeastBytesPerMark = 4 << 20;
constexpr int64_t kMostMarks = 32;

Inflater StartOf(const DeflatedStream& stream, ByteRange encoded) {
  return {stream.declared ? Inflater::Framing::kNone : Inflater::Framing::kGzip, encoded};
}

// An inflater asks again for what it has not used, which should not cost another read.
class BufferedFile {
 public:
  // With `reads_ahead`, each read fills the buffer.
  BufferedFile(const StorageFile& file, absl::Span<std::byte> buffer, bool reads_ahead)
      : file_(file), buffer_(buffer), reads_ahead_(reads_ahead) {}

  // No more than the buffer holds.
  absl::Status Read(int64_t offset, absl::Span<std::byte> out) {
    if (offset < held_.begin || offset + std::ssize(out) > held_.end) {
      const int64_t size =
          std::ssize(reads_ahead_ ? buffer_.subspan(0, file_.size() - offset) : out);
      const int64_t kept = offset >= held_.begin ? std::max<int64_t>(held_.end - offset, 0) : 0;
      if (kept > 0) std::memmove(buffer_.data(), &buffer_[offset - held_.begin], kept);
      held_ = {};
      RETURN_IF_ERROR(file_.ReadAt(offset + kept, buffer_.subspan(kept, size - kept)));
      held_ = {offset, offset + size};
    }
    std::copy_n(buffer_.data() + (offset - held_.begin), out.size(), out.data());
    return absl::OkStatus();
  }

 private:
  const StorageFile& file_;
  const absl::Span<std::byte> buffer_;
  const bool reads_ahead_;
  ByteRange held_;
};

// Places from which inflating can go on, in memory that the scheduler keeps from round to round.
// The first is where the next round is likely to begin, and the others are evenly spaced.
struct alignas(Inflater) Marks {
  Inflater* all() { return reinterpret_cast<Inflater*>(this + 1); }

  int64_t count;
};

// One block, which is inflated as far as its excerpt reaches.
class StreamSource final : public Source {
 public:
  // The tensor takes up `range` of the inflated bytes.
  StreamSource(std::shared_ptr<const StorageFile> file, const DeflatedStream& stream,
               TensorSpec spec, ByteRange range, std::string name)
      : Source({.noun = "stream",
                .block = BlockShape(std::move(spec)),
                .bookmark_bytes =
                    int64_t{sizeof(Marks)} + (MarkCount(range) * int64_t{sizeof(Inflater)})}),
        encoded_(PartOfFile(std::move(file), stream.encoded)),
        stream_(stream),
        tensor_(range),
        name_(std::move(name)) {}

  Effort EffortFor(Box box) const override {
    const BlockShape& shape = layout().block;
    const bool most_of_it = 2 * shape.Bytes(box) > tensor_.size();
    return {.fetched_bytes = most_of_it ? BytesToFetchWhole(*encoded_) : 0,
            .scratch_bytes = int64_t{sizeof(Inflater)} + Inflater::kScratchBytes +
                             std::min(kInflateStepBytes, tensor_.end) + BufferBytes(),
            .cost = static_cast<double>((box.last + 1) * shape.width) * kCostOfInflatedByte};
  }

  absl::StatusOr<std::optional<Extent>> Locate(int64_t /*block*/, Box /*box*/) const override {
    return Extent{encoded_, {0, encoded_->size()}};
  }

  absl::Status Decode(Decoding decoding, Excerpt& excerpt, const Run& run) const override {
    const auto file = decoding.encoded ? FileInMemory(decoding.encoded->bytes.span()) : encoded_;
    ASSIGN_OR_RETURN(const Buffer buffer, Buffer::Allocate(BufferBytes(), run.buffers));
    BufferedFile buffered(*file, buffer.span(), run.storage_waits());
    const auto source = [&](int64_t offset, absl::Span<std::byte> to) {
      RETURN_IF_ERROR(run.CheckStop());
      return file->is_in_memory() ? file->ReadAt(offset, to) : buffered.Read(offset, to);
    };
    const BlockShape& shape = layout().block;
    const Interval span = excerpt.span();
    const ByteRange wanted =
        ByteRange{span.low * shape.width, (span.high + 1) * shape.width} + tensor_.begin;
    Marks* const marks = std::launder(reinterpret_cast<Marks*>(decoding.bookmarks));
    Inflater inflater = Nearest(marks, wanted.begin);
    ASSIGN_OR_RETURN(const Buffer window,
                     Buffer::Allocate(std::min(kInflateStepBytes, tensor_.end), run.buffers));
    const int64_t resumption = ResumptionAfter(span);
    while (inflater.position() < wanted.end) {
      const int64_t at = inflater.position();
      if (marks != nullptr) Mark(inflater, at == resumption, *marks);
      // Windows begin with an element, and at each place that may get a mark.
      int64_t end =
          std::min(RoundUp(at + 1 - tensor_.begin, kInflateStepBytes) + tensor_.begin, wanted.end);
      if (at < tensor_.begin) end = std::min(at + kInflateStepBytes, tensor_.begin);
      if (at < resumption) end = std::min(end, resumption);
      RETURN_IF_ERROR(Inflate(inflater, source, window.span().first(end - at)));
      if (end <= wanted.begin) continue;
      RETURN_IF_ERROR(ForEachCuboid(
          shape.spec,
          {shape.width, (end - at) / shape.width, {}, {{(at - tensor_.begin) / shape.width, 0}}},
          [&](const Cuboid& cuboid) { return excerpt.Take(cuboid, window.data(), run.buffers); }));
    }
    return absl::OkStatus();
  }

  std::string NameOf(int64_t /*block*/) const override { return name_; }

 private:
  static int64_t MarkCount(ByteRange tensor) {
    return std::min(tensor.size() / kLeastBytesPerMark, kMostMarks);
  }

  // A stream that is long enough to be waited for again and again is read in larger parts.
  int64_t BufferBytes() const {
    return std::min(std::clamp(encoded_->size() / 16, Inflater::kScratchBytes, kMostBufferedBytes),
                    encoded_->size());
  }

  Inflater Nearest(Marks* marks, int64_t position) const {
    const Inflater* best = nullptr;
    for (int64_t i = 0; marks != nullptr && i < marks->count; ++i) {
      const Inflater& mark = marks->all()[i];
      if (mark.position() <= position && (best == nullptr || mark.position() > best->position()))
        best = &mark;
    }
    return best != nullptr ? *best : StartOf(stream_, {0, encoded_->size()});
  }

  void Mark(const Inflater& inflater, bool is_resumption, Marks& marks) const {
    const int64_t most = MarkCount(tensor_);
    if (most == 0) return;
    if (is_resumption || marks.count == 0) new (marks.all()) Inflater(inflater);
    marks.count = std::max<int64_t>(marks.count, 1);
    if (marks.count < most && inflater.position() >= tensor_.end / most * marks.count) {
      new (marks.all() + marks.count++) Inflater(inflater);
    }
  }

  // A round that goes on from this one may begin as early as the last slice that this one touches.
  int64_t ResumptionAfter(Interval span) const {
    const BlockShape& shape = layout().block;
    const auto* const stride = std::ranges::find_if(
        shape.strides, [span](int64_t step) { return span.low / step < span.high / step; });
    const int64_t slice = stride != shape.strides.end() ? *stride : 1;
    return tensor_.begin + (span.high / slice * slice * shape.width);
  }

  // The next bytes of the stream, which lie before the tensor's end.
  absl::Status Inflate(Inflater& inflater, Inflater::Source source,
                       absl::Span<std::byte> out) const {
    ASSIGN_OR_RETURN(const int64_t count, inflater.Read(source, out));
    if (count < std::ssize(out)) return WrongSize(inflater);
    return inflater.position() == tensor_.end ? CheckEnd(inflater, source) : absl::OkStatus();
  }

  absl::Status CheckEnd(Inflater inflater, Inflater::Source source) const {
    if (!stream_.declared) return PassRest(inflater, source);
    const int64_t most = stream_.declared->size;
    ASSIGN_OR_RETURN(const Buffer rest, Buffer::Allocate(most - tensor_.end + 1));
    RETURN_IF_ERROR(inflater.Read(source, rest.span()).status());
    if (inflater.position() > most) {
      return Error(Reason::kFileUnreadable, "it inflates past its declared size of %d bytes", most);
    }
    if (inflater.position() < most) return WrongSize(inflater);
    if (inflater.crc32() == stream_.declared->crc32) return absl::OkStatus();
    return Error(Reason::kFileUnreadable, "its compressed data fails its checksum");
  }

  // Gzip's checksum comes after whatever follows the tensor, and the inflater verifies it.
  static absl::Status PassRest(Inflater& inflater, Inflater::Source source) {
    ASSIGN_OR_RETURN(const Buffer passed, Buffer::Allocate(kMostBytesAfterTensor));
    for (int64_t count = passed.size(); count == passed.size();) {
      ASSIGN_OR_RETURN(count, inflater.Read(source, passed.span()));
    }
    return absl::OkStatus();
  }

  absl::Status WrongSize(const Inflater& ended) const {
    return Error(Reason::kFileUnreadable, "it is truncated: it inflates to %d bytes, and not %d",
                 ended.position(), stream_.declared ? stream_.declared->size : tensor_.end);
  }

  const std::shared_ptr<const StorageFile> encoded_;
  const DeflatedStream stream_;
  const ByteRange tensor_;
  const std::string name_;
};

}  // namespace

absl::StatusOr<std::string> InflateStart(const StorageFile& file, const DeflatedStream& stream,
                                         int64_t count) {
  std::string start(count, '\0');
  const auto source = [&file](int64_t offset, absl::Span<std::byte> out) {
    return file.ReadAt(offset, out);
  };
  ASSIGN_OR_RETURN(const int64_t filled,
                   StartOf(stream, stream.encoded)
                       .Read(source, {reinterpret_cast<std::byte*>(start.data()), start.size()}));
  start.resize(filled);
  return start;
}

absl::StatusOr<OpenTensor> OpenDeflated(const std::shared_ptr<const SourceFile>& file,
                                        const DeflatedStream& stream, StoredTensor tensor,
                                        uint64_t header_digest, std::string name) {
  const absl::StatusOr<int64_t> bytes = ByteCount(tensor.stored_spec());
  if (!bytes.ok()) return Error(Reason::kFileUnreadable, "%s", bytes.status().message());
  const ByteRange range{tensor.offset, tensor.offset + *bytes};
  if (range.end / kMostDeflateRatio > stream.encoded.size()) {
    return Error(Reason::kFileUnreadable,
                 "it is truncated or damaged: %d compressed bytes cannot hold %s",
                 stream.encoded.size(), ToString(tensor.stored_spec()));
  }
  if (stream.declared && (stream.declared->size < range.end ||
                          stream.declared->size > range.end + kMostBytesAfterTensor)) {
    return Error(Reason::kFileUnreadable, "it has %d bytes, but its header and %s take %d",
                 stream.declared->size, ToString(tensor.spec), range.end);
  }
  TensorSpec stored = tensor.stored_spec();
  if (tensor.fortran_order) std::ranges::reverse(stored.shape);
  NodePtr node = MakeBlockNode(
      stored, std::make_unique<StreamSource>(file, stream, stored, range, std::move(name)));
  return OpenTensor{std::move(tensor), VersionOf(file->state(), header_digest), std::move(node)};
}

}  // namespace restride::internal
