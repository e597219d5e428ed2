#ifndef RESTRIDE_OPS_INDEX_EXPRESSION_H_
#define RESTRIDE_OPS_INDEX_EXPRESSION_H_

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "restride/ops.h"

namespace restride::internal {

inline constexpr size_t kMaxExpressionBytes = 8192;

struct NewAxis {};
struct Ellipsis {};
using IndexItem = std::variant<ops::AxisRange, int64_t, NewAxis, Ellipsis>;

// Parses what goes between NumPy's square brackets; the brackets themselves are optional.
// Integers beyond int64 saturate, which clamps them as Python would.
absl::StatusOr<std::vector<IndexItem>> ParseIndexExpression(std::string_view expression);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_INDEX_EXPRESSION_H_
