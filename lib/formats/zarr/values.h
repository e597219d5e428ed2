// The values in Zarr's metadata that both versions spell alike.
#ifndef RESTRIDE_FORMATS_ZARR_VALUES_H_
#define RESTRIDE_FORMATS_ZARR_VALUES_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "codecs/chunk_codec.h"
#include "nlohmann/json_fwd.hpp"
#include "plan/stage.h"
#include "restride/stored.h"

namespace restride::internal {

// The error for a member that is not what it must be.
absl::Status MalformedZarr(std::string_view member, std::string_view expected);

// Empty unless it is a string.
std::string TextOf(const nlohmann::json& value);

// The member `name` of `object`: a list of extents, none of them negative.
absl::StatusOr<Shape> ZarrExtents(const nlohmann::json& object, const char* name);

// From NumPy's code, such as "<i2", or a name, such as "int16". Nothing for any other dtype.
std::optional<StoredDtype> ZarrDtype(const nlohmann::json& value);

// In the byte order of `dtype`. Null stands for zero.
absl::StatusOr<Element> ZarrFill(const nlohmann::json& value, StoredDtype dtype);

// A fill value as a number, or as the two of a complex one, whether it is spelled as Zarr does or
// in xarray's base64. Nothing for null, or for anything else.
std::optional<Attribute> FillAsAttribute(const nlohmann::json& value);

// A codec from bytes to bytes, by the name that numcodecs has for it, in an array of `dtype`.
// Nothing if it is not supported, or not with these settings.
std::optional<ChunkCodec> ZarrCodec(std::string_view name, const nlohmann::json& settings,
                                    Dtype dtype);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_ZARR_VALUES_H_
