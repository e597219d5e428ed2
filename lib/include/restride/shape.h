// Shapes and axes. Every function here is thread-safe, and reports a bad argument as
// INVALID_ARGUMENT.
#ifndef RESTRIDE_SHAPE_H_
#define RESTRIDE_SHAPE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "restride/dtype.h"

namespace restride {

inline constexpr int kMaxRank = 32;

// Extents, outermost first.
using Shape = std::vector<int64_t>;

// What a dense, row-major, little-endian tensor is, apart from its bytes.
struct TensorSpec {
  Dtype dtype{};  // required
  Shape shape;

  bool operator==(const TensorSpec&) const = default;
};

// The size of the tensor's data. Fails for a negative extent, for non-zero extents that multiply
// to more than 2^60 bytes, and (as RESOURCE_EXHAUSTED) for a rank above kMaxRank.
absl::StatusOr<int64_t> ByteCount(const TensorSpec& spec);

// "[2, 3]" and "float32[2, 3]".
std::string ToString(absl::Span<const int64_t> shape);
std::string ToString(const TensorSpec& spec);

// Maps an axis in [-rank, rank) to [0, rank).
absl::StatusOr<int> CanonicalAxis(int64_t axis, int rank);

// The same for each axis, in order. Naming an axis twice is an error.
absl::StatusOr<std::vector<int>> CanonicalAxes(absl::Span<const int64_t> axes, int rank);

// Maps a place to insert an axis, in [-rank - 1, rank], to [0, rank].
absl::StatusOr<int> CanonicalPosition(int64_t position, int rank);

// `shape` without the named axes.
absl::StatusOr<Shape> DropAxes(absl::Span<const int64_t> shape, absl::Span<const int64_t> axes);

// The permutation that exchanges two axes, which may be the same one.
absl::StatusOr<std::vector<int>> SwapAxesPermutation(int64_t first, int64_t second, int rank);

// The shape that all of `shapes` broadcast to, by NumPy's rule. No shapes give a scalar.
absl::StatusOr<Shape> BroadcastShapes(absl::Span<const Shape> shapes);

}  // namespace restride

#endif  // RESTRIDE_SHAPE_H_
