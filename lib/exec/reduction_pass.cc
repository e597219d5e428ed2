#include "exec/reduction_pass.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "exec/reductions.h"

namespace restride::internal {
namespace {

// With fewer for each thread, the last to finish would keep the others waiting.
constexpr int64_t kTasksOfThread = 4;
// A piece keeps this many rows of its sequence, so that each visit to a cell adds several values.
constexpr int64_t kLeastRowsOfPiece = 8;

// Cuts boxes in two, across the slowest axis that it can.
class PieceCutter {
 public:
  PieceCutter(int64_t element_bytes, const AxisOrder& order, Sequence sequence)
      : element_bytes_(element_bytes), order_(order), sequence_(sequence) {}

  // Into about so many, which are independent of each other.
  void ListTasks(Cuboid box, int64_t count, std::vector<Cuboid>& tasks) const {
    if (count > 1 && !IsPiece(box)) {
      int64_t run_bytes = box.count() * element_bytes_;
      for (const int axis : order_) {
        const Side& side = box.sides[axis];
        const int64_t half = HalfOf(side, axis == sequence_.axis ? sequence_.segment : 1);
        if (half > 0 && run_bytes >= 2 * kMaxGapBytes) {
          Cuboid rest = box.SplitOff(axis, half);
          ListTasks(std::move(box), CeilDiv(count, 2), tasks);
          return ListTasks(std::move(rest), CeilDiv(count, 2), tasks);
        }
        run_bytes /= side.count;
      }
    }
    tasks.push_back(std::move(box));
  }

  absl::Status Cut(Cuboid box, const Run& run, CuboidVisitor visit) const {
    if (IsPiece(box)) {
      RETURN_IF_ERROR(run.CheckStop());
      return visit(box);
    }
    const int axis = *std::ranges::find_if(order_, [&](int i) {
      return box.sides[i].count > (i == sequence_.axis ? kLeastRowsOfPiece * sequence_.row : 1);
    });
    const Side& side = box.sides[axis];
    int64_t half = 0;
    if (axis == sequence_.axis) {
      for (const int64_t unit : {sequence_.segment, kLeastRowsOfPiece * sequence_.row}) {
        if (half == 0) half = HalfOf(side, unit);
      }
    } else {
      half = side.count / 2;
    }
    Cuboid rest = box.SplitOff(axis, half);
    RETURN_IF_ERROR(Cut(std::move(box), run, visit));
    return Cut(std::move(rest), run, visit);
  }

 private:
  bool IsPiece(const Cuboid& box) const { return box.count() <= kTaskBytes / element_bytes_; }

  // The positions before a multiple of `unit` that is near the middle. 0 if there is none.
  static int64_t HalfOf(const Side& side, int64_t unit) {
    int64_t cut = (side.first + (side.count / 2)) / unit * unit;
    if (cut <= side.first) cut += unit;
    return cut <= side.last() ? cut - side.first : 0;
  }

  const int64_t element_bytes_;
  const AxisOrder& order_;
  const Sequence sequence_;
};

// One is left if no other is reduced.
ReductionPass::Terms WithoutUnitAxes(ReductionPass::Terms terms) {
  const Shape shape = std::exchange(terms.input.shape, {});
  const std::vector<bool> reduced = std::exchange(terms.reduced, {});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    terms.input.shape.push_back(shape[axis]);
    terms.reduced.push_back(reduced[axis]);
  }
  if (std::ranges::count(terms.reduced, true) == 0) {
    terms.input.shape.push_back(1);
    terms.reduced.push_back(true);
  }
  return terms;
}

}  // namespace

absl::Status ForEachPiece(const Cuboid& box, int64_t element_bytes, const AxisOrder& order,
                          Sequence sequence, const Run& run, CuboidVisitor visit) {
  const PieceCutter cutter(element_bytes, order, sequence);
  if (run.thread_count() == 1) return cutter.Cut(box, run, visit);
  std::vector<Cuboid> tasks;
  cutter.ListTasks(box, kTasksOfThread * run.thread_count(), tasks);
  return run.ForEach(std::ssize(tasks),
                     [&](int64_t i) { return cutter.Cut(tasks[i], run, visit); });
}

absl::Status WalkWindow::Read(Sequence sequence, const Run& run, Visitor visit) const {
  const Node& node = *tensor.node;
  const int64_t width = ItemSize(tensor.spec.dtype);
  const Strides strides = StridesOf(tensor.spec.shape);
  Resident resident;
  if (node.traits().resident) {
    ASSIGN_OR_RETURN(resident, node.Pin(run));
  }
  Run of_piece = run;
  of_piece.by_boxes = true;
  return ForEachPiece(box, width, tensor.storage_order, sequence, run, [&](const Cuboid& piece) {
    const Cuboid wanted = walk.InTensor(piece);
    BoxView<const std::byte> values;
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      const Side& side = wanted.sides[axis];
      offset += side.first * strides[axis] * width;
      values.first.push_back(piece.sides[axis].first);
      values.steps.push_back(width *
                             (node.traits().resident ? side.step * strides[axis] : side.dst_step));
    }
    Buffer buffer;
    if (node.traits().resident) {
      values.data = resident.data + (offset - resident.offset);
    } else {
      // All of one size, so that the pool has one ready.
      ASSIGN_OR_RETURN(buffer, Buffer::Allocate(std::min(kTaskBytes, node.size()), run.buffers));
      RETURN_IF_ERROR(AsRuns(tensor.spec, wanted, [&](const Runs& runs) {
        return node.ReadRuns(runs, buffer.data(), of_piece);
      }));
      values.data = buffer.data();
    }
    visit(piece, values);
    return absl::OkStatus();
  });
}

ReductionPass::ReductionPass(Terms terms)
    : terms_(WithoutUnitAxes(std::move(terms))), result_bytes_(*ByteCount(terms_.output)) {
  for (size_t axis = 0; axis < terms_.reduced.size(); ++axis) {
    if (!terms_.reduced[axis]) result_bytes_ /= terms_.input.shape[axis];
  }
}

AxisOrder ReductionPass::ThriftiestOrder() const {
  AxisOrder order(terms_.reduced.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [this](int axis) { return !terms_.reduced[axis]; });
  return order;
}

Strides ReductionPass::PositionOf(int64_t result) const {
  const Shape& shape = terms_.input.shape;
  Strides position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (terms_.reduced[axis]) continue;
    position[axis] = result % shape[axis];
    result /= shape[axis];
  }
  return position;
}

Cuboid ReductionPass::RegionOf(ByteRange range) const {
  const Strides first = PositionOf(range.begin / result_bytes_);
  const Strides last = PositionOf((range.end - 1) / result_bytes_);
  Cuboid region;
  bool parted = false;
  for (size_t axis = 0; axis < first.size(); ++axis) {
    region.sides.push_back(parted || terms_.reduced[axis]
                               ? Side{0, terms_.input.shape[axis]}
                               : Side{first[axis], last[axis] + 1 - first[axis]});
    parted = parted || first[axis] != last[axis];
  }
  return region.Packed();
}

ByteRange ReductionPass::ResultsOf(const Cuboid& region) const {
  int64_t first = 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < region.sides.size(); ++axis) {
    if (terms_.reduced[axis]) continue;
    first = (first * terms_.input.shape[axis]) + region.sides[axis].first;
    last = (last * terms_.input.shape[axis]) + region.sides[axis].last();
  }
  return {first * result_bytes_, (last + 1) * result_bytes_};
}

ByteRange ReductionPass::InputRange(ByteRange range) const {
  if (range.empty()) return {};
  const Strides first = PositionOf(range.begin / result_bytes_);
  const Strides last = PositionOf((range.end - 1) / result_bytes_);
  int64_t low = 0;
  int64_t high = 0;
  for (size_t axis = 0; axis < first.size(); ++axis) {
    const int64_t extent = terms_.input.shape[axis];
    low = (low * extent) + first[axis];
    high = (high * extent) + (terms_.reduced[axis] ? extent - 1 : last[axis]);
  }
  const int64_t width = ItemSize(terms_.input.dtype);
  return {low * width, (high + 1) * width};
}

bool ReductionPass::IsAlwaysHeld(const Cuboid& region) const {
  return ResultsOf(region).size() <= std::max(kFewResultBytes, result_bytes_);
}

double ReductionPass::BytesToRead(const Demand& demand) const {
  const Cuboid region = RegionOf(demand.range);
  const double times =
      IsAlwaysHeld(region) ? 1 : demand.bytes / static_cast<double>(ResultsOf(region).size());
  return times * static_cast<double>(region.count() * ItemSize(terms_.input.dtype));
}

Pass::Estimate ReductionPass::Meet(const Demand& demand, Input input) const {
  if (demand.range.empty() || demand.reads == 0) return {};
  const Cuboid region = RegionOf(demand.range);
  const ByteRange results = ResultsOf(region);
  const int64_t region_bytes = region.count() * ItemSize(terms_.input.dtype);
  const Demand computed = IsAlwaysHeld(region) ? Demand::Whole(results.size()) : demand;
  // Each read takes a run from every position of the reduced axes that come before a kept one.
  double runs = 1;
  double before = 1;
  for (size_t axis = 0; axis < region.sides.size(); ++axis) {
    if (terms_.reduced[axis]) before *= static_cast<double>(region.sides[axis].count);
    if (!terms_.reduced[axis] && input.backing != Backing::kBlocks) runs = before;
  }
  const bool whole = computed.reads <= 1 && computed.bytes >= static_cast<double>(results.size());
  Demand needed{InputRange(results), computed.reads * (whole ? 1 : runs), BytesToRead(demand)};
  needed.reads = std::max(needed.reads, needed.bytes / kTaskBytes);
  return {.input = input.at_hand ? Demand() : needed,
          .cost = demand.bytes + (input.at_hand ? needed.bytes : needed.cost()),
          // A step or a cast below may make the input a few times smaller than what it needs.
          .reads_apart = region_bytes > kSmallInputBytes / 4};
}

absl::StatusOr<NodePtr> ReductionPass::MakeNode(NodePtr input, const Wiring& wiring) const {
  return wiring.reductions->MakeNode(std::shared_ptr<const ReductionPass>(shared_from_this(), this),
                                     std::move(input), wiring.demand);
}

std::string ReductionPass::Describe() const {
  return absl::StrFormat("%s -> %s\n  %s\n", ToString(terms_.input), ToString(terms_.output),
                         terms_.description);
}

}  // namespace restride::internal
