#ifndef RESTRIDE_CODECS_PNG_METADATA_H_
#define RESTRIDE_CODECS_PNG_METADATA_H_

#include <optional>
#include <string>
#include <string_view>

#include "codecs/decoding.h"

namespace restride::internal {

struct PngChunk {
  std::string type;
  int64_t offset;  // of its data
  int64_t length;
};

// The chunks in which Pillow looks for an orientation. The last of each kind counts, and only that
// is read, so a file with thousands of them costs no more.
class PngMetadata {
 public:
  // False if none of those chunks starts in these bytes.
  static bool MayStartIn(std::string_view bytes);

  absl::Status Note(PictureInput& input, const PngChunk& chunk);

  absl::StatusOr<int> Orientation(PictureInput& input) const;

 private:
  std::optional<PngChunk> exif_;
  std::optional<PngChunk> raw_profile_;  // ImageMagick's: EXIF in hexadecimal
  std::optional<PngChunk> xmp_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_CODECS_PNG_METADATA_H_
