#include "exec/reductions.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/numeric/int128.h"
#include "base/errors.h"
#include "exec/join_node.h"
#include "exec/reduction_node.h"

namespace restride::internal {
namespace {

// A state for which nothing else is reserved is part of each thread's scratch.
constexpr int64_t kScratchStateBytes = 1 << 20;
// An upload's window is at least this wide anyway.
constexpr int64_t kNarrowReachBytes = 1 << 20;
// Results that are too many to hold, and have no more values each, are left to the scheduler above,
// which knows in what order they will be read.
constexpr int64_t kFewValuesOfResult = 32;
// The scheduler above goes down through each reduction that is left to it, and beside it too if
// that is an operand. So its work may double with each.
constexpr int kMostReductionsLeftAbove = 4;

// Whether its results are computed before the root is read.
bool Opens(const ReductionPlan& plan) {
  const Node::Traits& input = plan.tensor.node->traits();
  return plan.holds == ReductionPlan::Holds::kAll && !input.streamed &&
         (plan.loads_itself || input.backing == Backing::kMemory);
}

// The windows of some reductions, for whoever slides the upload. Each step takes them all equally
// far along their walks.
class PreludeNode final : public Node {
 public:
  explicit PreludeNode(std::vector<std::shared_ptr<const ReductionNode>> nodes)
      : Node(std::ranges::max(nodes, {}, &ReductionNode::window_count)->windows().traits()),
        nodes_(std::move(nodes)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    for (const auto& node : nodes_) {
      RETURN_IF_ERROR(
          node->Advance(WindowsBefore(RoundUp(offset + std::ssize(out), kStep), *node), run));
    }
    return absl::OkStatus();
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }

  ByteRange Reach(ByteRange range) const override {
    ByteRange hull;
    for (size_t i = 0; i < nodes_.size() && !range.empty(); ++i) {
      const ReductionNode& node = *nodes_[i];
      hull = Hull(hull,
                  node.windows().Reach({WindowsBefore(range.begin, node) * kStep,
                                        WindowsBefore(RoundUp(range.end, kStep), node) * kStep}));
    }
    return hull;
  }

 private:
  static constexpr int64_t kStep = Sweep::kBytesOfWindow;

  int64_t WindowsBefore(int64_t offset, const ReductionNode& node) const {
    const absl::int128 share = absl::int128(offset / kStep) * node.window_count();
    return static_cast<int64_t>(share / (size() / kStep));
  }

  const std::vector<std::shared_ptr<const ReductionNode>> nodes_;
};

}  // namespace

Reductions::Reductions(Terms terms) : terms_(std::move(terms)) {}

int64_t Reductions::memory_bytes() const {
  int64_t bytes = held_bytes_ + own_bytes_;
  for (const auto& turn : turns_) bytes += turn->reserved_bytes();
  return bytes;
}

int64_t Reductions::room_to_hold() const {
  return std::max<int64_t>(terms_.held_bytes - held_bytes_, 0);
}

std::function<absl::Status(const Run&)> Reductions::Opening() const {
  return [openers = openers_, done = std::make_shared<std::atomic<bool>>()](const Run& run) {
    if (*done) return absl::OkStatus();
    for (const auto& node : openers) RETURN_IF_ERROR(node->Advance(node->window_count(), run));
    *done = true;
    return absl::OkStatus();
  };
}

NodePtr Reductions::Prelude() const {
  std::vector<NodePtr> parts;
  parts.reserve(companies_.size());
  for (const Company& company : companies_) {
    parts.push_back(std::make_shared<PreludeNode>(company.nodes));
  }
  return parts.empty() ? nullptr : MakeJoinNode(std::move(parts));
}

absl::StatusOr<NodePtr> Reductions::MakeNode(const std::shared_ptr<const ReductionPass>& pass,
                                             NodePtr input, Demand demand) {
  using enum ReductionPlan::Holds;
  if (demand.range.empty()) return MakeUnreadNode(*ByteCount(pass->output()));
  auto plan = std::make_unique<ReductionPlan>(ReductionPlan{
      pass, WalkedTensor(std::move(input), pass->terms().input), pass->RegionOf(demand.range)});
  ChooseWay(*plan, demand);
  input_bytes_ +=
      plan->holds == kAll
          ? static_cast<double>(plan->region.count() * ItemSize(plan->tensor.spec.dtype))
          : pass->BytesToRead(demand);
  SetLimits(*plan);
  if (plan->loads_itself || plan->holds != kNothing) {
    ASSIGN_OR_RETURN(plan->sweep, plan->PlanSweep(plan->region, terms_.meter));
  }
  if (plan->loads_itself) terms_.note_scheduler(*plan->sweep->scheduler());

  const bool opens = Opens(*plan);
  const int64_t sweep_bytes = plan->sweep ? plan->sweep->memory_bytes() : 0;
  if (plan->holds == kAll) held_bytes_ += Buffer::Footprint(pass->ResultsOf(plan->region).size());
  if (plan->holds == kBand) {
    held_bytes_ += Buffer::Footprint(plan->band_bytes());
    own_bytes_ += sweep_bytes;
  } else if (plan->turn && opens) {
    opener_bytes_ = std::max(opener_bytes_, sweep_bytes);
  } else if (plan->turn) {
    plan->turn->Reserve(sweep_bytes);
  }
  const bool in_prelude = plan->in_prelude;
  auto node = std::make_shared<const ReductionNode>(std::move(plan));
  if (in_prelude) JoinCompany(node, sweep_bytes);
  if (opens) openers_.push_back(node);
  return node;
}

void Reductions::ChooseWay(ReductionPlan& plan, const Demand& demand) const {
  const ReductionPass& pass = *plan.pass;
  const Node& input = *plan.tensor.node;
  const ByteRange results = pass.ResultsOf(plan.region);
  const bool must_hold = pass.IsAlwaysHeld(plan.region);
  const bool can_hold = must_hold || Buffer::Footprint(results.size()) <= room_to_hold() / 2;
  plan.in_prelude =
      terms_.may_have_prelude && can_hold &&
      input.Reach(pass.InputRange(results)).size() > std::max(kNarrowReachBytes, results.size());
  // The scheduler above reads as many as 16 results at once.
  const int64_t small = std::min(ReductionPass::kSmallInputBytes, terms_.block_bytes(0) / 16);
  const bool like_any_pass =
      !can_hold &&
      plan.region.count() / (results.size() / pass.result_bytes()) <= kFewValuesOfResult;
  plan.loads_itself =
      input.traits().backing != Backing::kMemory && !like_any_pass &&
      (plan.in_prelude || input.traits().reductions >= kMostReductionsLeftAbove ||
       plan.region.count() > small / ItemSize(plan.tensor.spec.dtype) ||
       plan.tensor.BlockBytes(plan.region, WalkedTensor::Part::kNeeded, small) > small);
  const bool read_again = demand.bytes > static_cast<double>(results.size());
  // Holding more would keep an upload from sliding.
  const bool may_hold = !input.traits().streamed;
  if (must_hold || plan.in_prelude || (may_hold && can_hold && (plan.loads_itself || read_again))) {
    plan.holds = ReductionPlan::Holds::kAll;
  } else if (may_hold && plan.loads_itself &&
             room_to_hold() - own_bytes_ >= terms_.held_bytes / 4) {
    plan.holds = ReductionPlan::Holds::kBand;
  }
}

void Reductions::SetLimits(ReductionPlan& plan) {
  using enum ReductionPlan::Holds;
  WalkLimits& limits = plan.limits;
  limits.threads = terms_.threads;
  limits.state_bytes = plan.loads_itself || plan.in_prelude
                           ? terms_.state_bytes
                           : std::min(kScratchStateBytes, terms_.state_bytes);
  if (!plan.loads_itself) return;
  int64_t more_bytes = plan.pass->ResultsOf(plan.region).size();
  if (plan.holds != kAll) {
    // One that holds nothing cuts the reads above it at its bands.
    more_bytes = plan.holds == kBand ? room_to_hold() : terms_.held_bytes / 2;
    limits.band_results = std::max<int64_t>(more_bytes / plan.pass->result_bytes(), 1);
  }
  if (!plan.in_prelude) {
    const int below = plan.tensor.node->traits().reductions;
    while (std::ssize(turns_) <= below) turns_.push_back(std::make_shared<Turn>());
    plan.turn = turns_[below];
    if (plan.holds == kNothing) more_bytes -= plan.turn->reserved_bytes();
    if (!Opens(plan)) more_bytes += terms_.left_for_root_bytes;
  }
  const int64_t scratch = plan.tensor.node->traits().scratch_bytes + kTaskBytes + kPackingBytes;
  more_bytes += std::max(scratch, std::min(scratch * terms_.threads, terms_.state_bytes));
  // Few states are as large as they may be.
  limits.block_bytes = terms_.block_bytes(memory_bytes() + more_bytes + (terms_.state_bytes / 2));
  plan.ahead_bytes = terms_.ahead_bytes;
}

void Reductions::JoinCompany(std::shared_ptr<const ReductionNode> node, int64_t memory_bytes) {
  const Node& windows = node->windows();
  const ByteRange reach = windows.Reach({0, windows.size()});
  // With as many reductions below them, none needs the results of another.
  if (companies_.empty() || companies_.back().reductions_below != windows.traits().reductions ||
      Overlap(companies_.back().reach, reach).size() < reach.size() / 2) {
    companies_.push_back({{}, reach, windows.traits().reductions});
  }
  Company& company = companies_.back();
  company.nodes.push_back(std::move(node));
  company.memory_bytes += memory_bytes;
  company_bytes_ = std::max(company_bytes_, company.memory_bytes);
}

}  // namespace restride::internal
