// A WebP, or the first frame of one. libwebp's own reader of chunks needs the whole file in memory,
// so it is given only the frame.
#include <webp/decode.h>

#include <algorithm>
#include <memory>
#include <string>

#include "base/buffer.h"
#include "base/byte_range.h"
#include "base/errors.h"
#include "codecs/decoding.h"
#include "codecs/orientation.h"
#include "codecs/webp_codes.h"

namespace restride::internal {
namespace {

constexpr int kMaxWebpChunks = 1 << 18;
constexpr int64_t kWebpChunkHeadBytes = 8;
constexpr int64_t kWebpCodeGroupBytes = 24 << 10;  // its tables, with the largest colour cache

// Of the VP8X chunk.
constexpr int kWebpHasAnimation = 0x02;
constexpr int kWebpHasXmp = 0x04;
constexpr int kWebpHasExif = 0x08;
constexpr int kWebpHasAlpha = 0x10;

// The bodies of the first chunk of each kind.
struct WebpChunks {
  std::optional<ByteRange> extension, frame, alpha, pixels, exif, xmp;
  bool is_lossless = false;
};

struct WebpFrame {
  PictureHeader header;
  PictureBox box;
  bool is_lossless = false;
  bool is_damaged = false;
  ByteRange encoded;  // the chunks of its alpha and its pixels
};

absl::Status DamagedWebp(std::string_view cause) {
  return DamagedPicture(PictureFormat::kWebp, cause);
}

absl::StatusOr<WebpChunks> FindWebpChunks(PictureInput& input) {
  ASSIGN_OR_RETURN(std::string_view head, input.At(0, kWebpChunkHeadBytes));
  const int64_t end = kWebpChunkHeadBytes + LittleEndian(head.substr(4));
  if (end > input.size()) return TruncatedPicture(PictureFormat::kWebp);
  WebpChunks chunks;
  int64_t offset = 12;
  for (int count = 0; offset + kWebpChunkHeadBytes <= end; ++count) {
    if (count == kMaxWebpChunks) {
      return Error(Reason::kLimitExceeded, "the WebP has more than %d chunks", kMaxWebpChunks);
    }
    ASSIGN_OR_RETURN(head, input.At(offset, kWebpChunkHeadBytes));
    const std::string_view kind = head.substr(0, 4);
    const int64_t length = LittleEndian(head.substr(4));
    const ByteRange body = {offset + kWebpChunkHeadBytes, offset + kWebpChunkHeadBytes + length};
    if (body.end > end) return DamagedWebp("a chunk reaches past its end");
    offset = body.end + (length % 2);
    if (kind == "VP8X" && count == 0 && length >= 10) chunks.extension = body;
    if (kind == "EXIF" && !chunks.exif) chunks.exif = body;
    if (kind == "XMP " && !chunks.xmp) chunks.xmp = body;
    if (chunks.pixels) continue;
    if (kind == "ANMF" && !chunks.frame && length >= 16) {
      chunks.frame = body;
      offset = body.begin + 16;  // to the chunks inside it
    } else if (kind == "ALPH" && !chunks.alpha) {
      chunks.alpha = body;
    } else if (kind == "VP8 " || kind == "VP8L") {
      chunks.pixels = body;
      chunks.is_lossless = kind == "VP8L";
      if (!chunks.extension) break;
    }
  }
  if (!chunks.pixels) return DamagedWebp("it has no frame");
  return chunks;
}

// Gives the frame its size, and its header the channels that the pixels' own chunk suggests.
absl::Status ReadWebpFrameSize(PictureInput& input, ByteRange pixels, WebpFrame& frame) {
  ASSIGN_OR_RETURN(const std::string_view bytes,
                   input.At(pixels.begin, std::min<int64_t>(pixels.size(), 10)));
  if (frame.is_lossless && bytes.size() >= 5 && bytes[0] == '\x2F') {
    const int64_t bits = LittleEndian(bytes.substr(1, 4));
    frame.box = {.height = ((bits >> 14) & 0x3FFF) + 1, .width = (bits & 0x3FFF) + 1};
    frame.header.channels = 3 + ((bits >> 28) & 1);
  } else if (!frame.is_lossless && bytes.size() == 10 && bytes.substr(3, 3) == "\x9D\x01\x2A") {
    frame.box = {.height = LittleEndian(bytes.substr(8, 2)) & 0x3FFF,
                 .width = LittleEndian(bytes.substr(6, 2)) & 0x3FFF};
    frame.header.channels = 3;
  }
  if (frame.box.height == 0 || frame.box.width == 0) return DamagedWebp("its frame has no size");
  frame.header.height = frame.box.height;
  frame.header.width = frame.box.width;
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadWebpMetadata(PictureInput& input, std::optional<ByteRange> body,
                                             bool is_announced) {
  if (!body || !is_announced) return "";
  ASSIGN_OR_RETURN(const std::string_view bytes,
                   input.At(body->begin, std::min(body->size(), kMaxMetadataBytes)));
  return std::string(bytes);
}

// Puts the frame on the canvas of an extended file, and returns that file's flags.
absl::StatusOr<int> PlaceWebpFrame(PictureInput& input, const WebpChunks& chunks,
                                   WebpFrame& frame) {
  if (!chunks.extension) return 0;
  ASSIGN_OR_RETURN(std::string_view bytes, input.At(chunks.extension->begin, 10));
  const int flags = static_cast<uint8_t>(bytes[0]);
  const bool is_animated = (flags & kWebpHasAnimation) != 0;
  PictureHeader& header = frame.header;
  header.width = 1 + LittleEndian(bytes.substr(4, 3));
  header.height = 1 + LittleEndian(bytes.substr(7, 3));
  if (is_animated || !frame.is_lossless) {
    header.channels = (flags & kWebpHasAlpha) != 0 || (chunks.alpha && !is_animated) ? 4 : 3;
  }
  if (chunks.frame) {
    ASSIGN_OR_RETURN(bytes, input.At(chunks.frame->begin, 6));
    frame.box.left = 2 * LittleEndian(bytes.substr(0, 3));
    frame.box.top = 2 * LittleEndian(bytes.substr(3, 3));
  }
  const int64_t below = header.height - frame.box.top - frame.box.height;
  const int64_t beside = header.width - frame.box.left - frame.box.width;
  if (below < 0 || beside < 0 || (!is_animated && below + beside > 0)) {
    return DamagedWebp("its frame does not fit its canvas");
  }
  return flags;
}

// Adds what libwebp needs for a lossless stream: four bytes a pixel, one for the transforms, and
// tables.
absl::Status AddLosslessWebpBytes(PictureInput& input, ByteRange stream, WebpFrame& frame) {
  const PictureBox& box = frame.box;
  ASSIGN_OR_RETURN(const std::optional<int64_t> groups,
                   CountWebpCodeGroups(input, stream, box.height, box.width));
  frame.is_damaged = !groups;
  frame.header.decoder_bytes +=
      (5 * box.height * box.width) + ((groups.value_or(0) + 1) * kWebpCodeGroupBytes);
  return absl::OkStatus();
}

absl::StatusOr<WebpFrame> ReadWebpFrame(PictureInput& input) {
  ASSIGN_OR_RETURN(const WebpChunks chunks, FindWebpChunks(input));
  const ByteRange pixels = *chunks.pixels;
  WebpFrame frame;
  frame.is_lossless = chunks.is_lossless;
  RETURN_IF_ERROR(ReadWebpFrameSize(input, pixels, frame));
  ASSIGN_OR_RETURN(const int flags, PlaceWebpFrame(input, chunks, frame));
  ASSIGN_OR_RETURN(const std::string exif,
                   ReadWebpMetadata(input, chunks.exif, (flags & kWebpHasExif) != 0));
  ASSIGN_OR_RETURN(const std::string xmp,
                   ReadWebpMetadata(input, chunks.xmp, (flags & kWebpHasXmp) != 0));
  PictureHeader& header = frame.header;
  header.orientation = FindOrientation(exif, xmp);

  const bool has_plane = chunks.alpha && !frame.is_lossless && (flags & kWebpHasAlpha) != 0;
  // libwebp would take a second plane, which has not been looked at, in place of the first.
  const int64_t first = has_plane ? chunks.alpha->begin : pixels.begin;
  frame.is_damaged = has_plane && pixels.begin - chunks.alpha->end > kWebpChunkHeadBytes + 1;
  frame.encoded = {first - kWebpChunkHeadBytes,
                   std::min(pixels.end + (pixels.size() % 2), input.size())};
  const int64_t area = frame.box.height * frame.box.width;
  header.decoder_bytes = frame.encoded.size() + (area * header.channels) + (256 * frame.box.width) +
                         (2 * std::ssize(exif)) + (2 * std::ssize(xmp));
  if (frame.is_lossless) {
    RETURN_IF_ERROR(AddLosslessWebpBytes(input, {pixels.begin + 5, pixels.end}, frame));
  } else if (has_plane && !frame.is_damaged) {
    header.decoder_bytes += area;
    ASSIGN_OR_RETURN(const std::string_view method, input.At(first, 1));
    if ((method[0] & 3) != 0) {
      RETURN_IF_ERROR(AddLosslessWebpBytes(input, {first + 1, chunks.alpha->end}, frame));
    }
  }
  return frame;
}

// Decodes at least the frame's first `rows` into `samples`, which has room for all. libwebp can be
// left only when it runs out of bytes, so it is shown a few rows' share of them at a time.
absl::Status DecodeWebpRows(const WebpFrame& frame, std::string_view encoded, int64_t rows,
                            uint8_t* samples, PollStop poll) {
  const int64_t stride = frame.box.width * frame.header.channels;
  const std::unique_ptr<WebPIDecoder, decltype(&WebPIDelete)> decoder(
      WebPINewRGB(frame.header.channels == 3 ? MODE_RGB : MODE_RGBA, samples,
                  stride * frame.box.height, static_cast<int>(stride)),
      WebPIDelete);
  // Each time, it repeats up to 8 rows of a lossless frame.
  const int64_t shares = 1 + (frame.box.height / (frame.is_lossless ? 128 : 16));
  VP8StatusCode status = decoder ? VP8_STATUS_SUSPENDED : VP8_STATUS_OUT_OF_MEMORY;
  for (int64_t share = 1; share <= shares && status == VP8_STATUS_SUSPENDED; ++share) {
    RETURN_IF_ERROR(poll());
    // The chunk's head and the frame's come first, and whole.
    const int64_t size =
        std::max(std::ssize(encoded) * share / shares, std::min<int64_t>(std::ssize(encoded), 64));
    status = WebPIUpdate(decoder.get(), reinterpret_cast<const uint8_t*>(encoded.data()), size);
    int done = 0;
    WebPIDecGetRGB(decoder.get(), &done, nullptr, nullptr, nullptr);
    if (status == VP8_STATUS_OK ||
        (status == VP8_STATUS_SUSPENDED && done >= rows && rows < frame.box.height)) {
      return absl::OkStatus();
    }
  }
  return DamagedWebp(status == VP8_STATUS_SUSPENDED ? "its pixels end too soon"
                                                    : "its pixels cannot be decompressed");
}

}  // namespace

absl::StatusOr<PictureHeader> ReadWebpHeader(PictureInput& input) {
  ASSIGN_OR_RETURN(const WebpFrame frame, ReadWebpFrame(input));
  return frame.header;
}

absl::Status DecodeWebp(PictureInput& input, const PictureHeader& header,
                        const PictureTarget& target, PollStop poll) {
  ASSIGN_OR_RETURN(const WebpFrame frame, ReadWebpFrame(input));
  if (!FitsHeader(frame.header, header)) return ChangedPicture(PictureFormat::kWebp);
  if (frame.is_damaged) return DamagedWebp("its pixels cannot be decompressed");
  const int64_t channels = frame.header.channels;
  const SampleLayout layout = {
      .kind = channels == 3 ? SampleLayout::Kind::kRgb : SampleLayout::Kind::kRgba,
      .channels = channels,
      .transparent = {}};
  const PictureBox& box = frame.box;
  if (box.height < header.height || box.width < header.width) {
    RETURN_IF_ERROR(FillTarget(layout, header, Rgba{}.data(), target, poll));
  }
  const int64_t rows = std::min(box.height, target.box.top + target.box.height - box.top);
  if (rows <= 0) return absl::OkStatus();

  ASSIGN_OR_RETURN(const std::string_view encoded,
                   input.At(frame.encoded.begin, frame.encoded.size()));
  ASSIGN_OR_RETURN(Buffer room, Buffer::Allocate(box.height * box.width * channels, nullptr));
  auto* const samples = reinterpret_cast<uint8_t*>(room.data());
  RETURN_IF_ERROR(DecodeWebpRows(frame, encoded, rows, samples, poll));
  for (int64_t y = std::max<int64_t>(0, target.box.top - box.top); y < rows; ++y) {
    RETURN_IF_ERROR(poll());
    WriteToTarget(layout, header, samples + (y * box.width * channels), box.top + y, box.left,
                  box.width, target);
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
