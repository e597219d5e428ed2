// Arithmetic on shapes.
#ifndef RESTRIDE_TENSOR_EXTENTS_H_
#define RESTRIDE_TENSOR_EXTENTS_H_

#include <cstdint>
#include <functional>
#include <numeric>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace restride::internal {

// Leaves room to add a few sizes and strides without overflow.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 60;

absl::Status CheckRank(size_t rank);

// Refuses a negative extent and a rank above kMaxRank.
absl::Status CheckExtents(absl::Span<const int64_t> shape);

// Refuses non-zero extents that multiply to more than kMaxTensorBytes.
absl::Status CheckSize(absl::Span<const int64_t> shape, int64_t item_size);

// For a shape that has passed CheckSize.
inline int64_t ElementCount(absl::Span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

// For a dividend that is not negative and a positive divisor. Cannot overflow.
constexpr int64_t CeilDiv(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) + (dividend % divisor != 0 ? 1 : 0);
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace restride::internal

#endif  // RESTRIDE_TENSOR_EXTENTS_H_
