#include "wire/frames.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/errors.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "grpcpp/impl/codegen/config_protobuf.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "kernels/copier.h"
#include "wire/scan.h"

namespace restride::wire {
namespace {

using google::protobuf::io::CodedInputStream;

constexpr uint32_t kHeaderTag = (1 << 3) | kDelimited;
constexpr uint32_t kReportTag = (2 << 3) | kDelimited;
constexpr uint32_t kDataTag = (15 << 3) | kDelimited;

bool SkipNumber(CodedInputStream& input, uint32_t wire_type) {
  uint64_t ignored = 0;
  if (wire_type == kVarint) return input.ReadVarint64(&ignored);
  return (wire_type == kFixed64 && input.Skip(8)) || (wire_type == kFixed32 && input.Skip(4));
}

}  // namespace

grpc::ByteBuffer Encode(const google::protobuf::Message& message) {
  const grpc::Slice slice(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

absl::Status Decode(grpc::ByteBuffer& buffer, google::protobuf::Message& message) {
  bool parsed = false;
  {
    grpc::ProtoBufferReader reader(&buffer);
    parsed = message.ParseFromZeroCopyStream(&reader);
  }
  buffer.Clear();
  if (parsed) return absl::OkStatus();
  return internal::Invalid("the bytes are not a valid %s message, or its text is not UTF-8",
                           message.GetTypeName());
}

absl::StatusOr<int64_t> Scan(grpc::ByteBuffer& buffer, const google::protobuf::Descriptor& type) {
  grpc::ProtoBufferReader reader(&buffer);
  CodedInputStream input(&reader);
  return ScanRequest(input, static_cast<int>(buffer.Length()), type);
}

absl::StatusOr<std::shared_ptr<SharedBuffer>> SharedBuffer::Allocate(
    int64_t size, std::shared_ptr<internal::BufferPool> pool) {
  ASSIGN_OR_RETURN(internal::Buffer buffer, internal::Buffer::Allocate(size, pool.get()));
  return std::make_shared<SharedBuffer>(SharedBuffer{std::move(pool), std::move(buffer)});
}

grpc::ByteBuffer EncodeChunk(const google::protobuf::Message* header,
                             absl::Span<const std::byte> data,
                             std::shared_ptr<SharedBuffer> owner) {
  std::string prefix;
  {
    google::protobuf::io::StringOutputStream stream(&prefix);
    google::protobuf::io::CodedOutputStream output(&stream);
    if (header != nullptr) {
      output.WriteTag(kHeaderTag);
      output.WriteVarint64(header->ByteSizeLong());
      header->SerializeWithCachedSizes(&output);
    }
    if (!data.empty()) {
      output.WriteTag(kDataTag);
      output.WriteVarint64(data.size());
    }
  }
  std::array<grpc::Slice, 2> slices = {grpc::Slice(prefix)};
  if (data.empty()) return {slices.data(), 1};
  using Owner = std::shared_ptr<SharedBuffer>;
  slices[1] = grpc::Slice(
      const_cast<std::byte*>(data.data()), data.size(),
      [](void* held) { delete static_cast<Owner*>(held); }, new Owner(std::move(owner)));
  return {slices.data(), slices.size()};
}

void CopyData(std::byte* to, absl::Span<const std::byte> data, int64_t whole_bytes) {
  internal::CopyPart(to, data, whole_bytes);
}

absl::StatusOr<Chunk> Chunk::Split(grpc::ByteBuffer& buffer) {
  Chunk chunk;
  bool valid = buffer.Dump(&chunk.slices_).ok();
  grpc::ProtoBufferReader reader(&buffer);
  CodedInputStream input(&reader);
  std::ignore = input.PushLimit(static_cast<int>(buffer.Length()));
  while (valid && input.BytesUntilLimit() > 0) {
    const uint32_t tag = input.ReadTag();
    int size = 0;
    if ((tag & 7) != kDelimited) {
      valid = tag != 0 && SkipNumber(input, tag & 7);
    } else if (!input.ReadVarintSizeAsInt(&size) || size > input.BytesUntilLimit()) {
      valid = false;
    } else if (tag == kHeaderTag) {
      // Protobuf merges a repeated message, which is to join the encodings.
      std::string& header = chunk.header_ ? *chunk.header_ : chunk.header_.emplace();
      header.resize(header.size() + size);
      valid = input.ReadRaw(header.data() + header.size() - size, size);
    } else if (tag == kReportTag) {
      valid = input.ReadString(&chunk.reports_.emplace_back(), size);
    } else {
      if (tag == kDataTag) {
        chunk.position_ = input.CurrentPosition();
        chunk.remaining_ = size;
      }
      valid = input.Skip(size);
    }
  }
  if (!valid) return internal::Invalid("the bytes are not a valid streamed message");
  return chunk;
}

absl::Span<const std::byte> Chunk::Take(int64_t limit) {
  while (position_ >= slices_[slice_].size()) position_ -= slices_[slice_++].size();
  const grpc::Slice& slice = slices_[slice_];
  const size_t size = std::min<size_t>(std::min(limit, remaining_), slice.size() - position_);
  const auto* const data = reinterpret_cast<const std::byte*>(slice.begin()) + position_;
  position_ += size;
  remaining_ -= static_cast<int64_t>(size);
  return {data, size};
}

}  // namespace restride::wire
