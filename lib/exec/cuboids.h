// The two ways to name part of a tensor: by runs of its flat index, and by positions on its axes.
#ifndef RESTRIDE_EXEC_CUBOIDS_H_
#define RESTRIDE_EXEC_CUBOIDS_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/byte_range.h"
#include "plan/piece.h"
#include "restride/shape.h"

namespace restride::internal {

// Runs of a node's elements, and where they go: one for each iteration of the loops, from each
// start. Without loops they may be in bytes, whatever the elements are.
struct Runs {
  struct Start {
    int64_t src;
    int64_t dst;
  };

  int64_t width;   // of an element
  int64_t length;  // of a run
  absl::Span<const Loop> loops;
  absl::Span<const Start> starts;
};

// Evenly spaced positions on one axis of a tensor, and how far apart they go in a destination.
struct Side {
  int64_t first = 0;
  int64_t count = 1;
  int64_t step = 1;  // positive
  int64_t dst_step = 0;

  int64_t last() const { return first + ((count - 1) * step); }
};

// Elements of a tensor: a side for each axis, and where the first element goes.
struct Cuboid {
  absl::InlinedVector<Side, kInlineLoops> sides;
  int64_t dst = 0;

  int64_t count() const;
  // The same elements, going to 0 and on in C order.
  Cuboid Packed() const;
  // Keeps the first `count` positions of an axis, and returns the rest, of which there are some.
  Cuboid SplitOff(size_t axis, int64_t count);
  // The same for half of the outermost axis that has several positions.
  Cuboid SplitInHalf();
};

using RunsVisitor = absl::FunctionRef<absl::Status(const Runs&)>;
using CuboidVisitor = absl::FunctionRef<absl::Status(const Cuboid&)>;

// All of these stop at the first error.

// Shows each run by itself, in bytes.
absl::Status ForEachRun(const Runs& runs,
                        absl::FunctionRef<absl::Status(ByteRange src, int64_t dst)> visit);

// Cuts runs of a tensor into cuboids.
absl::Status ForEachCuboid(const TensorSpec& spec, const Runs& runs, CuboidVisitor visit);

// The same, but runs that are close together and would make many cuboids are shown with their gaps.
// Destinations mean nothing.
absl::Status CoverWithCuboids(const TensorSpec& spec, const Runs& runs, CuboidVisitor visit);

// Shows a cuboid of a tensor as runs, which are as long as can be.
absl::Status AsRuns(const TensorSpec& spec, const Cuboid& cuboid, RunsVisitor visit);

// The most that ReadPacked holds.
inline constexpr int64_t kPackingBytes = 128 << 10;

// Reads runs of a tensor by way of `read`, which is given only packed cuboids.
absl::Status ReadPacked(const TensorSpec& spec, const Runs& runs, std::byte* out,
                        absl::FunctionRef<absl::Status(const Cuboid&, std::byte* to)> read);

// Copies the elements of a cuboid to their destinations in `out`. The first is at `from`, and
// neighbours on each axis are `strides` elements apart there.
void CopyCuboid(const Cuboid& cuboid, int64_t width, const std::byte* from,
                absl::Span<const int64_t> strides, std::byte* out);

using Strides = absl::InlinedVector<int64_t, kInlineLoops>;

Strides DestinationSteps(const Cuboid& cuboid);

// Of a tensor in C order, in elements.
Strides StridesOf(const Shape& shape);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_CUBOIDS_H_
