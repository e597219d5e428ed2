// The order in which values are added up, which only the shape and the axes decide.
//
// Axes are reduced one at a time, each from its first position to its last, and the last axis
// first. Any walk can keep to that, whatever its windows: it needs a cell for each line that it has
// begun and not ended, and so hardly more cells than a window has lines. With these refinements:
//
// - A long axis is cut into segments, whose sums are summed in turn. So errors grow slowly, and
//   threads can share one line.
// - Vectors need neighbouring cells. So the last axes wait until the end if they are very short, as
//   the channels of a picture are, and rows are added to each other before each is summed.
// - If the first axis to be reduced still has few elements after it, its positions are dealt out to
//   lanes, whose sums are summed in turn.
//
// Each of those sums is a level. Changing any of this changes the last bits of results.
#include "exec/statistic_pass.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "exec/reduction_pass.h"

namespace restride::internal {
namespace {

constexpr int64_t kRowsOfSegment = 256;
// With more elements after an axis, threads share those, and segments would only add to the state.
constexpr int64_t kMostElementsAfterSegments = 16 << 10;
constexpr int64_t kMostElementsOfRow = 4096;
constexpr int64_t kLeastExtentForLanes = 64;

// Position i of the axis goes into cell (i / segment) * lanes + i % lanes.
struct Level {
  int64_t segment_count() const { return CeilDiv(extent, segment); }

  int axis;
  int64_t extent;
  int64_t segment;  // a multiple of the lanes
  int64_t lanes;
};

// From the one that is reduced first.
std::vector<int> AxesInTurn(const Shape& shape, const std::vector<bool>& reduced) {
  const auto elements_from = [&](int axis) {
    return ElementCount(absl::MakeConstSpan(shape).subspan(axis));
  };
  std::vector<int> axes;
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    if (reduced[axis]) axes.push_back(axis);
  }
  const auto short_ones = std::ranges::stable_partition(
      axes, [&](int axis) { return elements_from(axis) >= kFewColumns; });
  if (axes.size() - short_ones.size() >= 2 && axes[1] == axes[0] - 1 &&
      elements_from(axes[0] + 1) < kFewColumns && elements_from(axes[0]) <= kMostElementsOfRow &&
      shape[axes[1]] >= kFewColumns) {
    std::swap(axes[0], axes[1]);
  }
  return axes;
}

std::vector<Level> LevelsOf(Shape shape, const std::vector<bool>& reduced, int64_t cell_bytes) {
  std::vector<Level> levels;
  for (const int axis : AxesInTurn(shape, reduced)) {
    const int64_t after = ElementCount(absl::MakeConstSpan(shape).subspan(axis + 1));
    int64_t& extent = shape[axis];
    do {
      int64_t lanes = 1;
      if (levels.empty() && after < kFewColumns && extent >= kLeastExtentForLanes) {
        // Only a minimum or a maximum has narrow cells, and their order does not matter.
        const int64_t many = kStripBytes / cell_bytes;
        lanes = extent >= many * many ? many : kFewColumns;
      }
      const bool in_segments =
          after <= kMostElementsAfterSegments && extent > 2 * kRowsOfSegment * lanes;
      levels.push_back(
          {axis, extent, in_segments ? kRowsOfSegment * lanes : RoundUp(extent, lanes), lanes});
      extent = levels.back().segment_count();
      if (lanes > 1) levels.push_back({axis, extent * lanes, lanes, 1});
    } while (extent > 1);
  }
  return levels;
}

// The cells that a level holds during a walk, as a tensor.
struct LevelLayout {
  // The level has all it needs once the walk is through the axes after this place in its order. On
  // those it has cells for all positions, and on the others for a window's.
  size_t last_outer_place;
  Strides extents;
};

std::vector<LevelLayout> LayoutsOf(const std::vector<Level>& levels, const Walk& walk) {
  std::vector<LevelLayout> layouts;
  LevelLayout layout{walk.order.size() - 1, {}};
  for (const Walk::Axis& axis : walk.axes) layout.extents.push_back(axis.longest_window());
  for (const Level& level : levels) {
    const size_t place = std::ranges::find(walk.order, level.axis) - walk.order.begin();
    for (; layout.last_outer_place > place; --layout.last_outer_place) {
      const int axis = walk.order[layout.last_outer_place];
      // One that has been reduced lay further out, or is this level's.
      const bool gone = std::any_of(levels.data(), &level,
                                    [&](const Level& earlier) { return earlier.axis == axis; });
      if (!gone) layout.extents[axis] = walk.axes[axis].extent;
    }
    int64_t& extent = layout.extents[level.axis];
    extent = std::min(CeilDiv(extent - 1, level.segment) + 1, level.segment_count()) * level.lanes;
    layouts.push_back(layout);
  }
  return layouts;
}

// Loops over neighbours in two places at once, the outermost first, with steps in bytes.
class LoopPair {
 public:
  struct Loop {
    int64_t count = 1;
    int64_t from = 0;
    int64_t to = 0;
  };

  void Add(Loop loop) {
    if (loop.count == 1) return;
    if (!loops_.empty() && loops_.back().from == loop.count * loop.from &&
        loops_.back().to == loop.count * loop.to) {
      loop.count *= Pop().count;
    }
    loops_.push_back(loop);
  }

  // Takes away the innermost loop, or gives one of a single turn.
  Loop Pop() {
    if (loops_.empty()) return {};
    const Loop loop = loops_.back();
    loops_.pop_back();
    return loop;
  }

  // The same, if it has these steps. Returns its count.
  int64_t PopDense(int64_t from, int64_t to) {
    return !loops_.empty() && loops_.back().from == from && loops_.back().to == to ? Pop().count
                                                                                   : 1;
  }

  void Run(const std::byte* from, std::byte* to,
           absl::FunctionRef<void(const std::byte*, std::byte*)> visit, size_t depth = 0) const {
    if (depth == loops_.size()) return visit(from, to);
    const Loop& loop = loops_[depth];
    for (int64_t i = 0; i < loop.count; ++i) {
      Run(from + (i * loop.from), to + (i * loop.to), visit, depth + 1);
    }
  }

 private:
  absl::InlinedVector<Loop, kInlineLoops> loops_;
};

// One level during a walk.
class LevelCells {
 public:
  LevelCells(const StatisticKernel& kernel, const Level& level, LevelLayout layout, Buffer buffer)
      : kernel_(kernel),
        level_(level),
        layout_(std::move(layout)),
        buffer_(std::move(buffer)),
        plane_bytes_(buffer_.size() / kernel.planes()),
        cells_{buffer_.data(), Strides(layout_.extents.size()), Strides(layout_.extents.size())} {
    std::memset(buffer_.data(), 0, buffer_.size());
    int64_t step = kernel.cell_bytes();
    for (size_t axis = cells_.steps.size(); axis-- > 0; step *= layout_.extents[axis]) {
      cells_.steps[axis] = step;
    }
  }

  Sequence sequence() const { return {level_.axis, level_.segment, level_.lanes}; }
  int64_t plane_bytes() const { return plane_bytes_; }
  BoxView<const std::byte> cells() const { return {cells_.data, cells_.first, cells_.steps}; }

  // Comes before the pieces of a box are added.
  void Expect(const Cuboid& box) {
    if (held_.sides.empty()) held_ = box;
    for (size_t axis = 0; axis < box.sides.size(); ++axis) {
      Side& side = held_.sides[axis];
      side.count = std::max(side.last(), box.sides[axis].last()) + 1 - side.first;
      cells_.first[axis] = side.first;
    }
    cells_.first[level_.axis] = CellOf(held_.sides[level_.axis].first / level_.segment);
  }

  // Adds values, or the cells of the level before if they have a `plane_bytes`. Thread-safe for
  // pieces that share no cell.
  void Add(const Cuboid& piece, const BoxView<const std::byte>& from, int64_t plane_bytes) const {
    const auto [axis, extent, segment, lanes] = level_;
    const int64_t end = piece.sides[axis].last() + 1;
    const int64_t width = plane_bytes > 0 ? kernel_.cell_bytes() : ItemSize(kernel_.values());
    // As whole segments, whole rows, or part of one.
    for (Cuboid part = piece; part.sides[axis].first < end;) {
      const int64_t at = part.sides[axis].first;
      const int64_t columns = std::min(lanes - (at % lanes), end - at);
      const int64_t rows =
          columns < lanes ? 1 : std::min(segment - (at % segment), end - at) / lanes;
      const int64_t segments = rows * columns < segment ? 1 : (end - at) / segment;
      LoopPair loops;
      for (int i = 0; i < std::ssize(part.sides); ++i) {
        if (i == axis) loops.Add({segments, segment * from.steps[i], lanes * cells_.steps[i]});
        loops.Add({i == axis ? columns : part.sides[i].count, from.steps[i], cells_.steps[i]});
      }
      const int64_t dense = loops.PopDense(width, kernel_.cell_bytes());
      const LoopPair::Loop sheets = loops.Pop();
      const std::byte* const first = from.At(part);
      part.sides[axis].first = CellOf(at / segment) + (at % lanes);
      loops.Run(first, cells_.At(part),
                [&, step = lanes * from.steps[axis]](const std::byte* source, std::byte* target) {
                  const Sheets work{sheets.count, rows,         dense,       source,
                                    sheets.from,  step,         plane_bytes, target,
                                    sheets.to,    plane_bytes_, {}};
                  plane_bytes > 0 ? kernel_.AddCells(work) : kernel_.AddValues(work);
                });
      part.sides[axis].first = at + (segments * rows * columns);
    }
  }

  // The cells that have all their values once a window has been added. There may be none.
  Cuboid Complete(const WalkWindow& window) const {
    Cuboid complete = held_;
    Side& side = complete.sides[level_.axis];
    const int64_t end = side.last() + 1;
    side.first = cells_.first[level_.axis];
    side.count =
        CellOf(end == level_.extent ? level_.segment_count() : end / level_.segment) - side.first;
    for (size_t place = layout_.last_outer_place + 1; place < complete.sides.size(); ++place) {
      const int axis = window.walk.order[place];
      if (window.box.sides[axis].last() + 1 < window.walk.axes[axis].extent) side.count = 0;
    }
    return complete;
  }

  // Clears those, and moves a segment that has only begun to the front.
  void Drop(const Cuboid& complete) {
    const int axis = level_.axis;
    Side& side = held_.sides[axis];
    const int64_t end = side.last() + 1;
    if (end == level_.extent || end % level_.segment == 0) {
      held_.sides.clear();
      std::memset(buffer_.data(), 0, buffer_.size());
      return;
    }
    side = {end / level_.segment * level_.segment, end % level_.segment};
    const int64_t dropped = complete.sides[axis].count * cells_.steps[axis];
    const int64_t kept = level_.lanes * cells_.steps[axis];
    const int64_t line = layout_.extents[axis] * cells_.steps[axis];
    for (std::byte* at = buffer_.data(); at < buffer_.data() + buffer_.size(); at += line) {
      std::memcpy(at, at + dropped, kept);
      std::memset(at + kept, 0, dropped);
    }
  }

 private:
  int64_t CellOf(int64_t segment) const { return segment * level_.lanes; }

  const StatisticKernel& kernel_;
  const Level& level_;
  const LevelLayout layout_;
  Buffer buffer_;
  const int64_t plane_bytes_;
  BoxView<std::byte> cells_;
  Cuboid
      held_;  // around the positions whose values the cells have; without sides if there are none
};

class StatisticAccumulator final : public ReductionPass::Accumulator {
 public:
  StatisticAccumulator(const StatisticKernel& kernel, std::vector<LevelCells> levels)
      : kernel_(kernel), levels_(std::move(levels)) {}

  absl::Status Take(const WalkWindow& window, const BoxView<std::byte>& results,
                    const Run& run) override {
    LevelCells* level = levels_.data();
    level->Expect(window.box);
    RETURN_IF_ERROR(window.Read(level->sequence(), run, [&](const auto& piece, const auto& values) {
      level->Add(piece, values, 0);
    }));
    AxisOrder order(window.box.sides.size());
    std::iota(order.begin(), order.end(), 0);
    for (; level != levels_.data() + levels_.size(); ++level) {
      const Cuboid complete = level->Complete(window);
      if (complete.count() == 0) break;
      LevelCells* const next = level != &levels_.back() ? level + 1 : nullptr;
      if (next != nullptr) next->Expect(complete);
      const BoxView<const std::byte> cells = level->cells();
      RETURN_IF_ERROR(ForEachPiece(complete, kernel_.cell_bytes() * kernel_.planes(), order,
                                   next != nullptr ? next->sequence() : Sequence(), run,
                                   [&](const Cuboid& piece) {
                                     next != nullptr ? next->Add(piece, cells, level->plane_bytes())
                                                     : Finish(piece, *level, results);
                                     return absl::OkStatus();
                                   }));
      level->Drop(complete);
    }
    return absl::OkStatus();
  }

 private:
  void Finish(const Cuboid& piece, const LevelCells& level,
              const BoxView<std::byte>& results) const {
    const BoxView<const std::byte> cells = level.cells();
    LoopPair loops;
    for (size_t axis = 0; axis < piece.sides.size(); ++axis) {
      loops.Add({piece.sides[axis].count, cells.steps[axis], results.steps[axis]});
    }
    const int64_t dense = loops.PopDense(kernel_.cell_bytes(), ItemSize(kernel_.result()));
    loops.Run(cells.At(piece), results.At(piece), [&](const std::byte* from, std::byte* to) {
      kernel_.Finish(from, level.plane_bytes(), dense, to);
    });
  }

  const StatisticKernel& kernel_;
  std::vector<LevelCells> levels_;
};

class StatisticPass final : public ReductionPass {
 public:
  StatisticPass(Terms given, StatisticKernel kernel)
      : ReductionPass(std::move(given)),
        kernel_(std::move(kernel)),
        levels_(LevelsOf(terms().input.shape, terms().reduced, kernel_.cell_bytes())) {}

  absl::StatusOr<std::unique_ptr<Accumulator>> Begin(const Walk& walk,
                                                     const Run& run) const override {
    std::vector<LevelCells> cells;
    cells.reserve(levels_.size());
    for (LevelLayout& layout : LayoutsOf(levels_, walk)) {
      ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(BytesOf(layout), run.buffers));
      cells.emplace_back(kernel_, levels_[cells.size()], std::move(layout), std::move(buffer));
    }
    return std::make_unique<StatisticAccumulator>(kernel_, std::move(cells));
  }

  AxisOrder ThriftiestOrder() const override {
    AxisOrder order = ReductionPass::ThriftiestOrder();
    std::ranges::copy(AxesInTurn(terms().input.shape, terms().reduced), order.rbegin());
    return order;
  }

  int64_t StateBytes(const Walk& walk) const override {
    int64_t bytes = 0;
    for (const LevelLayout& layout : LayoutsOf(levels_, walk)) {
      bytes = std::min(bytes + Buffer::Footprint(BytesOf(layout)), kMaxTensorBytes);
    }
    return bytes;
  }

 private:
  int64_t BytesOf(const LevelLayout& layout) const {
    auto bytes = static_cast<double>(kernel_.cell_bytes() * kernel_.planes());
    for (const int64_t extent : layout.extents) bytes *= static_cast<double>(extent);
    return static_cast<int64_t>(std::min<double>(bytes, kMaxTensorBytes));
  }

  const StatisticKernel kernel_;
  const std::vector<Level> levels_;
};

}  // namespace

std::shared_ptr<const Pass> MakeStatisticPass(const StatisticKernel& kernel, const Shape& shape,
                                              const std::vector<bool>& reduced, Shape output_shape,
                                              std::string description) {
  return std::make_shared<StatisticPass>(
      ReductionPass::Terms{{kernel.values(), shape},
                           reduced,
                           {kernel.result(), std::move(output_shape)},
                           std::move(description)},
      kernel);
}

}  // namespace restride::internal
