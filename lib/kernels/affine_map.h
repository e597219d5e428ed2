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
  // A map of two axes has nothing for the layers.
  enum Axis : uint8_t { kLayers, kRows, kColumns };
  static constexpr int kAxes = 3;
  static constexpr int kFractionBits = 24;
  static constexpr int32_t kOne = 1 << kFractionBits;
  static constexpr int kFineFractionBits = 44;  // for weights in float64

  using Position = absl::int128;

  Position PositionOf(int64_t index) const { return Position(index) * one(); }

  int64_t one() const { return int64_t{1} << fraction_bits; }

  // What an index on an axis of the output adds to the position on an axis of the input.
  Position Term(int input_axis, int output_axis, int64_t index) const {
    const auto& row = matrix[input_axis];
    const double shift = output_axis == kRows ? row[kAxes] : 0;
    const double term =
        std::rint(((row[output_axis] * (static_cast<double>(index) + 0.5)) + shift) *
                  static_cast<double>(one()));
    if (std::abs(term) < 0x1p62) [[likely]] {
      return static_cast<int64_t>(term);
    }
    // Each axis has a limit of its own, so that terms do not cancel by all reaching theirs.
    const double limit = 5e35 * (1 << output_axis);
    return Position(std::clamp(term, -limit, limit));
  }

  // Finite. A row for each axis of the input, with the shift last.
  std::array<std::array<double, kAxes + 1>, kAxes> matrix{};
  int fraction_bits = kFractionBits;
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_AFFINE_MAP_H_
