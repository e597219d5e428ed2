// JPEG, PNG, WebP, GIF and BMP, with Pillow's pixels. The bytes may be hostile. Everything here is
// thread-safe if the callbacks are, and returns a callback's error unchanged.
#ifndef RESTRIDE_CODECS_PICTURE_H_
#define RESTRIDE_CODECS_PICTURE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "restride/dtype.h"

namespace restride::internal {

enum class PictureFormat : uint8_t {
  kJpeg,
  kPng,
  kWebp,
  kGif,
  kBmp,
  kTiff,
  kAvif,
  kHeic,
  kPpm,
  kPgm
};

inline constexpr int64_t kPictureSignatureBytes = 32;
inline constexpr int kMaxJpegScans = 100;

// From the first kPictureSignatureBytes of a file, or all of a shorter one. It also knows the
// formats that ReadPictureHeader refuses by name. Their signatures are short enough to turn up in
// other data, so ask formats with a stricter test first.
std::optional<PictureFormat> RecognizePicture(std::string_view start);

std::string_view PictureFormatName(PictureFormat format);

enum class PictureMode : uint8_t {
  kRgb,
  kRgba,
  kGrey,
  // A PNG's own samples, unscaled, a palette's indices, and otherwise grey, RGB, RGBA or CMYK.
  kUnchanged,
  // Only for OnWhite.
  kRgbOnWhite,
};

// What becomes of it in a picture that is read as kRgb.
enum class Transparency : uint8_t {
  kDropped,
  kOnWhite,
  kDisputed,  // each of those is wanted, so a picture that has any is an error
};

// Fills all of `out`, or fails. It is never asked for bytes past the size.
using ReadPictureBytes = absl::FunctionRef<absl::Status(int64_t offset, absl::Span<std::byte> out)>;

// Called for about every row and every read; for a WebP, between even shares of its bytes. An
// error ends the decoding.
using PollStop = absl::FunctionRef<absl::Status()>;

struct PictureHeader {
  PictureFormat format{};
  PictureMode mode{};
  int64_t size = 0;  // of the encoded bytes
  // As stored, before any orientation.
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  Dtype dtype = Dtype::kUint8;
  bool palette_indices = false;   // whether the samples are such
  bool has_transparency = false;  // whether the file has alpha, or names transparent colours
  // To show the picture, swap the axes for 5 to 8. Then reverse the rows of that for 3, 4, 7 and 8,
  // and its columns for 2, 3, 6 and 7.
  int orientation = 1;
  // The most that DecodePicture allocates, for any box.
  int64_t decoder_bytes = 0;
  // Progressive, interlaced or a GIF: any box costs much of the whole. Otherwise the rows below it
  // are free, and those above it are not.
  bool multipass = false;
  int64_t data_offset = 0;  // where the compressed pixels start
  int halvings = 0;         // that the height and width have been through
};

// Reads the header, and the end of a PNG or WebP, where its orientation may be too. Of an
// animation it describes the first frame, on its canvas. A 16-bit grey PNG is an invalid request in
// any mode but kUnchanged, and nothing else is.
absl::StatusOr<PictureHeader> ReadPictureHeader(ReadPictureBytes read, int64_t size,
                                                PictureMode mode, int64_t max_pixels);

// The header by which a JPEG is decoded at half the size, rounded up, with the pixels of Pillow's
// draft. It can be halved three times.
inline PictureHeader Halved(PictureHeader jpeg) {
  jpeg.height -= jpeg.height / 2;
  jpeg.width -= jpeg.width / 2;
  ++jpeg.halvings;
  return jpeg;
}

// The header by which a picture of kRgb is laid on white, with the pixels of Pillow's
// alpha_composite.
inline PictureHeader OnWhite(PictureHeader rgb) {
  rgb.mode = PictureMode::kRgbOnWhite;
  return rgb;
}

// Pixels of the stored picture.
struct PictureBox {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;
};

// Writes the box, whose rows are `row_stride` bytes apart in `dst`; after an error, any part of it.
//
// A truncated picture fails for every box that is not empty, and so do a PNG with a wrong checksum
// and a damaged multipass JPEG or GIF. Other damage fails the boxes that reach down to it, and
// those above it have the right pixels. Only PNG has checksums, so in the others damage that leaves
// a valid stream goes unseen.
// A picture without its end marker is decoded to its last row, to see whether it is truncated.
// After three halvings, damage also goes unseen in scans on which no pixel depends.
absl::Status DecodePicture(ReadPictureBytes read, const PictureHeader& header,
                           const PictureBox& box, std::byte* dst, int64_t row_stride,
                           PollStop poll);

}  // namespace restride::internal

#endif  // RESTRIDE_CODECS_PICTURE_H_
