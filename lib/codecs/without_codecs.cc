// Stands in for the codecs in a build that has none.
#include "base/errors.h"
#include "codecs/chunk_codec.h"
#include "codecs/inflater.h"
#include "codecs/picture.h"
#include "codecs/png_writer.h"
#include "codecs/zip_directory.h"

namespace restride::internal {
namespace {

absl::Status NoCodecs(Reason reason, std::string_view what = "JPEG, PNG, WebP, GIF or BMP") {
  return Error(reason, "this build of restride has no %s; build it with -DRESTRIDE_CODECS=ON",
               what);
}

}  // namespace

absl::StatusOr<PictureHeader> ReadPictureHeader(ReadPictureBytes /*read*/, int64_t /*size*/,
                                                PictureMode /*mode*/, int64_t /*max_pixels*/) {
  return NoCodecs(Reason::kFileUnreadable);
}

absl::Status DecodePicture(ReadPictureBytes /*read*/, const PictureHeader& /*header*/,
                           const PictureBox& /*box*/, std::byte* /*dst*/, int64_t /*row_stride*/,
                           PollStop /*poll*/) {
  return NoCodecs(Reason::kFileUnreadable);
}

absl::StatusOr<std::unique_ptr<PngWriter>> PngWriter::Create(
    Dtype /*dtype*/, int64_t /*height*/, int64_t /*width*/, int64_t /*channels*/,
    Write /*write*/) {  // NOLINT(performance-unnecessary-value-param)
  return NoCodecs(Reason::kFileUnwritable);
}

absl::StatusOr<ByteView> DecodeZstd(ByteView /*encoded*/, absl::Span<std::byte> /*room*/) {
  return NoCodecs(Reason::kFileUnreadable, "zstd");
}

absl::StatusOr<ByteView> DecodeBlosc(ByteView /*encoded*/, absl::Span<std::byte> /*room*/) {
  return NoCodecs(Reason::kFileUnreadable, "blosc");
}

absl::StatusOr<ByteView> DecodeGzip(ByteView /*encoded*/, absl::Span<std::byte> /*room*/) {
  return NoCodecs(Reason::kFileUnreadable, "gzip");
}

absl::StatusOr<ByteView> DecodeZlib(ByteView /*encoded*/, absl::Span<std::byte> /*room*/) {
  return NoCodecs(Reason::kFileUnreadable, "zlib");
}

absl::StatusOr<ByteView> DecodeLz4Block(ByteView /*encoded*/, absl::Span<std::byte> /*room*/) {
  return NoCodecs(Reason::kFileUnreadable, "lz4");
}

Inflater::Inflater(Framing framing, ByteRange encoded)
    : state_{}, framing_(framing), encoded_begin_(encoded.begin), unread_(encoded) {}

absl::StatusOr<int64_t> Inflater::Read(Source /*source*/, absl::Span<std::byte> /*out*/) {
  return NoCodecs(Reason::kFileUnreadable, "gzip");
}

uint32_t Inflater::crc32() const { return 0; }

absl::StatusOr<std::unique_ptr<const ZipDirectory>> ZipDirectory::Read(Source /*source*/,
                                                                       int64_t /*size*/) {
  return NoCodecs(Reason::kFileUnreadable, "zip, as for .npz");
}

uint32_t ZipCrc32(absl::Span<const std::byte> /*bytes*/) { return 0; }

uint32_t JoinZipCrc32(uint32_t /*first*/, uint32_t /*second*/, int64_t /*second_size*/) {
  return 0;
}

}  // namespace restride::internal
