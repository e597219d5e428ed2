// What the metadata of Zarr 2 and 3 says of an array.
#ifndef RESTRIDE_FORMATS_ZARR_METADATA_H_
#define RESTRIDE_FORMATS_ZARR_METADATA_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/chunked_array.h"
#include "nlohmann/json_fwd.hpp"

namespace restride::internal {

inline constexpr int64_t kMaxChunksInShard = 1 << 20;
inline constexpr char kFillValueAttribute[] = "_FillValue";

// Files that each hold a box of chunks, and an index with the offset and size of each.
struct ZarrShards {
  Shape chunks_along{};           // each axis of the array
  std::vector<int> axis_order{};  // of the index, outermost first
  bool index_first = false;
  bool big_endian = false;
  bool checksummed = false;
};

// How the files of chunks, or of shards, are named and laid out.
struct ZarrFiles {
  bool prefixed = false;  // with "c"
  char separator = '.';
  std::optional<ZarrShards> shards{};
};

struct ZarrArray {
  ChunkedArray chunked{};  // without a locator or a name
  ZarrFiles files{};
  // What xarray would mask: Zarr 2's fill_value, or Zarr 3's attribute _FillValue.
  std::optional<Attribute> missing{};
  // What keeps restride from reading it, if anything. Then only the shape is set.
  std::string foreign{};
};

// For the content of .zarray, and of an array's zarr.json. They fail only if it is malformed.
absl::StatusOr<ZarrArray> ParseZarr2Array(const nlohmann::json& metadata);
absl::StatusOr<ZarrArray> ParseZarr3Array(const nlohmann::json& metadata);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_ZARR_METADATA_H_
