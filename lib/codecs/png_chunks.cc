// What is read from a PNG's chunks without inflating its pixels.
#include <zlib.h>

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "codecs/decoding.h"
#include "codecs/png_metadata.h"

namespace restride::internal {
namespace {

constexpr int64_t kFirstChunk = 8;
constexpr int kMaxChunks = 1 << 20;

absl::Status BadPng(std::string_view cause) { return DamagedPicture(PictureFormat::kPng, cause); }

// Visits the chunks up to IEND, for as long as `visit` returns true. After pixels, the end of the
// file or bytes that are no chunk may stand for IEND, and the last checksum may be cut off.
absl::Status WalkChunks(PictureInput& input,
                        absl::FunctionRef<absl::StatusOr<bool>(const PngChunk&)> visit) {
  int64_t offset = kFirstChunk;
  bool after_pixels = false;
  for (int i = 0; i < kMaxChunks; ++i) {
    if (after_pixels && offset + 8 > input.size()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string_view start, input.At(offset, 8));
    const PngChunk chunk = {std::string(start.substr(4, 4)), offset + 8,
                            BigEndian(start.substr(0, 4))};
    if (after_pixels && !std::ranges::all_of(chunk.type, absl::ascii_isalpha)) {
      return absl::OkStatus();
    }
    if (chunk.offset + chunk.length > input.size()) return TruncatedPicture(PictureFormat::kPng);
    after_pixels |= chunk.type == "IDAT";
    offset += 12 + chunk.length;
    ASSIGN_OR_RETURN(const bool more, visit(chunk));
    if (!more || chunk.type == "IEND") return absl::OkStatus();
  }
  return Error(Reason::kLimitExceeded, "the PNG has more than %d chunks", kMaxChunks);
}

absl::StatusOr<PictureHeader> ParseImageHeader(PictureInput& input) {
  ASSIGN_OR_RETURN(const std::string_view chunk, input.At(kFirstChunk, 21));
  if (BigEndian(chunk.substr(0, 4)) != 13 || chunk.substr(4, 4) != "IHDR") {
    return BadPng("it does not start with an IHDR chunk");
  }
  PictureHeader header;
  header.width = BigEndian(chunk.substr(8, 4));
  header.height = BigEndian(chunk.substr(12, 4));
  if (std::min(header.width, header.height) < 1 ||
      std::max(header.width, header.height) > INT32_MAX) {
    return BadPng("its width or height is out of range");
  }
  constexpr int64_t kChannels[] = {1, 0, 3, 1, 2, 0, 4};
  const int64_t color_type = BigEndian(chunk.substr(17, 1));
  header.channels = color_type < std::ssize(kChannels) ? kChannels[color_type] : 0;
  if (header.channels == 0) return BadPng("its colour type is unknown");
  header.dtype = chunk[16] == 16 ? Dtype::kUint16 : Dtype::kUint8;
  header.palette_indices = color_type == 3;
  header.multipass = chunk[20] != 0;
  // libpng keeps two rows, and the decoder one.
  header.decoder_bytes = 3 * (header.width + 8) * header.channels * ItemSize(header.dtype);
  return header;
}

// Metadata may follow the pixels, but a walk over all their chunks takes many reads. It is spared
// if the file's tail reaches back to a chunk of pixels, and shows none.
absl::StatusOr<bool> MayEndInMetadata(PictureInput& input, int64_t data_offset) {
  const int64_t count = std::min(input.size() - data_offset, kPictureBlockBytes);
  ASSIGN_OR_RETURN(const std::string_view tail, input.At(input.size() - count, count));
  return !tail.ends_with("IEND\xAE\x42\x60\x82") || tail.find("IDAT") == std::string_view::npos ||
         PngMetadata::MayStartIn(tail);
}

// Of a checksum that the end of the file cuts off, what there is.
absl::Status VerifyPngChecksum(PictureInput& input, const PngChunk& chunk, PollStop poll) {
  const int64_t end = chunk.offset + chunk.length;
  uLong sum = 0;
  for (int64_t offset = chunk.offset - 4; offset < end;) {
    RETURN_IF_ERROR(poll());
    ASSIGN_OR_RETURN(std::string_view bytes, input.From(offset));
    bytes = bytes.substr(0, end - offset);
    sum = crc32(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    offset += std::ssize(bytes);
  }
  const int64_t count = std::min<int64_t>(input.size() - end, 4);
  ASSIGN_OR_RETURN(const std::string_view stored, input.At(end, count));
  if (BigEndian(stored) == static_cast<int64_t>(sum) >> (8 * (4 - count))) return absl::OkStatus();
  return BadPng(absl::StrFormat("the %s chunk at byte %d has the wrong checksum",
                                Quoted(chunk.type), chunk.offset - 8));
}

}  // namespace

absl::StatusOr<PictureHeader> ReadPngHeader(PictureInput& input) {
  ASSIGN_OR_RETURN(PictureHeader header, ParseImageHeader(input));
  PngMetadata metadata;
  const auto visit = [&](const PngChunk& chunk) -> absl::StatusOr<bool> {
    if (chunk.type == "IDAT" && header.data_offset == 0) {
      header.data_offset = chunk.offset;
      return MayEndInMetadata(input, chunk.offset);
    }
    header.has_transparency |= chunk.type == "tRNS" && header.data_offset == 0;
    RETURN_IF_ERROR(metadata.Note(input, chunk));
    return true;
  };
  RETURN_IF_ERROR(WalkChunks(input, visit));
  if (header.data_offset == 0) return BadPng("it has no IDAT chunk");
  ASSIGN_OR_RETURN(header.orientation, metadata.Orientation(input));
  return header;
}

absl::StatusOr<PngSurvey> VerifyPngChunks(PictureInput& input, PollStop poll) {
  constexpr int64_t kMostAlphas = 256;
  PngSurvey survey;
  const auto visit = [&](const PngChunk& chunk) -> absl::StatusOr<bool> {
    RETURN_IF_ERROR(poll());
    survey.has_end_marker = chunk.type == "IEND";
    if (chunk.type == "tRNS") {
      ASSIGN_OR_RETURN(survey.transparency,
                       input.At(chunk.offset, std::min(chunk.length, kMostAlphas)));
    }
    const bool ancillary = (chunk.type[0] & 0x20) != 0;
    if (!ancillary || chunk.type == "tRNS" || chunk.type == "eXIf") {
      RETURN_IF_ERROR(VerifyPngChecksum(input, chunk, poll));
    }
    return true;
  };
  RETURN_IF_ERROR(WalkChunks(input, visit));
  return survey;
}

}  // namespace restride::internal
