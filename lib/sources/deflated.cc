#include "sources/deflated.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/mutex.h"
#include "codecs/inflater.h"
#include "exec/decoded_cache.h"

namespace restride::internal {
namespace {

constexpr int64_t kMostDeflateRatio = 1032;
constexpr int64_t kInflateStepBytes = 256 << 10;
// Some writers pad their members.
constexpr int64_t kMostBytesAfterTensor = 64 << 10;
// Inflating a byte takes about as long as moving this many.
constexpr double kCostOfInflatedByte = 16;
constexpr int64_t kInflatingBytes = sizeof(Inflater) + Inflater::kScratchBytes + kInflateStepBytes;
constexpr int64_t kMostRecentBytes = 32 << 20;
constexpr int64_t kMostMarks = 256;

Inflater StartOf(const DeflatedStream& stream) {
  return {stream.declared ? Inflater::Framing::kNone : Inflater::Framing::kGzip, stream.encoded};
}

// The bytes `tensor` of a stream.
struct DeflatedTensor {
  // The next bytes of the stream, which lie before the tensor's end.
  absl::Status Inflate(Inflater& inflater, absl::Span<std::byte> out, const Run& run) const {
    absl::Status outside;  // an error that is not the stream's, and has its own words
    const auto source = [&](int64_t offset, absl::Span<std::byte> to) {
      outside = run.CheckStop();
      return outside.ok() ? outside = file->ReadAt(offset, to) : outside;
    };
    const absl::Status status = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const int64_t count, inflater.Read(source, out));
      if (count < std::ssize(out)) return WrongSize(inflater);
      return inflater.position() == tensor.end ? CheckEnd(inflater, source) : absl::OkStatus();
    }();
    return outside.ok() ? Annotate(status, name) : outside;
  }

  absl::Status CheckEnd(Inflater inflater, Inflater::Source source) const {
    if (!stream.declared) return PassRest(inflater, source);
    const int64_t most = stream.declared->size;
    ASSIGN_OR_RETURN(const Buffer rest, Buffer::Allocate(most - tensor.end + 1));
    RETURN_IF_ERROR(inflater.Read(source, rest.span()).status());
    if (inflater.position() > most) {
      return Error(Reason::kFileUnreadable, "it inflates past its declared size of %d bytes",
                   declared_size());
    }
    if (inflater.position() < most) return WrongSize(inflater);
    if (inflater.crc32() == stream.declared->crc32) return absl::OkStatus();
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
                 ended.position(), declared_size());
  }

  int64_t declared_size() const { return stream.declared ? stream.declared->size : tensor.end; }

  std::shared_ptr<const SourceFile> file;
  DeflatedStream stream;
  ByteRange tensor;
  std::string name;
};
using DeflatedTensorPtr = std::shared_ptr<const DeflatedTensor>;

// Holds one range of the tensor, so that reads of it may come in any order.
class InflatedRangeNode final : public ResidentNode {
 public:
  InflatedRangeNode(DeflatedTensorPtr source, ByteRange range, DecodedCache& cache)
      : ResidentNode({.size = source->tensor.size()}),
        source_(std::move(source)),
        range_(range),
        cache_(cache) {}

  static int64_t CacheBytes(ByteRange range) {
    return Buffer::Footprint(range.size()) + kInflatingBytes;
  }

  absl::StatusOr<Resident> Pin(const Run& run) const override {
    ASSIGN_OR_RETURN(std::shared_ptr<const std::byte> bytes,
                     cache_.Get(this, CacheBytes(range_), [&] { return Inflate(run); }));
    return Resident{bytes.get(), range_.begin, std::move(bytes)};
  }

 private:
  absl::StatusOr<Buffer> Inflate(const Run& run) const {
    ASSIGN_OR_RETURN(Buffer held, Buffer::Allocate(range_.size(), run.buffers));
    const int64_t begin = source_->tensor.begin + range_.begin;
    ASSIGN_OR_RETURN(const Buffer passed, Buffer::Allocate(std::min(begin, kInflateStepBytes)));
    Inflater inflater = StartOf(source_->stream);
    while (inflater.position() < begin) {
      RETURN_IF_ERROR(
          source_->Inflate(inflater, passed.span().subspan(0, begin - inflater.position()), run));
    }
    RETURN_IF_ERROR(source_->Inflate(inflater, held.span(), run));
    return held;
  }

  const DeflatedTensorPtr source_;
  const ByteRange range_;
  DecodedCache& cache_;
};

// For a range that is too large to hold. It keeps the most recent bytes, so that reads which are
// roughly in order inflate once, and evenly spaced marks, from which any other read starts again.
class InflatingNode final : public Node {
 public:
  InflatingNode(DeflatedTensorPtr source, int64_t most_bytes, DecodedCache& cache)
      : Node({.size = source->tensor.size()}),
        source_(std::move(source)),
        recent_bytes_(std::clamp(most_bytes / 4, kInflateStepBytes, kMostRecentBytes)),
        mark_count_(std::clamp<int64_t>(most_bytes / 8 / kInflaterBytes, 1, kMostMarks)),
        spacing_(CeilDiv(source_->tensor.end, mark_count_)),
        cache_(cache) {}

  int64_t cache_bytes() const { return Buffer::Footprint(state_bytes()) + kInflatingBytes; }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    ASSIGN_OR_RETURN(const std::shared_ptr<const std::byte> held,
                     cache_.Get(this, cache_bytes(), [&] { return MakeState(run); }));
    const Lock lock(mutex_);
    RETURN_IF_ERROR(failure_);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the item is this node's alone.
    State& state = *std::launder(reinterpret_cast<State*>(const_cast<std::byte*>(held.get())));
    return failure_ = Copy(state, source_->tensor.begin + offset, out, run);
  }

 private:
  static constexpr int64_t kInflaterBytes = sizeof(Inflater);

  // It lies in the cache, which may drop it between two reads. The marks follow it, and then the
  // recent bytes, as a ring.
  struct State {
    Inflater inflater;
    int64_t resumed_at = 0;
    int64_t marked = 0;

    Inflater* marks() { return reinterpret_cast<Inflater*>(this + 1); }
  };

  int64_t state_bytes() const {
    return int64_t{sizeof(State)} + (mark_count_ * kInflaterBytes) + recent_bytes_;
  }

  absl::StatusOr<Buffer> MakeState(const Run& run) const {
    ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(state_bytes(), run.buffers));
    new (buffer.data()) State{StartOf(source_->stream)};
    return buffer;
  }

  absl::Status Copy(State& state, int64_t at, absl::Span<std::byte> out, const Run& run) const {
    Inflater& inflater = state.inflater;
    const absl::Span<std::byte> ring(reinterpret_cast<std::byte*>(state.marks() + mark_count_),
                                     recent_bytes_);
    const int64_t mark = std::min(at / spacing_, state.marked - 1);
    if (at < std::max(state.resumed_at, inflater.position() - recent_bytes_) ||
        mark * spacing_ > inflater.position()) {
      inflater = state.marks()[mark];
      state.resumed_at = inflater.position();
    }
    while (!out.empty()) {
      const int64_t position = inflater.position();
      if (at < position) {
        const auto part =
            ring.subspan(at % recent_bytes_, std::min(position - at, std::ssize(out)));
        std::ranges::copy(part, out.begin());
        out.remove_prefix(part.size());
        at += std::ssize(part);
        continue;
      }
      if (position == state.marked * spacing_)
        new (state.marks() + state.marked++) Inflater(inflater);
      const int64_t step = std::min(
          {kInflateStepBytes, spacing_ - (position % spacing_), source_->tensor.end - position});
      RETURN_IF_ERROR(
          source_->Inflate(inflater, ring.subspan(position % recent_bytes_, step), run));
    }
    return absl::OkStatus();
  }

  const DeflatedTensorPtr source_;
  const int64_t recent_bytes_;
  const int64_t mark_count_;
  const int64_t spacing_;
  DecodedCache& cache_;
  mutable Mutex mutex_;  // which guards the state too
  mutable absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

class DeflatedNode final : public ResidentNode {
 public:
  explicit DeflatedNode(DeflatedTensorPtr source, int64_t item_size)
      : ResidentNode({.size = source->tensor.size()}),
        source_(std::move(source)),
        item_size_(item_size) {}

  // A stream has no columns to skip, so each element is a row.
  int64_t decoded_row_bytes() const override { return item_size_; }

  Focused Focus(const Region& region, DecodedCache& cache) const override {
    const ByteRange range = region.range;
    const double cost = static_cast<double>(range.end) * kCostOfInflatedByte;
    const int64_t bytes = range.empty() ? 0 : InflatedRangeNode::CacheBytes(range);
    if (bytes <= region.most_bytes || range.size() <= kInflateStepBytes) {
      return {std::make_shared<InflatedRangeNode>(source_, range, cache), bytes, cost};
    }
    const auto node = std::make_shared<InflatingNode>(source_, region.most_bytes, cache);
    return {node, node->cache_bytes(), cost};
  }

 private:
  const DeflatedTensorPtr source_;
  const int64_t item_size_;
};

}  // namespace

absl::StatusOr<std::string> InflateStart(const StorageFile& file, const DeflatedStream& stream,
                                         int64_t count) {
  std::string start(count, '\0');
  const auto source = [&file](int64_t offset, absl::Span<std::byte> out) {
    return file.ReadAt(offset, out);
  };
  ASSIGN_OR_RETURN(
      const int64_t filled,
      StartOf(stream).Read(source, {reinterpret_cast<std::byte*>(start.data()), start.size()}));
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
  auto node = std::make_shared<DeflatedNode>(
      std::make_shared<const DeflatedTensor>(DeflatedTensor{file, stream, range, std::move(name)}),
      ItemSize(tensor.stored_spec().dtype));
  return OpenTensor{std::move(tensor), VersionOf(file->state(), header_digest), std::move(node)};
}

}  // namespace restride::internal
