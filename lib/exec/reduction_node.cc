#include "exec/reduction_node.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"
#include "exec/join_node.h"
#include "exec/sweep.h"

namespace restride::internal {

// A reduction waits only for the turns of those below it, so none can wait for itself.
struct Reductions::Turn {
  // Runs `work`, which may use what earlier turns have added to the call's reservation.
  absl::Status Take(Run run, absl::FunctionRef<absl::Status(const Run&)> work) {
    const LockAside lock(mutex);
    int64_t used = 0;
    const std::function<bool(int64_t)> grow = [&, of_call = run.grow](int64_t bytes) {
      const int64_t more = used + bytes - grown_bytes;
      if (more > 0 && of_call != nullptr && !(*of_call)(more)) return false;
      used += bytes;
      grown_bytes = std::max(grown_bytes, used);
      return true;
    };
    run.grow = &grow;
    return work(run);
  }

  int64_t reserved_bytes = 0;  // fixed once the call is planned
  int64_t grown_bytes = 0;     // for whoever has the mutex
  Mutex mutex;
};

namespace {

// The state of a reduction that takes no turns is part of each thread's scratch.
constexpr int64_t kScratchStateBytes = 1 << 20;
// An upload's window is at least this wide anyway.
constexpr int64_t kNarrowReachBytes = 1 << 20;

// How one reduction runs in one call.
struct ReductionPlan {
  std::shared_ptr<const ReductionPass> pass;
  WalkedTensor tensor;
  Cuboid region;
  WalkLimits limits{};
  int64_t ahead_bytes = 0;
  std::shared_ptr<Reductions::Turn> turn{};  // null if it leaves its input to the scheduler above
  bool in_prelude = false;
  // What it holds of the region's results. Others are computed whenever they are read.
  enum class Holds : uint8_t { kNothing, kBand, kAll } holds = Holds::kNothing;
  std::unique_ptr<Sweep> sweep{};  // of the region; it refers to the members above

  absl::StatusOr<std::unique_ptr<Sweep>> PlanSweep(const Cuboid& of, Meter meter) const {
    return Sweep::Plan(*pass, tensor, of, limits, ahead_bytes, meter);
  }

  int64_t BytesOf(const Sweep& planned) const {
    return pass->StateBytes(planned.walk()) +
           (planned.scheduler() != nullptr ? planned.scheduler()->memory_bytes() : 0);
  }

  int64_t band_bytes() const { return sweep->walk().most_results_of_band() * pass->result_bytes(); }
};

using Holds = ReductionPlan::Holds;

class ReductionNode final : public Node {
 public:
  explicit ReductionNode(std::unique_ptr<ReductionPlan> plan)
      : Node(TraitsOf(*plan)),
        plan_(std::move(plan)),
        pass_(*plan_->pass),
        results_(pass_.ResultsOf(plan_->region)) {
    for (size_t axis = 0; axis < pass_.terms().reduced.size(); ++axis) {
      if (!pass_.terms().reduced[axis]) kept_.shape.push_back(plan_->tensor.spec.shape[axis]);
    }
    if (plan_->holds == Holds::kNothing) plan_->sweep.reset();
  }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    while (plan_->holds != Holds::kNothing && !out.empty()) {
      const LockAside lock(mutex_);
      RETURN_IF_ERROR(HoldIfAhead(offset, run));
      if (offset < held_.begin || offset >= held_.end) break;
      const int64_t size = std::min(std::ssize(out), held_.end - offset);
      std::copy_n(buffer_.data() + (offset - held_.begin), size, out.data());
      offset += size;
      out.remove_prefix(size);
    }
    const int64_t width = pass_.result_bytes();
    return ReadByElements(width, offset, out, [&](int64_t begin, int64_t end, std::byte* to) {
      return Compute({width, end - begin, {}, {{begin, 0}}}, to, run);
    });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    const bool dense = runs.loops.empty() || plan_->holds == Holds::kAll;
    return dense ? Node::ReadRuns(runs, out, run) : Compute(runs, out, run);
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    if (traits().backing < visitor.least || has_all_) return absl::OkStatus();
    const auto show = [&](const Cuboid& region) {
      return AsRuns(plan_->tensor.spec, region,
                    [&](const Runs& needed) { return plan_->tensor.node->Needs(needed, visitor); });
    };
    if (plan_->holds == Holds::kAll) return show(plan_->region);
    return CoverWithCuboids(kept_, runs, [&](const Cuboid& some) { return show(RegionOf(some)); });
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }

  ByteRange Reach(ByteRange range) const override {
    if (range.empty() || !traits().streamed) return {};
    return plan_->tensor.node->Reach(pass_.InputRange(plan_->holds == Holds::kAll ? results_ : range));
  }

  const Node& windows() const { return plan_->sweep->windows(); }

  // For one that holds all its results: goes on with them up to a window.
  absl::Status Advance(int64_t end_window, const Run& run) const {
    const LockAside lock(mutex_);
    return AdvanceLocked(end_window, run);
  }

 private:
  static Traits TraitsOf(const ReductionPlan& plan) {
    const Node& input = *plan.tensor.node;
    Traits traits = Above(input, *ByteCount(plan.pass->output()));
    ++traits.reductions;
    traits.grain = plan.turn && plan.holds == Holds::kNothing ? plan.band_bytes() : 1;
    traits.scratch_bytes += plan.pass->terms().scratch_bytes + std::min(kPackingBytes, traits.size);
    if (!input.traits().resident) {
      traits.scratch_bytes += Buffer::Footprint(std::min(kTaskBytes, input.size())) +
                              std::min(kPackingBytes, input.size());
    }
    if (plan.turn) {
      traits.backing = Backing::kMemory;
    } else {
      traits.scratch_bytes += plan.holds == Holds::kAll ? plan.BytesOf(*plan.sweep)
                                                        : plan.limits.state_bytes;
    }
    traits.streamed = traits.streamed && !plan.in_prelude;
    return traits;
  }

  // The part of the input that a cuboid of the results needs.
  Cuboid RegionOf(const Cuboid& results) const {
    Cuboid region;
    const Side* side = results.sides.data();
    for (size_t axis = 0; axis < pass_.terms().reduced.size(); ++axis) {
      region.sides.push_back(pass_.terms().reduced[axis] ? Side{0, plan_->tensor.spec.shape[axis]}
                                                         : *side++);
    }
    return region.Packed();
  }

  static Cuboid AllOf(const Walk& walk) {
    Cuboid all;
    for (const Walk::Axis& axis : walk.axes) all.sides.push_back({0, axis.extent});
    return all;
  }

  absl::Status InTurn(const Run& run, absl::FunctionRef<absl::Status(const Run&)> work) const {
    return plan_->turn ? plan_->turn->Take(run, work) : work(run);
  }

  // Computes just these results, and holds nothing.
  absl::Status Compute(const Runs& runs, std::byte* out, const Run& run) const {
    return ReadPacked(kept_, runs, out, [&](const Cuboid& results, std::byte* to) {
      return InTurn(run, [&](const Run& own) -> absl::Status {
        ASSIGN_OR_RETURN(const auto sweep, plan_->PlanSweep(RegionOf(results), [&](int64_t) {
          return own.CheckStop();
        }));
        const int64_t lacking = plan_->turn ? plan_->BytesOf(*sweep) - plan_->turn->reserved_bytes : 0;
        if (lacking > 0 && !(*own.grow)(lacking)) {
          return Error(Reason::kBusy, "the server has no room now for %d more bytes; try again",
                       lacking);
        }
        return sweep->Add(0, sweep->walk().window_count(), AllOf(sweep->walk()), to, own);
      });
    });
  }

  // Each band is computed for holding only once, so no order of reads can make that a waste.
  absl::Status HoldIfAhead(int64_t offset, const Run& run) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    RETURN_IF_ERROR(failure_);
    if (offset < std::max(held_.end, results_.begin) || offset >= results_.end)
      return absl::OkStatus();
    Sweep& sweep = *plan_->sweep;
    if (plan_->holds == Holds::kAll) return AdvanceLocked(sweep.walk().window_count(), run);
    RETURN_IF_ERROR(Allocate(plan_->band_bytes(), run));
    const Walk::Band band = sweep.walk().BandOf((offset - results_.begin) / pass_.result_bytes());
    held_ = pass_.ResultsOf(sweep.walk().InTensor(band.box));
    return failure_ = sweep.Add(band.first_window, band.end_window, band.box, buffer_.data(), run);
  }

  absl::Status AdvanceLocked(int64_t end_window, const Run& run) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    RETURN_IF_ERROR(failure_);
    RETURN_IF_ERROR(Allocate(results_.size(), run));
    Sweep& sweep = *plan_->sweep;
    const auto add = [&, out = buffer_.data()](const Run& own) {
      return sweep.Add(sweep.next_window(), end_window, AllOf(sweep.walk()), out, own);
    };
    // Preludes follow each other anyway, and one's scheduler lasts for many calls.
    RETURN_IF_ERROR(failure_ = plan_->in_prelude ? add(run) : InTurn(run, add));
    if (sweep.next_window() == sweep.walk().window_count()) {
      held_ = results_;
      has_all_ = true;
    }
    return absl::OkStatus();
  }

  absl::Status Allocate(int64_t bytes, const Run& run) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (buffer_.data() == nullptr) {
      ASSIGN_OR_RETURN(buffer_, Buffer::Allocate(bytes, run.buffers));
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<ReductionPlan> plan_;  // whose sweep the mutex guards
  const ReductionPass& pass_;
  const ByteRange results_;                    // of the region
  TensorSpec kept_{pass_.output().dtype, {}};  // the output, with the axes that are not reduced
  mutable std::atomic<bool> has_all_ = false;
  mutable Mutex mutex_;
  mutable absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  mutable Buffer buffer_ ABSL_GUARDED_BY(mutex_);
  mutable ByteRange held_ ABSL_GUARDED_BY(mutex_);
};

// The windows of a reduction, for whoever slides the upload.
class PreludeNode final : public Node {
 public:
  explicit PreludeNode(std::shared_ptr<const ReductionNode> node)
      : Node(node->windows().traits()), node_(std::move(node)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    return node_->Advance(CeilDiv(offset + std::ssize(out), Sweep::kBytesOfWindow), run);
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }
  ByteRange Reach(ByteRange range) const override { return node_->windows().Reach(range); }

 private:
  const std::shared_ptr<const ReductionNode> node_;
};

}  // namespace

Reductions::Reductions(Terms terms) : terms_(std::move(terms)) {}

int64_t Reductions::memory_bytes() const {
  int64_t bytes = held_bytes_ + own_bytes_;
  for (const auto& turn : turns_) bytes += turn->reserved_bytes;
  return bytes;
}

std::function<absl::Status(const Run&)> Reductions::Opening() const {
  return [openers = openers_, done = std::make_shared<std::atomic<bool>>()](const Run& run) {
    if (*done) return absl::OkStatus();
    for (const auto& [node, offset] : openers) {
      std::byte unused{};
      RETURN_IF_ERROR(node->Read(offset, {&unused, 1}, run));
    }
    *done = true;
    return absl::OkStatus();
  };
}

NodePtr Reductions::Prelude() const { return preludes_.empty() ? nullptr : MakeJoinNode(preludes_); }

absl::StatusOr<NodePtr> Reductions::MakeNode(std::shared_ptr<const ReductionPass> pass,
                                             NodePtr input, Demand demand) {
  const Node::Traits below = input->traits();
  if (demand.range.empty()) return MakeUnreadNode(*ByteCount(pass->output()));
  input_bytes_ += pass->BytesToRead(demand);
  const Cuboid region = pass->RegionOf(demand.range);
  const ByteRange results = pass->ResultsOf(region);
  auto plan = std::make_unique<ReductionPlan>(
      ReductionPlan{pass, WalkedTensor(std::move(input), pass->terms().input), region});

  const int64_t room = std::max<int64_t>(terms_.held_bytes - held_bytes_, 0);
  const bool can_hold = pass->IsAlwaysHeld(region) || Buffer::Footprint(results.size()) <= room / 2;
  const ByteRange at_once = pass->IsAlwaysHeld(region) ? results : ByteRange{0, 1} + results.begin;
  plan->in_prelude = below.streamed && can_hold &&
                     plan->tensor.node->Reach(pass->InputRange(at_once)).size() > kNarrowReachBytes;
  // The scheduler above reads several results at once.
  const int64_t small = std::min(ReductionPass::kSmallInputBytes, terms_.block_bytes(0) / 16);
  const bool loads_itself =
      below.backing != Backing::kMemory &&
      (plan->in_prelude || region.count() > small / ItemSize(plan->tensor.spec.dtype) ||
       plan->tensor.DecodedBytes(region, small) > small);
  const bool takes_turns = loads_itself || plan->in_prelude;
  if (pass->IsAlwaysHeld(region) || plan->in_prelude ||
      (loads_itself && can_hold && !below.streamed)) {
    plan->holds = Holds::kAll;
  } else if (loads_itself && !below.streamed && room >= terms_.held_bytes / 4) {
    plan->holds = Holds::kBand;
  }

  WalkLimits& limits = plan->limits;
  limits.threads = terms_.threads;
  limits.state_bytes = takes_turns ? terms_.state_bytes : kScratchStateBytes;
  int64_t held = plan->holds == Holds::kAll ? Buffer::Footprint(results.size()) : 0;
  if (loads_itself && plan->holds != Holds::kAll) {
    held = plan->holds == Holds::kBand ? room : terms_.held_bytes / 2;
    limits.band_results = std::max<int64_t>(held / pass->result_bytes(), 1);
  }
  while (std::ssize(turns_) <= below.reductions) turns_.push_back(std::make_shared<Turn>());
  Turn& turn = *turns_[below.reductions];
  if (takes_turns) plan->turn = turns_[below.reductions];
  if (loads_itself) {
    limits.block_bytes =
        terms_.block_bytes(memory_bytes() - turn.reserved_bytes + held + (terms_.state_bytes / 2));
    plan->ahead_bytes = terms_.ahead_bytes;
  }
  if (takes_turns || plan->holds == Holds::kAll) {
    ASSIGN_OR_RETURN(plan->sweep, plan->PlanSweep(region, terms_.meter));
    if (loads_itself) terms_.note_scheduler(*plan->sweep->scheduler());
  }

  if (plan->holds == Holds::kAll) held_bytes_ += held;
  if (plan->holds == Holds::kBand) {
    held_bytes_ += Buffer::Footprint(plan->band_bytes());
    own_bytes_ += plan->BytesOf(*plan->sweep);
  } else if (takes_turns) {
    turn.reserved_bytes = std::max(turn.reserved_bytes, plan->BytesOf(*plan->sweep));
  }
  const bool in_prelude = plan->in_prelude;
  const bool opens = plan->holds == Holds::kAll && !below.streamed &&
 (loads_itself || below.backing == Backing::kMemory);
  auto node = std::make_shared<const ReductionNode>(std::move(plan));
  if (in_prelude) preludes_.push_back(std::make_shared<PreludeNode>(node));
  if (opens) openers_.emplace_back(node, results.begin);
  return node;
}

}  // namespace restride::internal
