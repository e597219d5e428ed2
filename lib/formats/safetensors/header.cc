#include "formats/safetensors/header.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "nlohmann/json.hpp"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLengthBytes = 8;
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr size_t kMaxMetadataItems = 16384;

// In the order of Dtype.
constexpr std::array<std::string_view, 17> kDtypeNames = {
    "BOOL", "I8",   "I16", "I32", "I64", "U8", "U16",     "U32",    "U64",
    "F16",  "BF16", "F32", "F64", "C64", "",   "F8_E4M3", "F8_E5M2"};

std::optional<Dtype> FindDtype(std::string_view name) {
  const auto* const found = std::ranges::find(kDtypeNames, name);
  if (name.empty() || found == kDtypeNames.end()) return std::nullopt;
  return AllDtypes()[found - kDtypeNames.begin()];
}

// Builds the index as the text goes by. A tree of the whole header could take many times its size.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  explicit HeaderReader(Attributes* metadata) : metadata_(metadata) {}

  absl::StatusOr<SafetensorsIndex> Read(std::string_view text) && {
    if (Json::sax_parse(text, static_cast<json_sax*>(this))) return std::move(index_);
    return Error(Reason::kFileUnreadable, "the .safetensors header is malformed: %s", problem_);
  }

 private:
  // The depth at which each thing is found.
  static constexpr int kAmongTensors = 1;
  static constexpr int kAmongFields = 2;
  static constexpr int kInList = 3;

  bool InTensor() const { return depth_ >= kAmongTensors && name_ != kMetadataKey; }
  bool InList() const { return field_ == "shape" || field_ == "data_offsets"; }

  bool Fail(const std::string& problem) {
    problem_ = InTensor() ? absl::StrFormat("tensor %s %s", Quoted(name_), problem) : problem;
    return false;
  }

  // Any value is fine in the metadata and in fields that the format does not define.
  bool Other() {
    if (depth_ == 0) return Fail("it is not a JSON object");
    if (!InTensor()) return true;
    if (depth_ == kAmongTensors) return Fail("is not an object");
    return (field_ != "dtype" && !InList()) || Fail("has a bad value in " + field_);
  }

  bool Descend() {
    return ++depth_ <= kMaxSafetensorsNesting ||
           Fail(absl::StrFormat("nests deeper than the limit of %d", kMaxSafetensorsNesting));
  }

  bool FinishTensor() {
    if (!dtype_ || !shape_ || !offsets_) return Fail("lacks dtype, shape or data_offsets");
    if (offsets_->size() != 2 || offsets_->front() > offsets_->back()) {
      return Fail("needs a begin and an end in data_offsets, in that order");
    }
    SafetensorsEntry entry{*dtype_, FindDtype(*dtype_), *shape_, offsets_->front(),
                           offsets_->back() - offsets_->front()};
    dtype_.reset();
    shape_.reset();
    offsets_.reset();
    if (entry.dtype && ByteCount({*entry.dtype, entry.shape}).value_or(-1) != entry.bytes) {
      return Fail(absl::StrFormat("is %s, but has %d bytes", ToString({*entry.dtype, entry.shape}),
                                  entry.bytes));
    }
    return index_.emplace(name_, std::move(entry)).second || Fail("appears twice");
  }

  bool null() override { return Other(); }
  bool boolean(bool /*value*/) override { return Other(); }
  bool number_integer(int64_t /*value*/) override { return Other(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Other(); }
  bool binary(binary_t& /*value*/) override { return Other(); }

  bool number_unsigned(uint64_t value) override {
    if (!InTensor() || depth_ != kInList || !InList() || value > kMaxTensorBytes) return Other();
    std::optional<Shape>& list = field_ == "shape" ? shape_ : offsets_;
    if (!list || list->size() == kMaxRank) return Fail("has too many numbers in " + field_);
    list->push_back(static_cast<int64_t>(value));
    return true;
  }

  bool string(std::string& value) override {
    if (metadata_ != nullptr && depth_ == kAmongFields && in_metadata_ &&
        metadata_->size() < kMaxMetadataItems) {
      (*metadata_)[field_] = {{std::move(value)}};
      return true;
    }
    if (!InTensor() || depth_ != kAmongFields || field_ != "dtype") return Other();
    dtype_ = std::move(value);
    return true;
  }

  bool key(std::string& value) override {
    if (depth_ != kAmongTensors) {
      if (depth_ == kAmongFields) field_ = std::move(value);
      in_metadata_ = name_ == kMetadataKey;
      return true;
    }
    name_ = std::move(value);
    in_metadata_ = false;
    return name_.size() <= kMaxTensorNameBytes ||
           Fail(absl::StrFormat("has a name above the limit of %d bytes", kMaxTensorNameBytes));
  }

  bool start_object(size_t /*size*/) override {
    return (depth_ < kAmongFields || Other()) && Descend();
  }

  bool end_object() override { return --depth_ != kAmongTensors || !InTensor() || FinishTensor(); }

  bool start_array(size_t /*size*/) override {
    if (!InTensor() || depth_ != kAmongFields || !InList()) return Other() && Descend();
    (field_ == "shape" ? shape_ : offsets_).emplace();
    return Descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    problem_ = absl::StrFormat("it is not valid JSON at byte %d", position);
    return false;
  }

  Attributes* metadata_;
  bool in_metadata_ = false;  // and after a key of it
  SafetensorsIndex index_;
  std::string problem_;
  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::optional<std::string> dtype_;
  std::optional<Shape> shape_;
  std::optional<Shape> offsets_;
};

absl::Status CheckCoverage(const SafetensorsIndex& index, int64_t data_bytes) {
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (const auto& [name, entry] : index) spans.emplace_back(entry.offset, entry.bytes);
  std::ranges::sort(spans);
  int64_t end = 0;
  for (const auto& [offset, bytes] : spans) {
    if (offset != end) {
      return Error(Reason::kFileUnreadable, "the .safetensors header has %s at byte %d of the data",
                   offset < end ? "an overlap" : "a gap", std::min(offset, end));
    }
    end += bytes;
  }
  if (end == data_bytes) return absl::OkStatus();
  return Error(Reason::kFileUnreadable,
               "the .safetensors file is %s: its header describes %d bytes of data, and it has %d",
               end > data_bytes ? "truncated" : "too long", end, data_bytes);
}

}  // namespace

absl::StatusOr<int64_t> SafetensorsHeaderSize(std::string_view start) {
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > kMaxSafetensorsHeaderBytes) {
    return Error(Reason::kFileUnreadable, "the .safetensors header has %d bytes; the limit is %d",
                 length, kMaxSafetensorsHeaderBytes);
  }
  return kLengthBytes + static_cast<int64_t>(length);
}

absl::StatusOr<SafetensorsIndex> ParseSafetensorsHeader(std::string_view header, int64_t file_size,
                                                        Attributes* metadata) {
  ASSIGN_OR_RETURN(SafetensorsIndex index,
                   HeaderReader(metadata).Read(header.substr(kLengthBytes)));
  RETURN_IF_ERROR(CheckCoverage(index, file_size - std::ssize(header)));
  for (auto& [name, entry] : index) entry.offset += std::ssize(header);
  return index;
}

absl::StatusOr<std::string> MakeSafetensorsHeader(
    const std::vector<std::pair<std::string, TensorSpec>>& tensors, const Attributes& attributes) {
  Json header;
  for (const auto& [name, attribute] : attributes) {
    if (attribute.is_list || attribute.values.size() != 1) continue;
    if (const auto* text = std::get_if<std::string>(attribute.values.data())) {
      header[std::string(kMetadataKey)][name] = *text;
    }
  }
  int64_t offset = 0;
  for (const auto& [name, spec] : tensors) {
    const std::string_view dtype = kDtypeNames.at(static_cast<size_t>(spec.dtype) - 1);
    if (dtype.empty()) {
      return Invalid(".safetensors has no %s; write a .npy file", DtypeName(spec.dtype));
    }
    if (name == kMetadataKey || name.size() > kMaxTensorNameBytes) {
      return Invalid("%s cannot be the name of a tensor", Quoted(name));
    }
    ASSIGN_OR_RETURN(const int64_t bytes, ByteCount(spec));
    header[name] = {
        {"dtype", dtype}, {"shape", spec.shape}, {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  const int64_t length = RoundUp(std::ssize(text), 8);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
}

}  // namespace restride::internal
