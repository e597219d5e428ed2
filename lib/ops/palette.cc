#include "ops/palette.h"

#include <algorithm>
#include <variant>

#include "base/errors.h"
#include "ops/compile.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

template <typename... Kinds>
bool IsAnyOf(const Operation& operation) {
  return (std::holds_alternative<Kinds>(operation) || ...);
}

// Null unless the operation has one.
ops::ResizeMethod* MethodOf(Operation& operation) {
  if (auto* const resize = std::get_if<ops::Resize>(&operation)) return &resize->method;
  if (auto* const warp = std::get_if<ops::Warp>(&operation)) return &warp->method;
  return nullptr;
}

bool BringsIndices(const Operation& operation, absl::Span<const Operand> operands) {
  const auto* const binary = std::get_if<ops::Binary>(&operation);
  const auto* const part =
      binary != nullptr ? std::get_if<ops::PartOperand>(&binary->operand) : nullptr;
  return part != nullptr && std::ranges::any_of(operands, [part](const Operand& operand) {
           return operand.part == part->index && operand.palette_indices;
         });
}

// Whether the result is plainly meant as other numbers. A table or `x - 1` only renames the
// classes.
bool EndsIndices(const Operation& operation) {
  const auto* const cast = std::get_if<ops::Cast>(&operation);
  const auto* const erase = std::get_if<ops::Erase>(&operation);
  const auto* const reduce = std::get_if<ops::Reduce>(&operation);
  const auto* const unary = std::get_if<ops::Unary>(&operation);
  const auto* const binary = std::get_if<ops::Binary>(&operation);
  return (cast != nullptr && cast->dtype == Dtype::kBool) ||
         (reduce != nullptr && reduce->statistic < ops::Statistic::kMin) ||
         (unary != nullptr && unary->function >= ops::UnaryFunction::kSqrt) ||
         (binary != nullptr && binary->function == ops::BinaryFunction::kDivide) ||
         IsAnyOf<ops::Normalize, ops::Rescale, ops::Histogram, ops::AddNoise, ops::Unpack>(
             operation) ||
         (erase != nullptr && erase->noise_seed.has_value());
}

absl::Status WouldMakeUpIndices(const ops::ResizeMethod* method) {
  constexpr std::string_view kForColours = "decode the picture in mode RGB for its colours";
  if (method == nullptr) {
    return Invalid("the input holds a palette's indices, which are no levels of light; %s",
                   kForColours);
  }
  using enum ops::ResizeMethod;
  return Invalid(
      "the input holds a palette's indices, between which method %s would make up others; use "
      "nearest, or %s",
      *method == kLanczos ? "lanczos" : (*method == kCubic ? "cubic" : "linear"), kForColours);
}

}  // namespace

absl::StatusOr<bool> ProtectPaletteIndices(const StoredTensor& input,
                                           absl::Span<Operation> operations,
                                           absl::Span<const Operand> operands, Meter meter) {
  bool are_indices = input.palette_indices;
  for (size_t i = 0; i < operations.size(); ++i) {
    are_indices =
        (are_indices || BringsIndices(operations[i], operands)) && !EndsIndices(operations[i]);
    if (!are_indices) continue;
    ops::ResizeMethod* const method = MethodOf(operations[i]);
    if (method != nullptr) {
      if (*method == ops::ResizeMethod::kDefault) *method = ops::ResizeMethod::kNearest;
      if (*method == ops::ResizeMethod::kNearest) continue;
    } else if (!IsAnyOf<ops::Blur, ops::Autocontrast, ops::Equalize, ops::Grey, ops::Blend,
                        ops::ShiftHue>(operations[i])) {
      continue;
    }
    ASSIGN_OR_RETURN(const Program before, Compile(input, operations.first(i), meter, operands));
    if (KindOf(before.output.dtype) != Kind::kFloat)
      return AboutOperation(WouldMakeUpIndices(method), operations, i);
    are_indices = false;
  }
  return are_indices;
}

}  // namespace restride::internal
