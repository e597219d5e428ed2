#include "ops/palette.h"

#include <variant>

#include "base/errors.h"
#include "ops/compile.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {

absl::StatusOr<bool> ProtectPaletteIndices(const StoredTensor& input,
                                           absl::Span<Operation> operations) {
  if (!input.palette_indices) return false;
  Dtype dtype = input.spec.dtype;
  for (size_t i = 0; i < operations.size(); ++i) {
    if (const auto* cast = std::get_if<ops::Cast>(&operations[i])) dtype = cast->dtype;
    if (dtype == Dtype::kBool || std::holds_alternative<ops::Normalize>(operations[i]) ||
        std::holds_alternative<ops::Rescale>(operations[i])) {
      return false;
    }
    auto* const resize = std::get_if<ops::Resize>(&operations[i]);
    if (resize == nullptr) continue;
    if (resize->method == ops::ResizeMethod::kDefault) resize->method = ops::ResizeMethod::kNearest;
    if (resize->method == ops::ResizeMethod::kNearest) continue;
    if (IsKnown(dtype) && KindOf(dtype) == Kind::kFloat) return false;
    return AboutOperation(
        Invalid("the input holds a palette's indices, between which method %s would make up "
                "others; use nearest, or decode the picture in mode RGB for its colours",
                resize->method == ops::ResizeMethod::kCubic ? "cubic" : "linear"),
        operations, i);
  }
  return true;
}

}  // namespace restride::internal
