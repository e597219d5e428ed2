// What the picture formats share, and what each provides.
#ifndef RESTRIDE_CODECS_DECODING_H_
#define RESTRIDE_CODECS_DECODING_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "codecs/picture.h"
#include "codecs/samples.h"

namespace restride::internal {

// The most that is read at once, except of metadata.
inline constexpr int64_t kPictureBlockBytes = 64 << 10;

absl::Status TruncatedPicture(PictureFormat format);
absl::Status DamagedPicture(PictureFormat format, std::string_view cause);

// For a file that no longer has the header that was read from it.
absl::Status ChangedPicture(PictureFormat format);

inline int64_t BigEndian(std::string_view bytes) {
  int64_t value = 0;
  for (const char byte : bytes) value = (value << 8) | static_cast<uint8_t>(byte);
  return value;
}

inline int64_t LittleEndian(std::string_view bytes) {
  int64_t value = 0;
  for (size_t i = bytes.size(); i > 0; --i)
    value = (value << 8) | static_cast<uint8_t>(bytes[i - 1]);
  return value;
}

// Encoded bytes behind a buffer, so that small fields share a read. Not thread-safe.
class PictureInput {
 public:
  PictureInput(ReadPictureBytes read, int64_t size, PictureFormat format)
      : read_(read), size_(size), format_(format) {}

  int64_t size() const { return size_; }

  // Valid until the next call. Bytes past the end mean that the picture is truncated.
  absl::StatusOr<std::string_view> At(int64_t offset, int64_t count);

  // As many as there are, from 1 to kPictureBlockBytes.
  absl::StatusOr<std::string_view> From(int64_t offset);

 private:
  ReadPictureBytes read_;
  int64_t size_;
  PictureFormat format_;
  int64_t start_ = 0;
  std::string buffer_;
};

struct PictureTarget {
  PictureBox box;  // inside the picture, and not empty
  std::byte* dst;
  int64_t row_stride;
};

// Whether what was read of a file just now still fits the memory that `header` was given.
bool FitsHeader(const PictureHeader& now, const PictureHeader& header);

// Gives every pixel of the target the same samples, as the canvas around a frame has.
absl::Status FillTarget(const SampleLayout& layout, const PictureHeader& header,
                        const uint8_t* samples, const PictureTarget& target, PollStop poll);

// Writes what the target has of the pixels from (`y`, `x`) to the right.
void WriteToTarget(const SampleLayout& layout, const PictureHeader& header, const uint8_t* samples,
                   int64_t y, int64_t x, int64_t count, const PictureTarget& target);

// These describe the picture as kUnchanged gives it.
absl::StatusOr<PictureHeader> ReadJpegHeader(PictureInput& input);
absl::StatusOr<PictureHeader> ReadPngHeader(PictureInput& input);
absl::StatusOr<PictureHeader> ReadWebpHeader(PictureInput& input);
absl::StatusOr<PictureHeader> ReadGifHeader(PictureInput& input);
absl::StatusOr<PictureHeader> ReadBmpHeader(PictureInput& input);

struct PngSurvey {
  bool has_end_marker = false;
  std::string transparency;  // the start of the last tRNS chunk, wherever that is
};

// Fails unless every chunk that bears on the result has the right checksum.
absl::StatusOr<PngSurvey> VerifyPngChunks(PictureInput& input, PollStop poll);

absl::Status DecodeJpeg(PictureInput& input, const PictureHeader& header,
                        const PictureTarget& target, PollStop poll);
absl::Status DecodePng(PictureInput& input, const PictureHeader& header,
                       const PictureTarget& target, PollStop poll);
absl::Status DecodeWebp(PictureInput& input, const PictureHeader& header,
                        const PictureTarget& target, PollStop poll);
absl::Status DecodeGif(PictureInput& input, const PictureHeader& header,
                       const PictureTarget& target, PollStop poll);
absl::Status DecodeBmp(PictureInput& input, const PictureHeader& header,
                       const PictureTarget& target, PollStop poll);

}  // namespace restride::internal

#endif  // RESTRIDE_CODECS_DECODING_H_
