#include "formats/packing.h"

#include <cmath>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/errors.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

// Empty if there is no such attribute.
absl::Span<const Attribute::Value> ValuesIn(const Attributes& attributes, const std::string& name) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return {};
  return found->second.values;
}

// Text equals no element, so it is left out.
std::vector<double> NumbersAmong(absl::Span<const Attribute::Value> values) {
  std::vector<double> numbers;
  for (const Attribute::Value& value : values) {
    std::visit(
        [&]<typename Number>(const Number& number) {
          if constexpr (std::is_arithmetic_v<Number>)
            numbers.push_back(static_cast<double>(number));
        },
        value);
  }
  return numbers;
}

absl::StatusOr<std::optional<double>> OneNumberIn(const Attributes& attributes,
                                                  const std::string& name) {
  const absl::Span<const Attribute::Value> values = ValuesIn(attributes, name);
  if (values.empty()) return std::nullopt;
  if (values.size() > 1)
    return Invalid("the attribute %s has %d values, and not one", name, values.size());
  if (const auto* text = std::get_if<std::string>(values.data())) {
    return Invalid("the attribute %s is the text %s, and not a number", name, Quoted(*text));
  }
  return NumbersAmong(values)[0];
}

Dtype WithSignOf(const Attributes& attributes, Dtype dtype) {
  const Kind kind = KindOf(dtype);
  if (kind != Kind::kSigned && kind != Kind::kUnsigned) return dtype;
  const Attribute::Value other = std::string(kind == Kind::kSigned ? "true" : "false");
  if (ValuesIn(attributes, "_Unsigned") != absl::MakeConstSpan(&other, 1)) return dtype;
  return NumpyDtype(kind == Kind::kSigned ? Kind::kUnsigned : Kind::kSigned, ItemSize(dtype))
      .value_or(dtype);
}

// What an element that holds the fill value reads as.
double FillAsStored(double fill, Dtype written, Dtype stored) {
  if (written == Dtype::kFloat32) return static_cast<float>(fill);
  if (written == stored) return fill;
  const double span = std::ldexp(1, 8 * static_cast<int>(ItemSize(stored)));
  if (KindOf(stored) == Kind::kUnsigned) return fill < 0 ? fill + span : fill;
  return fill >= span / 2 ? fill - span : fill;
}

absl::Status ReadPacking(const Attributes& attributes, Dtype dtype, Packing& packing) {
  ASSIGN_OR_RETURN(packing.scale, OneNumberIn(attributes, "scale_factor"));
  ASSIGN_OR_RETURN(packing.offset, OneNumberIn(attributes, "add_offset"));
  packing.missing = NumbersAmong(ValuesIn(attributes, "missing_value"));
  for (const double fill : NumbersAmong(ValuesIn(attributes, "_FillValue"))) {
    packing.missing.push_back(FillAsStored(fill, dtype, packing.stored));
  }
  std::erase_if(packing.missing, [](double value) { return std::isnan(value); });
  return absl::OkStatus();
}

}  // namespace

std::shared_ptr<const Packing> PackingOf(const Attributes* attributes, Dtype dtype,
                                         bool has_single_attributes) {
  if (attributes == nullptr) return nullptr;
  Packing packing{.stored = WithSignOf(*attributes, dtype)};
  packing.fault = std::string(ReadPacking(*attributes, dtype, packing).message());
  if (packing.stored == dtype && packing.missing.empty() && !packing.scale && !packing.offset &&
      packing.fault.empty())
    return nullptr;
  const auto is_single = [](double value) { return static_cast<float>(value) == value; };
  packing.is_single = has_single_attributes && is_single(packing.scale.value_or(1)) &&
                      is_single(packing.offset.value_or(0));
  return std::make_shared<const Packing>(std::move(packing));
}

}  // namespace restride::internal
