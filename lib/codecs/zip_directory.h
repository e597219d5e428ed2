#ifndef RESTRIDE_CODECS_ZIP_DIRECTORY_H_
#define RESTRIDE_CODECS_ZIP_DIRECTORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/byte_range.h"

namespace restride::internal {

// Finds the members of a zip archive, and decompresses none. It holds no file. Thread-safe.
class ZipDirectory {
 public:
  using Source = absl::FunctionRef<absl::Status(int64_t offset, absl::Span<std::byte> out)>;

  struct Member {
    ByteRange encoded;
    bool deflated = false;
    std::string foreign{};  // any other compression, or encryption; then nothing else is set
    int64_t size = 0;
    uint32_t crc32 = 0;
  };

  static absl::StatusOr<std::unique_ptr<const ZipDirectory>> Read(Source source, int64_t size);

  virtual ~ZipDirectory() = default;

  virtual std::vector<std::string> Names() const = 0;

  // By its place among the names. The source has the bytes that it had for Read.
  virtual absl::StatusOr<Member> Find(Source source, size_t index) const = 0;
};

// The checksum of a member's bytes, and that of two runs in a row from each one's own.
uint32_t ZipCrc32(absl::Span<const std::byte> bytes);
uint32_t JoinZipCrc32(uint32_t first, uint32_t second, int64_t second_size);

}  // namespace restride::internal

#endif  // RESTRIDE_CODECS_ZIP_DIRECTORY_H_
