#include "exec/walk.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace restride::internal {
namespace {

// The windows of a band agree on this many of the first axes of the order: those that the result
// begins with too, up to one on which a window has several positions.
size_t DepthOfBands(const Walk& walk) {
  size_t depth = 0;
  for (int axis = 0; axis < std::ssize(walk.axes); ++axis) {
    if (walk.axes[axis].reduced) continue;
    if (walk.order[depth] != axis) break;
    ++depth;
    if (walk.axes[axis].longest_window() > 1) break;
  }
  return depth;
}

Side SideOfWindows(const Walk::Axis& axis, int64_t first, int64_t count) {
  return {axis.StartOf(first), axis.StartOf(first + count) - axis.StartOf(first)};
}

}  // namespace

int64_t Walk::Axis::window_count() const {
  return CeilDiv(std::ssize(cuts) - 1 + CeilDiv(extent - cuts.back(), period), cells);
}

int64_t Walk::Axis::longest_window() const {
  return cells > extent / longest_cell ? extent : cells * longest_cell;
}

int64_t Walk::Axis::StartOf(int64_t window) const {
  const int64_t cell = window * cells;
  if (cell < std::ssize(cuts)) return cuts[cell];
  return std::min(cuts.back() + ((cell + 1 - std::ssize(cuts)) * period), extent);
}

int64_t Walk::window_count() const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.window_count();
  return count;
}

Cuboid Walk::WindowAt(int64_t index) const {
  Cuboid window;
  window.sides.resize(axes.size());
  for (size_t i = order.size(); i-- > 0;) {
    const Axis& axis = axes[order[i]];
    window.sides[order[i]] = SideOfWindows(axis, index % axis.window_count(), 1);
    index /= axis.window_count();
  }
  return window;
}

Cuboid Walk::All() const {
  Cuboid all;
  for (const Axis& axis : axes) all.sides.push_back({0, axis.extent});
  return all;
}

absl::Status Walk::Cover(int64_t begin, int64_t end, CuboidVisitor visit) const {
  TensorSpec grid{Dtype::kUint8, {}};
  for (const int axis : order) grid.shape.push_back(axes[axis].window_count());
  return ForEachCuboid(grid, {1, end - begin, {}, {{begin, 0}}}, [&](const Cuboid& windows) {
    Cuboid box = windows;
    for (size_t i = 0; i < order.size(); ++i) {
      box.sides[order[i]] =
          SideOfWindows(axes[order[i]], windows.sides[i].first, windows.sides[i].count);
    }
    return visit(box);
  });
}

Walk::Band Walk::BandOf(int64_t result) const {
  Band band{0, 0, All()};
  Strides position(axes.size());
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (axes[axis].reduced) continue;
    position[axis] = result % axes[axis].extent;
    result /= axes[axis].extent;
  }
  const size_t depth = DepthOfBands(*this);
  int64_t windows = window_count();
  for (size_t i = 0; i < depth; ++i) {
    const Axis& axis = axes[order[i]];
    int64_t low = 0;
    for (int64_t high = axis.window_count(); high - low > 1;) {
      const int64_t middle = low + ((high - low) / 2);
      (axis.StartOf(middle) <= position[order[i]] ? low : high) = middle;
    }
    band.box.sides[order[i]] = SideOfWindows(axis, low, 1);
    windows /= axis.window_count();
    band.first_window += low * windows;
  }
  band.end_window = band.first_window + windows;
  return band;
}

int64_t Walk::most_results_of_band() const {
  const size_t depth = DepthOfBands(*this);
  int64_t results = 1;
  for (size_t i = 0; i < order.size(); ++i) {
    const Axis& axis = axes[order[i]];
    if (!axis.reduced) results *= i < depth ? axis.longest_window() : axis.extent;
  }
  return results;
}

Cuboid Walk::InTensor(const Cuboid& box) const {
  Cuboid cuboid;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Side& of = region.sides[axis];
    cuboid.sides.push_back(
        {of.first + (box.sides[axis].first * of.step), box.sides[axis].count, of.step});
  }
  return cuboid.Packed();
}

}  // namespace restride::internal
