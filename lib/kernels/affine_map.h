#ifndef RESTRIDE_KERNELS_AFFINE_MAP_H_
#define RESTRIDE_KERNELS_AFFINE_MAP_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "absl/numeric/int128.h"

namespace restride::internal {

// Where the elements of a warp's output lie in its input. A position is the exact sum of one term
// for each axis of the output, in fixed point. So it is the same by whatever steps it is reached,
// and it never turns back along an axis, which makes the corners of a box its extremes.
struct AffineMap {
  static constexpr int kAxes = 2;
  static constexpr int kFractionBits = 24;
  static constexpr int32_t kOne = 1 << kFractionBits;

  using Position = absl::int128;

  static Position PositionOf(int64_t index) { return Position(index) * kOne; }

  // What an index on an axis of the output adds to the position on an axis of the input.
  Position Term(int input_axis, int output_axis, int64_t index) const {
    const auto& row = matrix[input_axis];
    const double shift = output_axis == 0 ? row[kAxes] : 0;
    const double term =
        std::rint(((row[output_axis] * (static_cast<double>(index) + 0.5)) + shift) * kOne);
    if (std::abs(term) < 0x1p62) [[likely]] {
      return static_cast<int64_t>(term);
    }
    // Each axis has a limit of its own, so that two terms do not cancel by both reaching theirs.
    const double limit = 1e36 * (1 << output_axis);
    return Position(std::clamp(term, -limit, limit));
  }

  // Finite. A row for each axis of the input, with the shift last.
  std::array<std::array<double, kAxes + 1>, kAxes> matrix;
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_AFFINE_MAP_H_
