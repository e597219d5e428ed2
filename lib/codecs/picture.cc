#include "codecs/picture.h"

#include <algorithm>
#include <string>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "codecs/decoding.h"

namespace restride::internal {
namespace {

struct PictureCodec {
  PictureFormat format;
  decltype(&ReadJpegHeader) read_header;
  decltype(&DecodeJpeg) decode;
};

constexpr PictureCodec kPictureCodecs[] = {
    {PictureFormat::kJpeg, ReadJpegHeader, DecodeJpeg},
    {PictureFormat::kPng, ReadPngHeader, DecodePng},
    {PictureFormat::kWebp, ReadWebpHeader, DecodeWebp},
    {PictureFormat::kGif, ReadGifHeader, DecodeGif},
    {PictureFormat::kBmp, ReadBmpHeader, DecodeBmp},
};

absl::StatusOr<PictureCodec> CodecOfPicture(PictureFormat format) {
  for (const PictureCodec& codec : kPictureCodecs) {
    if (codec.format == format) return codec;
  }
  return Error(Reason::kFileUnreadable,
               "%s pictures are not supported; convert this one to JPEG or PNG",
               PictureFormatName(format));
}

}  // namespace

absl::StatusOr<PictureHeader> ReadPictureHeader(ReadPictureBytes read, int64_t size,
                                                PictureMode mode, int64_t max_pixels) {
  std::string start(std::min(size, kPictureSignatureBytes), '\0');
  RETURN_IF_ERROR(read(0, {reinterpret_cast<std::byte*>(start.data()), start.size()}));
  const std::optional<PictureFormat> format = RecognizePicture(start);
  if (!format) {
    return Error(Reason::kFileUnreadable, "this is not a JPEG, PNG, WebP, GIF or BMP; it %s",
                 size == 0 ? "is empty" : "starts with " + Quoted(start.substr(0, 16)));
  }
  ASSIGN_OR_RETURN(const PictureCodec codec, CodecOfPicture(*format));
  PictureInput input(read, size, *format);
  ASSIGN_OR_RETURN(PictureHeader header, codec.read_header(input));
  max_pixels = std::min(max_pixels, kMaxTensorBytes / 8);
  if (header.height * header.width > max_pixels) {
    return Error(Reason::kLimitExceeded,
                 "the %s is %d pixels wide and %d high, and the limit is %d pixels in all "
                 "(--max-image-pixels)",
                 PictureFormatName(*format), header.width, header.height, max_pixels);
  }
  header.format = *format;
  header.mode = mode;
  header.size = size;
  // The four channels of a JPEG are inks.
  header.has_transparency |= header.channels % 2 == 0 && *format != PictureFormat::kJpeg;
  // The input's buffer, and the tables of the libraries.
  header.decoder_bytes += (2 * kPictureBlockBytes) + (128 << 10);
  if (mode != PictureMode::kUnchanged) {
    // Such files hold labels, depths or measurements, which often have nothing in the high byte.
    if (header.dtype == Dtype::kUint16 && header.channels <= 2) {
      return Invalid(
          "the PNG is 16-bit grey, whose values a mode of 8 bits would lose; read it "
          "with mode=\"unchanged\" (--mode unchanged)");
    }
    header.palette_indices = false;
    header.dtype = Dtype::kUint8;
    header.channels = mode == PictureMode::kGrey ? 1 : (mode == PictureMode::kRgb ? 3 : 4);
  }
  return header;
}

absl::Status DecodePicture(ReadPictureBytes read, const PictureHeader& header,
                           const PictureBox& box, std::byte* dst, int64_t row_stride,
                           PollStop poll) {
  if (std::min({box.top, box.left, box.height, box.width}) < 0 ||
      box.height > header.height - box.top || box.width > header.width - box.left) {
    return Invalid("%d rows from %d and %d columns from %d reach outside a picture of %d by %d",
                   box.height, box.top, box.width, box.left, header.height, header.width);
  }
  if (box.height == 0 || box.width == 0) return absl::OkStatus();
  PictureInput input(read, header.size, header.format);
  ASSIGN_OR_RETURN(const PictureCodec codec, CodecOfPicture(header.format));
  return codec.decode(input, header, {box, dst, row_stride}, poll);
}

}  // namespace restride::internal
