#include "hdf5/netcdf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string_view>
#include <vector>

#include "hdf5/describe.h"
#include "hdf5/handle.h"

namespace restride::hdf5 {
namespace {

using Dimension = UnlimitedDimensions::Dimension;

constexpr std::string_view kNonCoordinatePrefix = "_nc4_non_coord_";
constexpr const char* kOwnNumber = "_Netcdf4Dimid";
constexpr const char* kNumbersOfAxes = "_Netcdf4Coordinates";
constexpr double kDefaultFloatFill = 9.969209968386869e+36;

// Null if there is none.
nlohmann::json AttributeOf(hid_t location, const char* name, const char* path = ".",
                           hid_t links = H5P_DEFAULT) {
  if (H5Aexists_by_name(location, path, name, links) <= 0) return {};
  return ReadAttribute(*Handle(H5Aopen_by_name(location, path, name, H5P_DEFAULT, links)));
}

struct Axis {
  int64_t extent = 0;
  bool unlimited = false;
};

std::vector<Axis> AxesOf(hid_t dataset) {
  if (H5Pget_layout(*Handle(H5Dget_create_plist(dataset))) != H5D_CHUNKED) return {};
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  std::array<hsize_t, H5S_MAX_RANK> limits{};
  std::vector<Axis> axes(Check(
      H5Sget_simple_extent_dims(*Handle(H5Dget_space(dataset)), extents.data(), limits.data())));
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] = {static_cast<int64_t>(extents.at(i)), limits.at(i) == H5S_UNLIMITED};
  }
  return axes;
}

bool IsDimension(hid_t dataset) { return AttributeOf(dataset, "CLASS") == "DIMENSION_SCALE"; }

hobj_ref_t ReferenceTo(hid_t dataset) {
  hobj_ref_t reference{};
  Check(H5Rcreate(&reference, dataset, ".", H5R_OBJECT, -1));
  return reference;
}

std::vector<std::optional<Dimension>> AttachedDimensions(hid_t dataset, size_t rank) {
  std::vector<std::optional<Dimension>> dimensions(rank);
  if (H5Aexists(dataset, "DIMENSION_LIST") <= 0) return dimensions;
  const Handle attribute(H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT));
  const Handle type(H5Tvlen_create(H5T_STD_REF_OBJ));
  std::vector<hvl_t> lists(rank);
  if (H5Sget_simple_extent_npoints(*Handle(H5Aget_space(*attribute))) != std::ssize(lists) ||
      H5Tget_class(*Handle(H5Aget_type(*attribute))) != H5T_VLEN) {
    return dimensions;
  }
  Check(H5Aread(*attribute, *type, lists.data()));
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto& [count, references] = lists[axis];
    if (count > 0) dimensions[axis] = static_cast<const hobj_ref_t*>(references)[count - 1];
    H5free_memory(references);
  }
  return dimensions;
}

// A coordinate variable has none attached, and a writer may attach none at all to save time.
std::vector<std::optional<Dimension>> DimensionsOf(hid_t dataset, size_t rank) {
  std::vector<std::optional<Dimension>> dimensions = AttachedDimensions(dataset, rank);
  if (IsDimension(dataset)) dimensions.at(0) = ReferenceTo(dataset);
  const nlohmann::json numbers = AttributeOf(dataset, kNumbersOfAxes);
  if (numbers.size() != rank) return dimensions;
  size_t axis = 0;
  for (const nlohmann::json& number : numbers) {
    if (!dimensions[axis] && number.is_number_integer()) dimensions[axis] = number.get<int64_t>();
    ++axis;
  }
  return dimensions;
}

// Which marks there are depends on the age of the writer. Without any, these are plain dimension
// scales, which say nothing about lengths.
bool HasMarkOfNetCdf(hid_t dataset, size_t rank) {
  if (H5Aexists_by_name(dataset, "/", "_NCProperties", H5P_DEFAULT) > 0 ||
      H5Aexists_by_name(dataset, "/", "_nc3_strict", H5P_DEFAULT) > 0 ||
      H5Aexists(dataset, kOwnNumber) > 0 || H5Aexists(dataset, kNumbersOfAxes) > 0) {
    return true;
  }
  return std::ranges::any_of(AttachedDimensions(dataset, rank), [dataset](const auto& dimension) {
    if (!dimension) return false;
    const hid_t scale =
        H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, &std::get<hobj_ref_t>(*dimension));
    if (scale < 0) return false;  // as in a dataset that was copied from another file
    const Handle owner(scale);
    return H5Aexists(scale, kOwnNumber) > 0 || IsBareDimension(scale, ".");
  });
}

// In the low bytes. A complex number has none.
uint64_t DefaultFill(char kind, int64_t size) {
  if (kind == 'f' && size == 4) return std::bit_cast<uint32_t>(float{kDefaultFloatFill});
  if (kind == 'f' && size == 8) return std::bit_cast<uint64_t>(kDefaultFloatFill);
  if (kind == 'u') return size == 8 ? UINT64_MAX - 1 : UINT64_MAX;
  if (kind == 'i' && size <= 8) return (uint64_t{1} << ((8 * size) - 1)) + (size == 8 ? 2 : 1);
  return 0;
}

// Unlike an unwritten chunk, this is filled even if the writer turned filling off.
std::string PaddingOf(hid_t dataset, const Dataset& variable) {
  std::string bytes(variable.item_size, '\0');
  const Handle creation(H5Dget_create_plist(dataset));
  H5D_fill_value_t defined{};
  Check(H5Pfill_value_defined(*creation, &defined));
  if (defined == H5D_FILL_VALUE_USER_DEFINED) {
    Check(H5Pget_fill_value(*creation, *Handle(H5Dget_type(dataset)), bytes.data()));
    return bytes;
  }
  uint64_t fill = DefaultFill(variable.kind, variable.item_size);
  for (char& byte : bytes) {
    byte = static_cast<char>(fill);
    fill >>= 8;
  }
  if (variable.big_endian) std::ranges::reverse(bytes);
  return bytes;
}

// Null unless it is one of NetCDF's numbers.
nlohmann::json PaddingAsNumber(const Dataset& variable) {
  const int64_t size = variable.item_size;
  if (size < 1 || size > 8) return {};
  std::string bytes = variable.padding;
  if (!variable.big_endian) std::ranges::reverse(bytes);
  const bool negative = variable.kind == 'i' && static_cast<uint8_t>(bytes[0]) >= 0x80;
  uint64_t word = negative ? UINT64_MAX : 0;
  for (const char byte : bytes) word = (word << 8) | static_cast<uint8_t>(byte);
  if (variable.kind == 'u') return word;
  if (variable.kind == 'i') return static_cast<int64_t>(word);
  if (variable.kind == 'f' && size == 4) return std::bit_cast<float>(static_cast<uint32_t>(word));
  if (variable.kind == 'f' && size == 8) return std::bit_cast<double>(word);
  return {};
}

}  // namespace

bool IsBareDimension(hid_t location, const std::string& path, hid_t links) {
  const nlohmann::json name = AttributeOf(location, "NAME", path.c_str(), links);
  return name.is_string() && name.get<std::string>().starts_with(
                                 "This is a netCDF dimension but not a netCDF variable.");
}

std::string NonCoordinatePath(const std::string& name) {
  return std::string(name).insert(name.rfind('/') + 1, kNonCoordinatePrefix);
}

std::string VariableName(const std::string& path) {
  const size_t at = path.rfind('/') + 1;
  const std::string_view last = std::string_view(path).substr(at);
  if (!last.starts_with(kNonCoordinatePrefix) || last == kNonCoordinatePrefix) return path;
  return std::string(path).erase(at, kNonCoordinatePrefix.size());
}

bool IsGrowingVariable(hid_t dataset) {
  const std::vector<Axis> axes = AxesOf(dataset);
  return std::ranges::any_of(axes, &Axis::unlimited) && HasMarkOfNetCdf(dataset, axes.size());
}

void UnlimitedDimensions::Add(hid_t dataset) {
  const std::vector<Axis> axes = AxesOf(dataset);
  if (std::ranges::none_of(axes, &Axis::unlimited)) return;
  if (axes[0].unlimited && IsDimension(dataset)) {
    const Dimension reference = ReferenceTo(dataset);
    const nlohmann::json number = AttributeOf(dataset, kOwnNumber);
    const Dimension alias = number.is_number_integer() ? number.get<int64_t>() : reference;
    aliases_[reference] = alias;
    aliases_[alias] = reference;
  }
  if (IsBareDimension(dataset, ".")) return;
  const std::vector<std::optional<Dimension>> dimensions = DimensionsOf(dataset, axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!dimensions[i]) continue;
    longest_[*dimensions[i]] = std::max(Longest(*dimensions[i]), axes[i].extent);
  }
}

void UnlimitedDimensions::Extend(hid_t dataset, Dataset& variable) const {
  const std::vector<Axis> axes = AxesOf(dataset);
  const std::vector<std::optional<Dimension>> dimensions = DimensionsOf(dataset, axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto alias = dimensions[i] ? aliases_.find(*dimensions[i]) : aliases_.end();
    if (alias == aliases_.end()) continue;
    variable.shape.at(i) =
        std::max({axes[i].extent, Longest(alias->first), Longest(alias->second)});
  }
  if (!variable.foreign.empty()) return;
  variable.padding = PaddingOf(dataset, variable);
  const nlohmann::json fill = PaddingAsNumber(variable);
  // The file leaves the default unsaid, and nobody could mask it. An attribute of its own stays.
  if (variable.shape != variable.written_shape && !fill.is_null()) {
    variable.attributes.emplace("_FillValue", fill);
  }
}

int64_t UnlimitedDimensions::Longest(const Dimension& dimension) const {
  const auto found = longest_.find(dimension);
  return found != longest_.end() ? found->second : 0;
}

}  // namespace restride::hdf5
