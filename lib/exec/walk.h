// Going through a tensor once, in windows that follow the way it is stored.
#ifndef RESTRIDE_EXEC_WALK_H_
#define RESTRIDE_EXEC_WALK_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "exec/cuboids.h"

namespace restride::internal {

using AxisOrder = absl::InlinedVector<int, kInlineLoops>;  // the slowest first

// A grid of windows over a region of a tensor, and the order in which they are visited. Windows and
// other boxes of a walk count their positions within the region.
struct Walk {
  // An axis is cut into cells, which are chunks if it has any, and a window takes some of those.
  struct Axis {
    int64_t extent;
    bool reduced;
    std::vector<int64_t> cuts = {0};  // where the first cells begin
    int64_t period = 1;               // of those that follow
    int64_t longest_cell = 1;
    int64_t cells = 1;  // in a window

    int64_t window_count() const;
    int64_t longest_window() const;
    // Where a window begins, or the extent for one past the last.
    int64_t StartOf(int64_t window) const;
  };

  // Windows that follow each other, and whose results are all there is of some range.
  struct Band {
    int64_t first_window;
    int64_t end_window;
    Cuboid box;
  };

  int64_t window_count() const;
  Cuboid WindowAt(int64_t index) const;
  Cuboid All() const;

  // Shows windows [begin, end) as a few boxes.
  absl::Status Cover(int64_t begin, int64_t end, CuboidVisitor visit) const;

  // The band that has a result, which is given by its place among those of the region.
  Band BandOf(int64_t result) const;
  int64_t most_results_of_band() const;

  // The same elements, by their positions in the tensor, and going to 0 and on in C order.
  Cuboid InTensor(const Cuboid& box) const;

  Cuboid region;
  std::vector<Axis> axes;
  AxisOrder order;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_WALK_H_
