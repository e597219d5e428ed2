#include "exec/sweep.h"

#include <array>
#include <utility>

#include "base/errors.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {

static_assert(Sweep::kBytesOfWindow == kMaxItemSize);

class Sweep::Windows final : public Node {
 public:
  explicit Windows(Sweep& sweep) : Node(TraitsOf(sweep)), sweep_(sweep), tensor_(sweep.tensor_) {}

  // Only for Sweep::Add, which reads one window at a time.
  absl::Status Read(int64_t offset, absl::Span<std::byte> /*out*/, const Run& run) const override {
    return sweep_.accumulator_->Take(
        {tensor_, sweep_.walk_, sweep_.walk_.WindowAt(offset / kBytesOfWindow)}, sweep_.results_,
        run);
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    return ForEachRun(runs, [&](ByteRange range, int64_t /*dst*/) {
      return Cover(range, [&](const Cuboid& cuboid) {
        return AsRuns(tensor_.spec, cuboid,
                      [&](const Runs& needed) { return tensor_.node->Needs(needed, visitor); });
      });
    });
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }

  ByteRange Reach(ByteRange range) const override {
    if (range.empty() || !traits().streamed) return {};
    const int64_t width = ItemSize(tensor_.spec.dtype);
    ByteRange hull;
    Cover(range, [&](const Cuboid& cuboid) {
      int64_t low = 0;
      int64_t high = 0;
      for (size_t axis = 0; axis < cuboid.sides.size(); ++axis) {
        low = (low * tensor_.spec.shape[axis]) + cuboid.sides[axis].first;
        high = (high * tensor_.spec.shape[axis]) + cuboid.sides[axis].last();
      }
      hull = Hull(hull, {low * width, (high + 1) * width});
      return absl::OkStatus();
    }).IgnoreError();
    return tensor_.node->Reach(hull);
  }

 private:
  static Traits TraitsOf(const Sweep& sweep) {
    Traits traits = Above(*sweep.tensor_.node, sweep.walk_.window_count() * kBytesOfWindow);
    traits.grain = kBytesOfWindow;
    traits.ordered = true;
    return traits;
  }

  absl::Status Cover(ByteRange range, CuboidVisitor visit) const {
    const Walk& walk = sweep_.walk_;
    return walk.Cover(range.begin / kBytesOfWindow, CeilDiv(range.end, kBytesOfWindow),
                      [&](const Cuboid& box) { return visit(walk.InTensor(box)); });
  }

  Sweep& sweep_;
  const WalkedTensor& tensor_;
};

Sweep::Sweep(const ReductionPass& pass, const WalkedTensor& tensor, Walk walk)
    : pass_(pass),
      tensor_(tensor),
      walk_(std::move(walk)),
      windows_(std::make_shared<Windows>(*this)) {}

absl::StatusOr<std::unique_ptr<Sweep>> Sweep::Plan(const ReductionPass& pass,
                                                   const WalkedTensor& tensor, const Cuboid& region,
                                                   const WalkLimits& limits, int64_t ahead_bytes,
                                                   Meter meter) {
  ASSIGN_OR_RETURN(PlannedWalk planned, PlanWalk(pass, tensor, region, limits, meter));
  if (planned.walk.window_count() > kMaxTensorBytes / kBytesOfWindow) {
    return Error(Reason::kLimitExceeded, "a reduction takes %d steps, which is too many",
                 planned.walk.window_count());
  }
  std::unique_ptr<Sweep> sweep(new Sweep(pass, tensor, std::move(planned.walk)));
  if (limits.block_bytes > 0) {
    ASSIGN_OR_RETURN(
        sweep->scheduler_,
        Scheduler::Plan(sweep->windows_, {0, sweep->windows_->size()},
                        {limits.threads, planned.useful_block_bytes, ahead_bytes}, meter));
  }
  return sweep;
}

int64_t Sweep::memory_bytes() const {
  return pass_.StateBytes(walk_) + (scheduler_ ? scheduler_->memory_bytes() : 0);
}

absl::Status Sweep::Add(const Walk::Band& band, std::byte* out, const Run& run) {
  const auto& [first, end, box] = band;
  if (first >= end) return absl::OkStatus();
  if (!accumulator_) {
    ASSIGN_OR_RETURN(accumulator_, pass_.Begin(walk_, run));
  }
  results_ = {out, Strides(box.sides.size()), Strides(box.sides.size())};
  int64_t step = pass_.result_bytes();
  for (size_t axis = box.sides.size(); axis-- > 0;) {
    if (walk_.axes[axis].reduced) continue;
    results_.first[axis] = box.sides[axis].first;
    results_.steps[axis] = std::exchange(step, step * box.sides[axis].count);
  }
  const Node& node = scheduler_ ? *scheduler_ : *windows_;
  std::array<std::byte, kBytesOfWindow> unused{};
  for (next_ = first; next_ < end; ++next_) {
    RETURN_IF_ERROR(node.Read(next_ * kBytesOfWindow, absl::MakeSpan(unused), run));
  }
  if (end == walk_.window_count()) {
    accumulator_.reset();
    scheduler_.reset();
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
