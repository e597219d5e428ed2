// Messages as gRPC carries them. Tensor data goes out and comes in without passing through a
// generated class, which would copy it; the bytes on the wire are ordinary protobuf.
#ifndef RESTRIDE_WIRE_FRAMES_H_
#define RESTRIDE_WIRE_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/buffer.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/byte_buffer.h"

namespace restride::wire {

inline constexpr char kServiceName[] = "restride.v1.TensorTransformService";
inline constexpr char kReasonKey[] = "restride-reason";
inline constexpr char kRequestIdKey[] = "x-request-id";
inline constexpr int64_t kMaxChunkBytes = 1 << 20;

grpc::ByteBuffer Encode(const google::protobuf::Message& message);

// Empties `buffer`.
absl::Status Decode(grpc::ByteBuffer& buffer, google::protobuf::Message& message);

// ScanRequest, on a buffer.
absl::StatusOr<int64_t> Scan(grpc::ByteBuffer& buffer, const google::protobuf::Descriptor& type);

// A buffer that gRPC may hold for longer than the call, so it keeps its pool alive.
struct SharedBuffer {
  static absl::StatusOr<std::shared_ptr<SharedBuffer>> Allocate(
      int64_t size, std::shared_ptr<internal::BufferPool> pool);

  std::shared_ptr<internal::BufferPool> pool;
  internal::Buffer buffer;
};

// Every streamed message is a chunk: an optional header in field 1, and data in field 15.
// `header` may be null. `data` lies in `owner`.
grpc::ByteBuffer EncodeChunk(const google::protobuf::Message* header,
                             absl::Span<const std::byte> data, std::shared_ptr<SharedBuffer> owner);

// Copies data into a chunk or out of one, past the cache if it is part of a large whole.
void CopyData(std::byte* to, absl::Span<const std::byte> data, int64_t whole_bytes);

// A received chunk, whose data stays in gRPC's fragments until it is taken.
class Chunk {
 public:
  // Skips unknown fields; Scan a request first.
  static absl::StatusOr<Chunk> Split(grpc::ByteBuffer& buffer);

  // Still encoded.
  std::optional<std::string>& header() { return header_; }

  // The reports of a map's reply, in field 2. Still encoded.
  const std::vector<std::string>& reports() const { return reports_; }

  int64_t remaining() const { return remaining_; }

  // The next fragment of data, cut to `limit` bytes. It lives as long as this object.
  // Some data must remain.
  absl::Span<const std::byte> Take(int64_t limit);

 private:
  std::optional<std::string> header_;
  std::vector<std::string> reports_;
  std::vector<grpc::Slice> slices_;
  size_t slice_ = 0;
  size_t position_ = 0;  // from the start of slices_[slice_], and possibly past its end
  int64_t remaining_ = 0;
};

}  // namespace restride::wire

#endif  // RESTRIDE_WIRE_FRAMES_H_
