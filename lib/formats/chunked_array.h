// How a format describes an array that is stored in chunks. One node reads them all.
#ifndef RESTRIDE_FORMATS_CHUNKED_ARRAY_H_
#define RESTRIDE_FORMATS_CHUNKED_ARRAY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "codecs/chunk_codec.h"
#include "formats/file_format.h"
#include "plan/stage.h"

namespace restride::internal {

// A larger chunk is refused.
inline constexpr int64_t kMaxDecodedChunkBytes = int64_t{4} << 30;

// Where the encoded bytes of a chunk lie. The node checks the range, reads it and decodes it.
struct StoredChunk {
  std::shared_ptr<const StorageFile> file;
  int64_t offset = 0;
  int64_t size = 0;
  uint32_t skipped_codecs = 0;  // bit i is set if this chunk did not pass through codec i
};

// Finds the chunks of one array, in one call. Thread-safe: on slow storage many threads ask at
// once, so it should hold no lock that all need while it reads.
class ChunkLocator {
 public:
  virtual ~ChunkLocator() = default;

  // `position` counts chunks along each axis. Nothing means that the chunk was never written, and
  // not that it cannot be read. Errors need name neither the array nor the chunk.
  virtual absl::StatusOr<std::optional<StoredChunk>> Locate(
      absl::Span<const int64_t> position) const = 0;

  // The same, for one of many chunks. It does not wait. A chunk that is a file is read as `whole`.
  virtual Pending<absl::StatusOr<std::optional<StoredChunk>>> BeginLocate(
      Shape position, const FirstRead& /*whole*/) const {
    return [this, position = std::move(position)] { return Locate(position); };
  }

  // The most that it comes to hold, which is reserved for a call that reads the array.
  virtual int64_t memory_bytes() const { return 0; }
};

// Every chunk decodes to its full shape, at the array's edges too.
struct ChunkedArray {
  TensorSpec spec;
  bool big_endian = false;
  Shape chunk_shape{};
  std::vector<int> axis_order{};     // within a chunk, outermost first; empty for C order
  Element fill{};                    // of unwritten chunks, in the array's byte order
  std::vector<ChunkCodec> codecs{};  // in the order of writing
  std::shared_ptr<const ChunkLocator> locator{};
  std::string name{};  // begins the errors of reads: the quoted path, and the array's name in it
};

// Checks the shapes, and reads nothing. The caller sets the result's version and attributes.
absl::StatusOr<OpenTensor> OpenChunked(ChunkedArray array);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_CHUNKED_ARRAY_H_
