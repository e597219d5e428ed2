#include "formats/chunked_array.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "exec/block_node.h"

namespace restride::internal {
namespace {

constexpr size_t kMaxChunkCodecs = 32;
// A larger one comes sooner in several reads, for which its size must be known.
constexpr int64_t kLargestChunkOnOpening = 20 << 20;
// Decoding a byte takes about as long as moving this many, and finding a chunk as moving the next.
constexpr double kCostOfDecodedByte = 4;
constexpr double kCostOfChunk = 32 << 10;

Shape ChunksAlongAxes(const ChunkedArray& array) {
  Shape counts = array.spec.shape;
  for (size_t i = 0; i < counts.size(); ++i) counts[i] = CeilDiv(counts[i], array.chunk_shape[i]);
  return counts;
}

BlockShape StoredShape(const ChunkedArray& array) {
  Shape shape = array.chunk_shape;
  for (size_t i = 0; i < array.axis_order.size(); ++i)
    shape[i] = array.chunk_shape[array.axis_order[i]];
  return BlockShape({array.spec.dtype, std::move(shape)});
}

class StoredChunks final : public Source {
 public:
  StoredChunks(ChunkedArray array, int64_t chunk_bytes)
      : Source({.noun = "chunk",
                .block = StoredShape(array),
                .block_count = ElementCount(ChunksAlongAxes(array)),
                .held_bytes = array.locator->memory_bytes()}),
        array_(std::move(array)),
        counts_(ChunksAlongAxes(array_)),
        chunk_bytes_(chunk_bytes) {}

  Effort EffortFor(Box /*box*/) const override {
    return {.decoded = layout().block.whole,
            .fetched_bytes = MostEncodedBytes(chunk_bytes_),
            .scratch_bytes = DecodeScratchBytes(array_.codecs.size(), chunk_bytes_),
            .cost = kCostOfChunk + (kCostOfDecodedByte * static_cast<double>(chunk_bytes_))};
  }

  absl::StatusOr<std::optional<Extent>> Locate(int64_t block, Box /*box*/) const override {
    return Checked(array_.locator->Locate(PositionOf(block)));
  }

  Pending<absl::StatusOr<std::optional<Extent>>> BeginLocate(int64_t block, Box /*box*/,
                                                             BufferPool* buffers) const override {
    const int64_t most = MostEncodedBytes(chunk_bytes_);
    const FirstRead whole{.bytes = most <= kLargestChunkOnOpening ? most : 0, .buffers = buffers};
    return [this, chunk = array_.locator->BeginLocate(PositionOf(block), whole)]() mutable {
      return Checked(chunk());
    };
  }

  absl::Status Decode(Decoding decoding, Excerpt& excerpt, const Run& run) const override {
    if (!decoding.encoded) {
      excerpt.Repeat(array_.fill.data());
      return absl::OkStatus();
    }
    auto& [bytes, skipped_codecs] = *decoding.encoded;
    if (!array_.codecs.empty() || bytes.size() != chunk_bytes_) {
      ASSIGN_OR_RETURN(Buffer decoded, Buffer::Allocate(chunk_bytes_, run.buffers));
      RETURN_IF_ERROR(
          DecodeChunk(array_.codecs, skipped_codecs, bytes.span(), decoded.span(), run.buffers));
      bytes = std::move(decoded);
    }
    return excerpt.Keep(layout().block.whole, std::move(bytes), run.buffers);
  }

  std::string NameOf(int64_t block) const override {
    return absl::StrFormat("%s: chunk %s", array_.name, ToString(PositionOf(block)));
  }

 private:
  absl::StatusOr<std::optional<Extent>> Checked(
      absl::StatusOr<std::optional<StoredChunk>> found) const {
    ASSIGN_OR_RETURN(std::optional<StoredChunk> chunk, std::move(found));
    if (!chunk) return std::nullopt;
    auto& [file, offset, size, skipped_codecs] = *chunk;
    if (offset < 0 || size < 0 || size > file->size() - offset) {
      return Error(Reason::kFileUnreadable,
                   "its %d bytes at offset %d lie outside its file, which has %d", size, offset,
                   file->size());
    }
    if (size > MostEncodedBytes(chunk_bytes_)) {
      return Error(Reason::kFileUnreadable, "it is stored in %d bytes, too many for a chunk of %d",
                   size, chunk_bytes_);
    }
    return Extent{std::move(file), {offset, offset + size}, skipped_codecs};
  }

  Shape PositionOf(int64_t index) const {
    Shape position(counts_.size());
    for (size_t axis = counts_.size(); axis-- > 0; index /= counts_[axis]) {
      position[axis] = index % counts_[axis];
    }
    return position;
  }

  const ChunkedArray array_;
  const Shape counts_;
  const int64_t chunk_bytes_;
};

}  // namespace

absl::StatusOr<OpenTensor> OpenChunked(ChunkedArray array) {
  if (const absl::StatusOr<int64_t> bytes = ByteCount(array.spec); !bytes.ok()) {
    return Error(Reason::kFileUnreadable, "%s", bytes.status().message());
  }
  const absl::StatusOr<int64_t> chunk_bytes = ByteCount({array.spec.dtype, array.chunk_shape});
  if (array.chunk_shape.size() != array.spec.shape.size() || chunk_bytes.value_or(0) == 0) {
    return Error(Reason::kFileUnreadable, "chunks of %s cannot make up an array of %s",
                 ToString(array.chunk_shape), ToString(array.spec.shape));
  }
  if (*chunk_bytes > kMaxDecodedChunkBytes || array.codecs.size() > kMaxChunkCodecs) {
    return Error(Reason::kFileUnreadable,
                 "a chunk has %d bytes and %d codecs; the limits are %d and %d", *chunk_bytes,
                 array.codecs.size(), kMaxDecodedChunkBytes, kMaxChunkCodecs);
  }
  OpenTensor opened;
  opened.tensor = {.spec = array.spec, .big_endian = array.big_endian};
  opened.chunks = array.chunk_shape;
  const std::vector<int> axis_order = array.axis_order;
  opened.node =
      MakeBlockNode(opened.tensor.spec,
                    std::make_unique<StoredChunks>(std::move(array), *chunk_bytes), axis_order);
  return opened;
}

}  // namespace restride::internal
