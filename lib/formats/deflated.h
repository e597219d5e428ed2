// A tensor in a compressed stream, which can only be read from its start.
#ifndef RESTRIDE_FORMATS_DEFLATED_H_
#define RESTRIDE_FORMATS_DEFLATED_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/byte_range.h"
#include "formats/file_format.h"

namespace restride::internal {

struct DeflatedStream {
  // What a zip archive says of a member.
  struct Declared {
    int64_t size = 0;
    uint32_t crc32 = 0;
  };

  ByteRange encoded;
  std::optional<Declared> declared{};  // without it, the stream is gzip
};

// Its first `count` bytes, or all if it has fewer.
absl::StatusOr<std::string> InflateStart(const StorageFile& file, const DeflatedStream& stream,
                                         int64_t count);

// The tensor's offset counts inflated bytes. A call inflates as far as it reads, and checks the
// stream's size and checksum if that is the tensor's end. `name` begins the errors of reads.
absl::StatusOr<OpenTensor> OpenDeflated(const std::shared_ptr<const SourceFile>& file,
                                        const DeflatedStream& stream, StoredTensor tensor,
                                        uint64_t header_digest, std::string name);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_DEFLATED_H_
