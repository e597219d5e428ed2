// Rewrites of a stage's pieces along one axis.
#ifndef RESTRIDE_PLAN_REMAP_H_
#define RESTRIDE_PLAN_REMAP_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "plan/piece.h"
#include "restride/shape.h"

namespace restride::internal {

// One axis of a non-empty tensor, as it appears in the flattened index.
struct FlatAxis {
  FlatAxis(const Shape& shape, int axis);

  int64_t outer_stride() const { return stride * extent; }
  int64_t IndexOf(int64_t dst) const { return dst % outer_stride() / stride; }

  int64_t stride;
  int64_t extent;
};

// Position dst_start + r * period + k of the new axis shows position src_start + k * step of the
// old one, for k below `count` and r below `repeats`.
struct Segment {
  int64_t dst_start = 0;
  int64_t src_start = 0;
  int64_t count = 0;
  int64_t step = 1;
  int64_t repeats = 1;
  int64_t period = 1;  // at least `count`, if there are repeats
};

// Both return false, and leave `pieces` unusable, if the result takes more than kMaxPieces.

// Afterwards each loop moves along this axis alone, or not along it at all.
[[nodiscard]] bool Isolate(std::vector<Piece>& pieces, const FlatAxis& axis);

// Replaces the axis by one of `new_extent`. Positions that no segment covers get no piece.
[[nodiscard]] bool Remap(std::vector<Piece>& pieces, const FlatAxis& axis, int64_t new_extent,
                         absl::Span<const Segment> segments);

}  // namespace restride::internal

#endif  // RESTRIDE_PLAN_REMAP_H_
