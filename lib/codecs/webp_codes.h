// libwebp builds tables for every group of prefix codes in a lossless stream, and takes no limit
// on its memory. A few kilobytes can ask for 65,536 groups, or a gigabyte, so they are counted
// first.
#ifndef RESTRIDE_CODECS_WEBP_CODES_H_
#define RESTRIDE_CODECS_WEBP_CODES_H_

#include <cstdint>
#include <optional>

#include "base/byte_range.h"
#include "codecs/decoding.h"

namespace restride::internal {

// At least as many as the stream has, or nothing if it is damaged. `stream` starts at the
// transforms. This reads no further than the start of the map of groups.
absl::StatusOr<std::optional<int64_t>> CountWebpCodeGroups(PictureInput& input, ByteRange stream,
                                                           int64_t height, int64_t width);

}  // namespace restride::internal

#endif  // RESTRIDE_CODECS_WEBP_CODES_H_
