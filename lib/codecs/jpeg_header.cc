// libjpeg could read the header too, but only by holding every EXIF and XMP segment in memory.
#include <algorithm>
#include <string>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "codecs/decoding.h"
#include "codecs/orientation.h"

namespace restride::internal {
namespace {

constexpr int kMaxHeaderSteps = 1 << 18;
constexpr int64_t kStartOfScan = 0xDA;
constexpr int64_t kEndOfImage = 0xD9;
constexpr int64_t kApp1 = 0xE1;

absl::Status BadJpegHeader(std::string_view cause) {
  return DamagedPicture(PictureFormat::kJpeg, cause);
}

bool StartsFrame(int64_t marker) {
  return (marker & 0xF0) == 0xC0 && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

struct JpegFrame {
  PictureHeader header;
  int64_t coefficient_bytes = 0;
};

absl::StatusOr<JpegFrame> ParseFrame(int64_t marker, std::string_view body) {
  if (body.size() < 6 || std::ssize(body) != 6 + (3 * BigEndian(body.substr(5, 1)))) {
    return BadJpegHeader("its frame header has the wrong length");
  }
  JpegFrame frame;
  PictureHeader& header = frame.header;
  header.height = BigEndian(body.substr(1, 2));
  header.width = BigEndian(body.substr(3, 2));
  header.channels = BigEndian(body.substr(5, 1));
  header.multipass = (marker & 3) == 2;
  const auto refuse = [](std::string_view kind) {
    return Error(Reason::kFileUnreadable, "%s JPEG is not supported; convert this one to PNG",
                 kind);
  };
  if ((marker & 3) == 3) return refuse("lossless");
  if ((marker & 4) != 0) return refuse("hierarchical");
  if (body[0] != 8) return refuse(absl::StrFormat("%d-bit", BigEndian(body.substr(0, 1))));
  if (header.channels != 1 && header.channels != 3 && header.channels != 4) {
    return refuse(absl::StrFormat("%d-channel", header.channels));
  }
  if (header.height == 0 || header.width == 0) return BadJpegHeader("its width or height is 0");

  int64_t most_across = 1;
  int64_t most_down = 1;
  int64_t blocks = 0;  // in a unit of most_across by most_down blocks
  for (int64_t i = 0; i < header.channels; ++i) {
    const int64_t sampling = BigEndian(body.substr(7 + (3 * i), 1));
    const int64_t across = sampling >> 4;
    const int64_t down = sampling & 15;
    if (std::min(across, down) < 1 || std::max(across, down) > 4) {
      return BadJpegHeader("a sampling factor is not from 1 to 4");
    }
    most_across = std::max(most_across, across);
    most_down = std::max(most_down, down);
    blocks += across * down;
  }
  // Each row of blocks also has a pointer and some padding.
  frame.coefficient_bytes = CeilDiv(header.height, 8 * most_down) * blocks *
                            (CeilDiv(header.width, 8 * most_across) + 1) * 128;
  // A channel keeps 11 rows for each step of vertical sampling, and there are 4 finished rows.
  header.decoder_bytes = ((header.channels * 12 * most_down) + 16) * (header.width + 128);
  return frame;
}

}  // namespace

absl::StatusOr<PictureHeader> ReadJpegHeader(PictureInput& input) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  constexpr std::string_view kXmp("http://ns.adobe.com/xap/1.0/\0", 29);
  std::optional<JpegFrame> frame;
  std::string exif;  // which may go on in further segments
  std::string xmp;
  int64_t offset = 2;
  for (int step = 0; step < kMaxHeaderSteps; ++step) {
    ASSIGN_OR_RETURN(const std::string_view start, input.At(offset, 4));
    const int64_t marker = BigEndian(start.substr(1, 1));
    // Stray bytes, padding, and markers that stand alone.
    if (start[0] != '\xFF' || marker == 0xFF || marker <= 1 || (marker & 0xF8) == 0xD0) {
      ++offset;
      continue;
    }
    if (marker == kEndOfImage) return BadJpegHeader("it ends before its first scan");
    const int64_t length = std::max<int64_t>(BigEndian(start.substr(2)) - 2, 0);
    offset += 4 + length;
    if (marker != kApp1 && marker != kStartOfScan && !StartsFrame(marker)) continue;

    ASSIGN_OR_RETURN(const std::string_view body, input.At(offset - length, length));
    if (marker == kApp1) {
      if (body.starts_with(kXmp)) xmp = body;
      if (body.starts_with(kExif))
        exif += body.substr(kExif.size(), kMaxMetadataBytes - exif.size());
    } else if (marker != kStartOfScan) {
      if (frame) return BadJpegHeader("it has two frame headers");
      ASSIGN_OR_RETURN(frame, ParseFrame(marker, body));
    } else {
      if (!frame) return BadJpegHeader("it has no frame header");
      PictureHeader header = frame->header;
      header.multipass |= BigEndian(body.substr(0, 1)) < header.channels;
      if (header.multipass) header.decoder_bytes += frame->coefficient_bytes;
      header.orientation = FindOrientation(exif, xmp);
      header.data_offset = offset;
      return header;
    }
  }
  return Error(Reason::kLimitExceeded, "the JPEG's header has more than %d segments or stray bytes",
               kMaxHeaderSteps);
}

}  // namespace restride::internal
