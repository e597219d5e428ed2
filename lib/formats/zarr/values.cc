#include "formats/zarr/values.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/errors.h"
#include "formats/npy.h"
#include "formats/python_json.h"
#include "nlohmann/json.hpp"
#include "plan/element.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

std::optional<int64_t> CountOf(const nlohmann::json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > INT64_MAX) return std::nullopt;
  return value.get<int64_t>();
}

// Beside "NaN" and "Infinity", some writers put any number in quotes.
template <typename Number>
std::optional<Number> ZarrNumber(const nlohmann::json& value) {
  if (const std::optional<int64_t> count = CountOf(value)) return *count;
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number_float()) return value.get<double>();
  const std::string text = TextOf(value);
  if (text.starts_with("0x")) return std::nullopt;
  if (int64_t whole = 0; absl::SimpleAtoi(text, &whole) && whole != 0) return whole;
  if (uint64_t whole = 0; absl::SimpleAtoi(text, &whole) && whole != 0) return whole;
  if (double real = 0; absl::SimpleAtod(text, &real)) return real;
  return std::nullopt;
}

// xarray writes a float of any width as the base64 of a little-endian double.
std::optional<Attribute::Value> FillNumber(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>();
  const std::string text = TextOf(value);
  double real = 0;
  if (std::string bytes;
      text.ends_with('=') && absl::Base64Unescape(text, &bytes) && bytes.size() == sizeof real) {
    std::memcpy(&real, bytes.data(), sizeof real);
    return real;
  }
  return ZarrNumber<Attribute::Value>(value);
}

std::optional<ops::Scalar> FillScalar(const nlohmann::json& value, Dtype dtype) {
  if (value.is_boolean()) return int64_t{value.get<bool>() ? 1 : 0};
  const std::string text = TextOf(value);
  if (!text.starts_with("0x")) return ZarrNumber<ops::Scalar>(value);
  const int64_t width = ItemSize(dtype);
  if (std::ssize(text) != 2 + (2 * width)) return std::nullopt;
  uint64_t bits = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data() + 2, end, bits, 16).ptr != end) return std::nullopt;
  return ops::RawElement{std::string(reinterpret_cast<const char*>(&bits), width)};
}

// The decoded size, and then one block.
absl::StatusOr<ByteView> DecodeSizedLz4(ByteView encoded, absl::Span<std::byte> room) {
  uint32_t size = 0;
  if (encoded.size() < sizeof size) return DamagedData("lz4");
  std::memcpy(&size, encoded.data(), sizeof size);
  if (size > room.size()) return OutgrowsChunk("lz4");
  ASSIGN_OR_RETURN(const ByteView decoded,
                   DecodeLz4Block(encoded.subspan(sizeof size), room.first(size)));
  if (decoded.size() != size) return DamagedData("lz4");
  return decoded;
}

}  // namespace

absl::Status MalformedZarr(std::string_view member, std::string_view expected) {
  return Error(Reason::kFileUnreadable, "the Zarr metadata is malformed: %s must be %s", member,
               expected);
}

std::string TextOf(const nlohmann::json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

absl::StatusOr<Shape> ZarrExtents(const nlohmann::json& object, const char* name) {
  const nlohmann::json& list = MemberOf(object, name);
  if (!list.is_array() || std::ssize(list) > kMaxRank ||
      !std::all_of(list.begin(), list.end(), CountOf)) {
    return MalformedZarr(name, absl::StrFormat("a list of at most %d extents", kMaxRank));
  }
  return list.get<Shape>();
}

std::optional<StoredDtype> ZarrDtype(const nlohmann::json& value) {
  const std::string text = TextOf(value);
  const absl::StatusOr<Dtype> dtype = ParseNumpyDescr(text, std::nullopt);
  if (!dtype.ok()) return std::nullopt;
  return StoredDtype{*dtype, text.starts_with('>')};
}

absl::StatusOr<Element> ZarrFill(const nlohmann::json& value, StoredDtype dtype) {
  Element fill{};
  if (value.is_null()) return fill;
  const bool is_complex = KindOf(dtype.dtype) == Kind::kComplex;
  const int64_t width = ItemSize(dtype.dtype) / (is_complex ? 2 : 1);
  const Dtype part_dtype = is_complex ? *NumpyDtype(Kind::kFloat, width) : dtype.dtype;
  const bool is_pair = is_complex && value.is_array() && value.size() == 2;
  for (int i = 0; i < (is_pair ? 2 : 1); ++i) {
    const std::optional<ops::Scalar> scalar = FillScalar(is_pair ? value[i] : value, part_dtype);
    absl::StatusOr<Element> part = scalar ? ToElement(*scalar, part_dtype) : absl::UnknownError("");
    if (!part.ok()) {
      return MalformedZarr("fill_value", absl::StrFormat("a value of %s", DtypeName(dtype.dtype)));
    }
    if (dtype.big_endian) std::reverse(part->begin(), part->begin() + width);
    std::copy_n(part->begin(), width, fill.begin() + (i * width));
  }
  return fill;
}

std::optional<Attribute> FillAsAttribute(const nlohmann::json& value) {
  Attribute fill{.values = {}, .is_list = value.is_array() && value.size() == 2};
  for (int i = 0; i < (fill.is_list ? 2 : 1); ++i) {
    std::optional<Attribute::Value> number = FillNumber(fill.is_list ? value[i] : value);
    if (!number) return std::nullopt;
    fill.values.push_back(*std::move(number));
  }
  return fill;
}

std::optional<ChunkCodec> ZarrCodec(std::string_view name, const nlohmann::json& settings,
                                    Dtype dtype) {
  if (name == "blosc") return DecodeBlosc;
  if (name == "zstd") return DecodeZstd;
  if (name == "gzip") return DecodeGzip;
  if (name == "zlib") return DecodeZlib;
  if (name == "lz4") return DecodeSizedLz4;
  if (name == "crc32c" && MemberOf(settings, "location") != "start") return DecodeCrc32c;
  if (name == "shuffle") {
    const nlohmann::json& given = MemberOf(settings, "elementsize");
    // netCDF-C writes 0 for the size of an item, and some of its versions put that in quotes.
    int64_t width = given.is_null() ? 0 : CountOf(given).value_or(-1);
    if (given.is_string() && !absl::SimpleAtoi(TextOf(given), &width)) return std::nullopt;
    if (width >= 0) return ShuffleCodec(width > 0 ? width : ItemSize(dtype));
  }
  return std::nullopt;
}

}  // namespace restride::internal
