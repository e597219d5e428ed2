#ifndef RESTRIDE_CODECS_ORIENTATION_H_
#define RESTRIDE_CODECS_ORIENTATION_H_

#include <cstdint>
#include <string_view>

namespace restride::internal {

// How much of a picture's EXIF, and of its XMP, is searched.
inline constexpr int64_t kMaxMetadataBytes = 1 << 20;

// From 1 to 8, as Pillow finds it: in EXIF, or else in XMP. Malformed metadata has none.
int FindOrientation(std::string_view exif, std::string_view xmp);

}  // namespace restride::internal

#endif  // RESTRIDE_CODECS_ORIENTATION_H_
