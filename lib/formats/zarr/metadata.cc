#include "formats/zarr/metadata.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "formats/python_json.h"
#include "formats/zarr/values.h"
#include "nlohmann/json.hpp"

namespace restride::internal {
namespace {

constexpr std::array<std::string_view, 11> kZarr3Members = {
    "attributes", "chunk_grid",           "chunk_key_encoding", "codecs",
    "data_type",  "dimension_names",      "fill_value",         "node_type",
    "shape",      "storage_transformers", "zarr_format"};

// Ends the reading of an array, and goes no further than this file.
absl::Status Foreign(std::string_view what, std::string_view name) {
  return absl::UnimplementedError(absl::StrFormat("%s %s", what, Quoted(name)));
}

// An extension of Zarr 3 is an object with a name and perhaps settings, or just the name.
std::string ExtensionName(const nlohmann::json& extension) {
  return TextOf(extension.is_object() ? MemberOf(extension, "name") : extension);
}

const nlohmann::json& SettingsOf(const nlohmann::json& extension) {
  return MemberOf(extension, "configuration");
}

absl::StatusOr<StoredDtype> ReadZarrDtype(const nlohmann::json& metadata, const char* member) {
  const nlohmann::json& value = MemberOf(metadata, member);
  if (const std::optional<StoredDtype> dtype = ZarrDtype(value)) return *dtype;
  if (value.is_array()) return absl::UnimplementedError("a structured dtype");
  if (ExtensionName(value).empty()) return MalformedZarr(member, "the name of a dtype");
  return Foreign("the dtype", ExtensionName(value));
}

absl::StatusOr<Shape> ReadChunkShape(const nlohmann::json& object, const char* member,
                                     const Shape& within) {
  ASSIGN_OR_RETURN(Shape chunk, ZarrExtents(object, member));
  for (size_t axis = 0; axis < std::min(chunk.size(), within.size()); ++axis) {
    if (within[axis] == 0) chunk[axis] = std::max<int64_t>(chunk[axis], 1);
  }
  if (chunk.size() == within.size() && std::ranges::count(chunk, 0) == 0) return chunk;
  return MalformedZarr(member, "a positive extent for each axis");
}

absl::Status ReadSeparator(const nlohmann::json& object, const char* member, ZarrFiles& files) {
  const nlohmann::json& given = MemberOf(object, member);
  if (given.is_null()) return absl::OkStatus();
  if (given != "." && given != "/") return MalformedZarr(member, R"("." or "/")");
  files.separator = TextOf(given)[0];
  return absl::OkStatus();
}

// `differences` is absent if the dtype that was named is unknown.
absl::Status AddDelta(std::optional<StoredDtype> values, std::optional<StoredDtype> differences,
                      ChunkedArray& array) {
  if (values && differences) {
    if (absl::StatusOr<ChunkCodec> delta = DeltaCodec(*values, *differences); delta.ok()) {
      array.codecs.push_back(*std::move(delta));
      return absl::OkStatus();
    }
  }
  return Foreign("dtypes of this kind in the codec", "delta");
}

absl::Status AddZarr2Codec(const nlohmann::json& settings, ChunkedArray& array) {
  const std::string name = TextOf(MemberOf(settings, "id"));
  if (name.empty()) return MalformedZarr("each filter and compressor", "an object with an id");
  if (name == "bitround") return absl::OkStatus();  // which only writers have to do
  if (name == "delta") {
    const nlohmann::json& values = MemberOf(settings, "dtype");
    const nlohmann::json& differences = MemberOf(settings, "astype");
    return AddDelta(ZarrDtype(values), ZarrDtype(differences.is_null() ? values : differences),
                    array);
  }
  std::optional<ChunkCodec> codec = ZarrCodec(name, settings, array.spec.dtype);
  if (!codec) return Foreign("the codec", name);
  array.codecs.push_back(*std::move(codec));
  return absl::OkStatus();
}

absl::Status ReadZarr2(const nlohmann::json& metadata, ZarrArray& zarr) {
  ChunkedArray& array = zarr.chunked;
  if (MemberOf(metadata, "zarr_format") != 2) return MalformedZarr("zarr_format", "2");
  ASSIGN_OR_RETURN(const StoredDtype dtype, ReadZarrDtype(metadata, "dtype"));
  array.spec.dtype = dtype.dtype;
  array.big_endian = dtype.big_endian;
  ASSIGN_OR_RETURN(array.chunk_shape, ReadChunkShape(metadata, "chunks", array.spec.shape));
  const nlohmann::json& order = MemberOf(metadata, "order");
  if (order != "C" && order != "F") return MalformedZarr("order", R"("C" or "F")");
  if (order == "F") std::ranges::reverse(array.axis_order);
  RETURN_IF_ERROR(ReadSeparator(metadata, "dimension_separator", zarr.files));
  const nlohmann::json& filters = MemberOf(metadata, "filters");
  if (!filters.is_null() && !filters.is_array()) return MalformedZarr("filters", "a list or null");
  for (const nlohmann::json& filter : filters) RETURN_IF_ERROR(AddZarr2Codec(filter, array));
  const nlohmann::json& compressor = MemberOf(metadata, "compressor");
  if (!compressor.is_null()) RETURN_IF_ERROR(AddZarr2Codec(compressor, array));
  ASSIGN_OR_RETURN(array.fill, ZarrFill(MemberOf(metadata, "fill_value"), dtype));
  zarr.missing = FillAsAttribute(MemberOf(metadata, "fill_value"));
  return absl::OkStatus();
}

absl::Status AddTranspose(const nlohmann::json& settings, ChunkedArray& array) {
  ASSIGN_OR_RETURN(const Shape order, ZarrExtents(settings, "order"));
  const std::vector<int> before = array.axis_order;
  if (!std::ranges::is_permutation(order, before)) {
    return MalformedZarr("the order of a transpose", "a permutation of the axes");
  }
  for (size_t i = 0; i < order.size(); ++i) array.axis_order[i] = before[order[i]];
  return absl::OkStatus();
}

absl::StatusOr<bool> IsBigEndian(const nlohmann::json& bytes_codec) {
  const nlohmann::json& endian = MemberOf(SettingsOf(bytes_codec), "endian");
  if (endian.is_null() || endian == "little" || endian == "big") return endian == "big";
  return MalformedZarr("endian", R"("little" or "big")");
}

absl::Status ReadIndexCodecs(const nlohmann::json& codecs, ZarrShards& shards) {
  if (!codecs.is_array() || codecs.empty()) return MalformedZarr("index_codecs", "a list");
  for (size_t i = 0; i < codecs.size(); ++i) {
    const std::string name = ExtensionName(codecs[i]);
    if (i > 1 || name != (i == 0 ? "bytes" : "crc32c")) {
      return Foreign("an index of shards with the codec", name);
    }
  }
  shards.checksummed = codecs.size() == 2;
  ASSIGN_OR_RETURN(shards.big_endian, IsBigEndian(codecs[0]));
  return absl::OkStatus();
}

// What were the chunks become shards. The settings count axes as earlier transposes left them.
absl::Status AddShards(const nlohmann::json& settings, ZarrArray& zarr) {
  ChunkedArray& array = zarr.chunked;
  ZarrShards& shards = zarr.files.shards.emplace(array.chunk_shape, array.axis_order);
  ASSIGN_OR_RETURN(const Shape inner, ReadChunkShape(settings, "chunk_shape", array.chunk_shape));
  for (size_t i = 0; i < inner.size(); ++i) {
    const int axis = array.axis_order[i];
    if (array.chunk_shape[axis] % inner[i] != 0) {
      return MalformedZarr("the chunk_shape within shards", "a divisor of their shape");
    }
    shards.chunks_along[axis] /= inner[i];
    array.chunk_shape[axis] = inner[i];
  }
  if (ByteCount({Dtype::kUint8, shards.chunks_along}).value_or(INT64_MAX) > kMaxChunksInShard) {
    return absl::UnimplementedError(
        absl::StrFormat("more than %d chunks in a shard", kMaxChunksInShard));
  }
  const nlohmann::json& location = MemberOf(settings, "index_location");
  shards.index_first = location == "start";
  if (!shards.index_first && location != "end" && !location.is_null()) {
    return MalformedZarr("index_location", R"("start" or "end")");
  }
  return ReadIndexCodecs(MemberOf(settings, "index_codecs"), shards);
}

// The differences are of the array's dtype or `astype`, in the byte order that comes after them.
absl::Status AddZarr3Delta(const nlohmann::json& settings, ChunkedArray& array) {
  const auto named = [&](const char* member, std::optional<StoredDtype> otherwise) {
    const nlohmann::json& given = MemberOf(settings, member);
    return given.is_null() ? otherwise : ZarrDtype(given);
  };
  std::optional<StoredDtype> values = named("dtype", StoredDtype{array.spec.dtype});
  std::optional<StoredDtype> differences = named("astype", values);
  if (values && values->dtype != array.spec.dtype) values.reset();
  if (values && differences) {
    // The filter takes the writer's memory for its own dtype. So the values are swapped unless the
    // two had one order, and only the filter's is recorded.
    if (values->big_endian && ItemSize(values->dtype) > 1) {
      return Error(Reason::kFileUnreadable,
                   "its delta has a big-endian dtype, so the values depend on the byte order of "
                   "the array that was written, which Zarr 3 does not record; change > to < in the "
                   "delta's dtype in zarr.json, and if that array was little-endian, byteswap() "
                   "the values that are then read");
    }
    values->big_endian = differences->big_endian = array.big_endian;
  }
  return AddDelta(values, differences, array);
}

// Codecs from array to array, then one from array to bytes, and then those from bytes to bytes.
absl::Status ReadZarr3Codecs(const nlohmann::json& codecs, ZarrArray& zarr) {
  if (!codecs.is_array()) return MalformedZarr("codecs", "a list");
  ChunkedArray& array = zarr.chunked;
  const nlohmann::json* delta = nullptr;
  bool are_bytes = false;
  for (const nlohmann::json& codec : codecs) {
    const std::string name = ExtensionName(codec);
    const nlohmann::json& settings = SettingsOf(codec);
    if (are_bytes) {
      const size_t prefix = name.starts_with("numcodecs.") ? name.find('.') + 1 : 0;
      std::optional<ChunkCodec> known = ZarrCodec(name.substr(prefix), settings, array.spec.dtype);
      if (!known) return Foreign("the codec", name);
      array.codecs.push_back(*std::move(known));
    } else if (name == "bytes") {
      are_bytes = true;
      ASSIGN_OR_RETURN(array.big_endian, IsBigEndian(codec));
      if (delta != nullptr) RETURN_IF_ERROR(AddZarr3Delta(*delta, array));
    } else if (name == "bitround" || name == "numcodecs.bitround") {
      continue;  // only writers have to do it
    } else if (delta != nullptr) {
      return Foreign("a delta before the codec", name);
    } else if (name == "numcodecs.delta") {
      delta = &settings;
    } else if (name == "transpose") {
      RETURN_IF_ERROR(AddTranspose(settings, array));
    } else if (name != "sharding_indexed") {
      return Foreign("the codec", name);
    } else if (zarr.files.shards) {
      return Foreign("shards within shards, by the codec", name);
    } else if (&codec != &codecs.back()) {
      return Foreign("whole shards in the codec", ExtensionName(codecs.back()));
    } else {
      RETURN_IF_ERROR(AddShards(settings, zarr));
      return ReadZarr3Codecs(MemberOf(settings, "codecs"), zarr);
    }
  }
  return are_bytes ? absl::OkStatus() : MalformedZarr("codecs", R"(a list with "bytes" in it)");
}

// An extension that is not understood may change what the chunks mean, unless it says otherwise.
absl::Status CheckZarr3Extensions(const nlohmann::json& metadata) {
  for (const auto& [name, value] : metadata.items()) {
    if (value.is_object() && std::ranges::count(kZarr3Members, name) == 0 &&
        MemberOf(value, "must_understand") != false) {
      return Foreign("the extension", name);
    }
  }
  const nlohmann::json& transformers = MemberOf(metadata, "storage_transformers");
  if (transformers.empty()) return absl::OkStatus();
  return Foreign("the storage transformer", ExtensionName(transformers.front()));
}

absl::Status ReadZarr3(const nlohmann::json& metadata, ZarrArray& zarr) {
  ChunkedArray& array = zarr.chunked;
  ASSIGN_OR_RETURN(const StoredDtype dtype, ReadZarrDtype(metadata, "data_type"));
  array.spec.dtype = dtype.dtype;
  RETURN_IF_ERROR(CheckZarr3Extensions(metadata));

  const nlohmann::json& grid = MemberOf(metadata, "chunk_grid");
  if (ExtensionName(grid) != "regular") return Foreign("the chunk grid", ExtensionName(grid));
  ASSIGN_OR_RETURN(array.chunk_shape,
                   ReadChunkShape(SettingsOf(grid), "chunk_shape", array.spec.shape));

  const nlohmann::json& keys = MemberOf(metadata, "chunk_key_encoding");
  if (ExtensionName(keys) == "default") {
    zarr.files = {.prefixed = true, .separator = '/'};
  } else if (ExtensionName(keys) != "v2") {
    return Foreign("the key encoding", ExtensionName(keys));
  }
  RETURN_IF_ERROR(ReadSeparator(SettingsOf(keys), "separator", zarr.files));

  RETURN_IF_ERROR(ReadZarr3Codecs(MemberOf(metadata, "codecs"), zarr));
  ASSIGN_OR_RETURN(array.fill,
                   ZarrFill(MemberOf(metadata, "fill_value"), {dtype.dtype, array.big_endian}));
  zarr.missing = FillAsAttribute(MemberOf(MemberOf(metadata, "attributes"), kFillValueAttribute));
  return absl::OkStatus();
}

absl::StatusOr<ZarrArray> ParseZarrArray(const nlohmann::json& metadata,
                                         absl::Status (*read)(const nlohmann::json&, ZarrArray&)) {
  ZarrArray zarr;
  ASSIGN_OR_RETURN(zarr.chunked.spec.shape, ZarrExtents(metadata, "shape"));
  std::vector<int>& order = zarr.chunked.axis_order;
  order.resize(zarr.chunked.spec.shape.size());
  std::iota(order.begin(), order.end(), 0);
  const absl::Status status = read(metadata, zarr);
  if (absl::IsUnimplemented(status)) {
    zarr.foreign = std::string(status.message());
  } else {
    RETURN_IF_ERROR(status);
  }
  return zarr;
}

}  // namespace

absl::StatusOr<ZarrArray> ParseZarr2Array(const nlohmann::json& metadata) {
  return ParseZarrArray(metadata, ReadZarr2);
}

absl::StatusOr<ZarrArray> ParseZarr3Array(const nlohmann::json& metadata) {
  return ParseZarrArray(metadata, ReadZarr3);
}

}  // namespace restride::internal
