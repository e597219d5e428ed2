#include "formats/json_attributes.h"

#include <utility>

#include "nlohmann/json.hpp"

namespace restride::internal {
namespace {

std::optional<Attribute::Value> AttributeValue(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_string() && IsUtf8(value.get<std::string>())) return value.get<std::string>();
  return std::nullopt;
}

}  // namespace

std::shared_ptr<const Attributes> AttributesFromJson(const nlohmann::json& object) {
  if (!object.is_object() || object.empty()) return nullptr;
  auto attributes = std::make_shared<Attributes>();
  for (const auto& [name, value] : object.items()) {
    if (value.is_object() || value.is_null() || value.size() > Attribute::kMostValues) continue;
    Attribute attribute{.values = {}, .is_list = value.is_array()};
    // A single value is its own one item.
    for (const nlohmann::json& item : value) {
      if (auto plain = AttributeValue(item)) attribute.values.push_back(*std::move(plain));
    }
    if (attribute.values.size() == value.size() && IsUtf8(name)) {
      attributes->emplace(name, std::move(attribute));
    }
  }
  return attributes;
}

int64_t MemoryBytesOf(const Attributes& attributes) {
  constexpr size_t kNodeAndAllocatorBytes = 80;
  size_t bytes = 0;
  for (const auto& item : attributes) {
    bytes += sizeof item + kNodeAndAllocatorBytes + item.first.capacity() +
             (item.second.values.capacity() * sizeof(Attribute::Value));
    for (const Attribute::Value& value : item.second.values) {
      if (const auto* text = std::get_if<std::string>(&value)) bytes += text->capacity();
    }
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace restride::internal
