#include "hdf5/describe.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "hdf5/handle.h"

namespace restride::hdf5 {
namespace {

using Json = nlohmann::json;

constexpr hssize_t kMaxAttributeItems = 64;
constexpr size_t kMaxAttributeTextBytes = 64 << 10;
constexpr size_t kMaxAttributesBytes = 256 << 10;
constexpr hsize_t kMaxCompactBytes = 64 << 10;

std::string MemberName(hid_t type, unsigned index) {
  char* const name = H5Tget_member_name(type, index);
  if (name == nullptr) Fail(LibraryError());
  std::string copy = name;
  H5free_memory(name);
  return copy;
}

bool HasMembers(hid_t type, const char* first, const char* second) {
  return H5Tget_nmembers(type) == 2 && MemberName(type, 0) == first &&
         MemberName(type, 1) == second;
}

bool IsBool(hid_t type) {
  return H5Tget_class(type) == H5T_ENUM && H5Tget_size(type) == 1 &&
         HasMembers(type, "FALSE", "TRUE");
}

bool UsesAllBits(hid_t type) {
  return H5Tget_offset(type) == 0 && H5Tget_precision(type) == 8 * H5Tget_size(type) &&
         (H5Tget_order(type) == H5T_ORDER_LE || H5Tget_order(type) == H5T_ORDER_BE);
}

bool IsIeeeFloat(hid_t type) {
  if (H5Tget_class(type) != H5T_FLOAT || !UsesAllBits(type)) return false;
  const size_t bits = 8 * H5Tget_size(type);
  const size_t exponent = bits == 16 ? 5 : (bits == 32 ? 8 : 11);
  const size_t mantissa = bits - 1 - exponent;
  std::array<size_t, 5> fields{};
  Check(H5Tget_fields(type, fields.data(), &fields[1], &fields[2], &fields[3], &fields[4]));
  return bits <= 64 && fields == std::array<size_t, 5>{bits - 1, mantissa, exponent, 0, mantissa} &&
         H5Tget_ebias(type) == (size_t{1} << (exponent - 1)) - 1 &&
         H5Tget_norm(type) == H5T_NORM_IMPLIED;
}

// Two floats, with h5py's names or MATLAB's.
bool IsComplex(hid_t type) {
  if (!HasMembers(type, "r", "i") && !HasMembers(type, "real", "imag")) return false;
  const Handle real(H5Tget_member_type(type, 0));
  const Handle imaginary(H5Tget_member_type(type, 1));
  const size_t half = H5Tget_size(*real);
  return IsIeeeFloat(*real) && H5Tequal(*real, *imaginary) > 0 && H5Tget_size(type) == 2 * half &&
         H5Tget_member_offset(type, 0) == 0 && H5Tget_member_offset(type, 1) == half;
}

void DescribeType(hid_t type, Dataset& dataset) {
  const auto accept = [&](char kind, bool plain, const char* otherwise) {
    dataset.kind = kind;
    dataset.item_size = static_cast<int64_t>(H5Tget_size(type));
    dataset.big_endian = plain && H5Tget_order(type) == H5T_ORDER_BE;
    if (!plain) dataset.foreign = otherwise;
  };
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
    case H5T_ENUM:
      accept(IsBool(type) ? 'b' : (H5Tget_sign(type) == H5T_SGN_2 ? 'i' : 'u'), UsesAllBits(type),
             "integers with unused bits");
      break;
    case H5T_BITFIELD:
      accept('u', UsesAllBits(type), "bit fields with unused bits");
      break;
    case H5T_FLOAT:
      accept('f', IsIeeeFloat(type), "floats other than float16, float32 and float64");
      break;
    case H5T_COMPOUND:
      accept('c', IsComplex(type), "a compound type");
      break;
    case H5T_STRING:
      dataset.foreign = "text";
      break;
    case H5T_REFERENCE:
      dataset.foreign = "references to objects";
      break;
    case H5T_VLEN:
      dataset.foreign = "lists of variable length";
      break;
    case H5T_ARRAY:
      dataset.foreign = "an array type";
      break;
    default:
      dataset.foreign = "an opaque type";
  }
}

void DescribeChunks(hid_t creation, Dataset& dataset) {
  dataset.layout = Dataset::Layout::kChunked;
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = Check(H5Pget_chunk(creation, extents.size(), extents.data()));
  dataset.chunk_shape.assign(extents.begin(), extents.begin() + std::min(rank, H5S_MAX_RANK));
  for (int i = 0; i < Check(H5Pget_nfilters(creation)); ++i) {
    std::vector<unsigned> values(16);
    size_t count = values.size();
    std::array<char, 32> name{};
    const int id = Check(H5Pget_filter2(creation, i, nullptr, &count, values.data(),
                                        name.size() - 1, name.data(), nullptr));
    values.resize(std::min(count, values.size()));
    dataset.filters.push_back({id, name.data(), values});
  }
}

// What h5py reads where nothing was written.
std::string FillValue(hid_t creation, hid_t type) {
  std::string bytes(H5Tget_size(type), '\0');
  H5D_fill_value_t defined{};
  H5D_fill_time_t time{};
  Check(H5Pfill_value_defined(creation, &defined));
  Check(H5Pget_fill_time(creation, &time));
  if (defined == H5D_FILL_VALUE_USER_DEFINED && time != H5D_FILL_TIME_NEVER) {
    Check(H5Pget_fill_value(creation, type, bytes.data()));
  }
  return bytes;
}

template <typename Value>
std::vector<Value> ReadValues(hid_t attribute, hid_t as_type, size_t count) {
  std::vector<Value> values(count);
  Check(H5Aread(attribute, as_type, static_cast<void*>(values.data())));
  return values;
}

Json ReadTexts(hid_t attribute, hid_t type, size_t count) {
  std::vector<std::string> texts;
  if (Check(H5Tis_variable_str(type)) > 0) {
    for (char* const text : ReadValues<char*>(attribute, type, count)) {
      texts.emplace_back(text != nullptr ? text : "");
      H5free_memory(text);
    }
  } else if (const size_t size = H5Tget_size(type); size <= kMaxAttributeTextBytes) {
    const std::vector<char> all = ReadValues<char>(attribute, type, count * size);
    for (size_t at = 0; at < all.size(); at += size) {
      texts.emplace_back(&all[at], strnlen(&all[at], size));
    }
  }
  size_t bytes = 0;
  for (const std::string& text : texts) bytes += text.size();
  return texts.empty() || bytes > kMaxAttributeTextBytes ? Json() : Json(texts);
}

Json ReadAttributes(hid_t dataset) {
  struct Found {
    Json attributes = Json::object();
    size_t bytes = 0;
  } found;
  const auto add = [](hid_t owner, const char* name, const H5A_info_t*, void* to) -> herr_t {
    auto& [attributes, bytes] = *static_cast<Found*>(to);
    const Json value = ReadAttribute(*Handle(H5Aopen(owner, name, H5P_DEFAULT)));
    const size_t size = std::strlen(name) + Json::to_msgpack(value).size() + 64;
    if (value.is_null() || bytes + size > kMaxAttributesBytes) return 0;
    bytes += size;
    attributes[name] = value;
    return 0;
  };
  Check(H5Aiterate2(dataset, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &found));
  return found.attributes;
}

}  // namespace

Json ReadAttribute(hid_t attribute) {
  const Handle space(H5Aget_space(attribute));
  const hssize_t count = H5Sget_simple_extent_npoints(*space);
  if (count < 1 || count > kMaxAttributeItems || H5Sget_simple_extent_ndims(*space) > 1) return {};
  const Handle type(H5Aget_type(attribute));
  const H5T_class_t kind = H5Tget_class(*type);
  Json values;
  if (kind == H5T_STRING) {
    values = ReadTexts(attribute, *type, count);
  } else if (kind == H5T_FLOAT) {
    values = ReadValues<double>(attribute, H5T_NATIVE_DOUBLE, count);
  } else if (IsBool(*type)) {
    for (const char flag : ReadValues<char>(attribute, *type, count)) values.push_back(flag != 0);
  } else if (kind == H5T_INTEGER && H5Tget_sign(*type) == H5T_SGN_NONE) {
    values = ReadValues<uint64_t>(attribute, H5T_NATIVE_UINT64, count);
  } else if (kind == H5T_INTEGER) {
    values = ReadValues<int64_t>(attribute, H5T_NATIVE_INT64, count);
  }
  // NetCDF stores a number as a list of one.
  return values.size() == 1 ? values[0] : values;
}

Dataset Summarise(hid_t dataset) {
  Dataset summary;
  const Handle creation(H5Dget_create_plist(dataset));
  const H5D_layout_t layout = Check(H5Pget_layout(*creation));
  // Even to ask for its shape may open other files.
  if (layout == H5D_VIRTUAL) return {.foreign = "a virtual dataset"};
  const Handle space(H5Dget_space(dataset));
  if (H5Sget_simple_extent_type(*space) == H5S_NULL) return {.foreign = "a null dataspace"};
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = Check(H5Sget_simple_extent_dims(*space, extents.data(), nullptr));
  summary.shape.assign(extents.begin(), extents.begin() + rank);
  summary.written_shape = summary.shape;
  DescribeType(*Handle(H5Dget_type(dataset)), summary);
  if (Check(H5Pget_external_count(*creation)) > 0) summary.foreign = "external storage";
  if (layout == H5D_CHUNKED) DescribeChunks(*creation, summary);
  return summary;
}

Dataset Describe(hid_t dataset) {
  Dataset description = Summarise(dataset);
  if (!description.foreign.empty()) return description;
  const Handle creation(H5Dget_create_plist(dataset));
  const Handle type(H5Dget_type(dataset));
  description.attributes = ReadAttributes(dataset);
  description.bytes = FillValue(*creation, *type);
  const H5D_layout_t layout = H5Pget_layout(*creation);
  if (layout == H5D_CONTIGUOUS && H5Dget_storage_size(dataset) > 0) {
    description.layout = Dataset::Layout::kContiguous;
    description.offset = static_cast<int64_t>(H5Dget_offset(dataset));
  }
  if (layout == H5D_CHUNKED) return description;
  const hsize_t needed =
      H5Sget_simple_extent_npoints(*Handle(H5Dget_space(dataset))) * H5Tget_size(*type);
  const hsize_t stored = H5Dget_storage_size(dataset);
  if ((stored > 0 || layout == H5D_COMPACT) && stored < needed) {
    Fail("the dataset's storage is smaller than its shape");
  }
  if (layout == H5D_COMPACT && needed > 0) {
    if (needed > kMaxCompactBytes) Fail("the compact dataset is too large");
    description.bytes.resize(needed);
    Check(H5Dread(dataset, *type, H5S_ALL, H5S_ALL, H5P_DEFAULT, description.bytes.data()));
  }
  return description;
}

}  // namespace restride::hdf5
