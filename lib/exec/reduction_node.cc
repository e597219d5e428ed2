#include "exec/reduction_node.h"

#include <functional>
#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {

using Holds = ReductionPlan::Holds;

absl::Status Turn::Take(Run run, absl::FunctionRef<absl::Status(const Run&)> work) {
  const LockAside lock(mutex_);
  Mutex counting;  // since the reductions below may ask from any thread
  int64_t grown = grown_bytes_;
  int64_t used = 0;
  const std::function<bool(int64_t)> grow = [&, of_call = run.grow](int64_t bytes) {
    const Lock one_at_a_time(counting);
    const int64_t more = used + bytes - grown;
    if (more > 0 && of_call != nullptr && !(*of_call)(more)) return false;
    used += bytes;
    grown = std::max(grown, used);
    return true;
  };
  run.grow = &grow;
  absl::Status status = work(run);
  grown_bytes_ = grown;
  return status;
}

ReductionNode::ReductionNode(std::unique_ptr<ReductionPlan> plan)
    : Node(TraitsOf(*plan)),
      plan_(std::move(plan)),
      pass_(*plan_->pass),
      results_(pass_.ResultsOf(plan_->region)) {
  for (size_t axis = 0; axis < pass_.terms().reduced.size(); ++axis) {
    if (!pass_.terms().reduced[axis]) kept_.shape.push_back(plan_->tensor.spec.shape[axis]);
  }
  if (plan_->holds == Holds::kNothing) plan_->sweep.reset();
}

Node::Traits ReductionNode::TraitsOf(const ReductionPlan& plan) {
  const Node& input = *plan.tensor.node;
  Traits traits = Above(input, *ByteCount(plan.pass->output()));
  ++traits.reductions;
  if (plan.holds == Holds::kAll) traits.ways = 1;
  traits.grain = plan.loads_itself && plan.holds == Holds::kNothing ? plan.band_bytes() : 1;
  traits.scratch_bytes += plan.pass->terms().scratch_bytes + std::min(kPackingBytes, traits.size);
  if (!input.traits().resident) {
    traits.scratch_bytes += Buffer::Footprint(std::min(kTaskBytes, input.size())) +
                            std::min(kPackingBytes, input.size());
  }
  if (plan.loads_itself || plan.in_prelude) {
    traits.backing = Backing::kMemory;
  } else {
    traits.scratch_bytes += plan.sweep ? plan.sweep->memory_bytes() : plan.limits.state_bytes;
  }
  traits.streamed = traits.streamed && !plan.in_prelude;
  return traits;
}

absl::Status ReductionNode::Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const {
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

absl::Status ReductionNode::ReadRuns(const Runs& runs, std::byte* out, const Run& run) const {
  const bool by_runs = runs.loops.empty() || plan_->holds == Holds::kAll;
  return by_runs ? Node::ReadRuns(runs, out, run) : Compute(runs, out, run);
}

absl::Status ReductionNode::Needs(const Runs& runs, const NeedVisitor& visitor) const {
  if (traits().backing < visitor.least || has_all_) return absl::OkStatus();
  const auto show = [&](const Cuboid& region) {
    return AsRuns(plan_->tensor.spec, region,
                  [&](const Runs& needed) { return plan_->tensor.node->Needs(needed, visitor); });
  };
  if (plan_->holds == Holds::kAll) return show(plan_->region);
  return CoverWithCuboids(kept_, runs, [&](const Cuboid& some) { return show(RegionOf(some)); });
}

ByteRange ReductionNode::Reach(ByteRange range) const {
  if (range.empty() || !traits().streamed) return {};
  return plan_->tensor.node->Reach(
      pass_.InputRange(plan_->holds == Holds::kAll ? results_ : range));
}

absl::Status ReductionNode::Advance(int64_t end_window, const Run& run) const {
  const LockAside lock(mutex_);
  return AdvanceLocked(end_window, run);
}

Cuboid ReductionNode::RegionOf(const Cuboid& results) const {
  Cuboid region;
  const Side* side = results.sides.data();
  for (size_t axis = 0; axis < pass_.terms().reduced.size(); ++axis) {
    region.sides.push_back(pass_.terms().reduced[axis] ? Side{0, plan_->tensor.spec.shape[axis]}
                                                       : *side++);
  }
  return region.Packed();
}

absl::Status ReductionNode::InTurn(const Run& run,
                                   absl::FunctionRef<absl::Status(const Run&)> work) const {
  return plan_->turn ? plan_->turn->Take(run, work) : work(run);
}

absl::Status ReductionNode::Compute(const Runs& runs, std::byte* out, const Run& run) const {
  const auto check_stop = [&run](int64_t /*bytes*/) { return run.CheckStop(); };
  return ReadPacked(kept_, runs, out, [&](const Cuboid& results, std::byte* to) {
    return InTurn(run, [&](const Run& own) -> absl::Status {
      ASSIGN_OR_RETURN(const auto sweep, plan_->PlanSweep(RegionOf(results), check_stop));
      const int64_t lacking =
          plan_->turn ? sweep->memory_bytes() - plan_->turn->reserved_bytes() : 0;
      if (lacking > 0 && !(*own.grow)(lacking)) {
        return Error(Reason::kBusy, "the server has no room now for %d more bytes; try again",
                     lacking);
      }
      return sweep->Add({0, sweep->walk().window_count(), sweep->walk().All()}, to, own);
    });
  });
}

// Each band is computed for holding only once, so no order of reads can make that a waste.
absl::Status ReductionNode::HoldIfAhead(int64_t offset, const Run& run) const {
  RETURN_IF_ERROR(failure_);
  if (offset < std::max(held_.end, results_.begin) || offset >= results_.end)
    return absl::OkStatus();
  if (plan_->holds == Holds::kAll) return AdvanceLocked(window_count(), run);
  RETURN_IF_ERROR(Allocate(plan_->band_bytes(), run));
  Sweep& sweep = *plan_->sweep;
  const Walk::Band band = sweep.walk().BandOf((offset - results_.begin) / pass_.result_bytes());
  held_ = pass_.ResultsOf(sweep.walk().InTensor(band.box));
  return failure_ = sweep.Add(band, buffer_.data(), run);
}

absl::Status ReductionNode::AdvanceLocked(int64_t end_window, const Run& run) const {
  RETURN_IF_ERROR(failure_);
  RETURN_IF_ERROR(Allocate(results_.size(), run));
  Sweep& sweep = *plan_->sweep;
  failure_ = InTurn(run, [&, out = buffer_.data()](const Run& own) {
    return sweep.Add({sweep.next_window(), end_window, sweep.walk().All()}, out, own);
  });
  if (failure_.ok() && sweep.next_window() == window_count()) {
    held_ = results_;
    has_all_ = true;
  }
  return failure_;
}

absl::Status ReductionNode::Allocate(int64_t bytes, const Run& run) const {
  if (buffer_.data() == nullptr) {
    ASSIGN_OR_RETURN(buffer_, Buffer::Allocate(bytes, run.buffers));
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
