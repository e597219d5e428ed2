#ifndef RESTRIDE_EXEC_REDUCTION_NODE_H_
#define RESTRIDE_EXEC_REDUCTION_NODE_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

#include "base/mutex.h"
#include "exec/sweep.h"

namespace restride::internal {

// Memory that reductions use one after another. Each waits only for the turns of those below it, so
// none can wait for itself.
class Turn {
 public:
  // While the call is planned.
  void Reserve(int64_t bytes) { reserved_bytes_ = std::max(reserved_bytes_, bytes); }
  int64_t reserved_bytes() const { return reserved_bytes_; }

  // Runs `work`, which may use what earlier turns have added to the call's reservation.
  absl::Status Take(Run run, absl::FunctionRef<absl::Status(const Run&)> work);

 private:
  int64_t reserved_bytes_ = 0;
  Mutex mutex_;
  int64_t grown_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

// How one reduction runs in one call.
struct ReductionPlan {
  // Of the region's results. Others are computed whenever they are read.
  enum class Holds : uint8_t { kNothing, kBand, kAll };

  absl::StatusOr<std::unique_ptr<Sweep>> PlanSweep(const Cuboid& of, Meter meter) const {
    return Sweep::Plan(*pass, tensor, of, limits, ahead_bytes, meter);
  }

  int64_t band_bytes() const { return sweep->walk().most_results_of_band() * pass->result_bytes(); }

  std::shared_ptr<const ReductionPass> pass;
  WalkedTensor tensor;
  Cuboid region;
  Holds holds = Holds::kNothing;
  WalkLimits limits{};
  int64_t ahead_bytes = 0;
  bool in_prelude = false;
  bool loads_itself = false;       // rather than leave its input to the scheduler above
  std::shared_ptr<Turn> turn{};    // null unless its memory is shared
  std::unique_ptr<Sweep> sweep{};  // of the region; it refers to the members above
};

class ReductionNode final : public Node {
 public:
  // The plan has a sweep if the node loads its input itself, or holds anything.
  explicit ReductionNode(std::unique_ptr<ReductionPlan> plan);

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override;
  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override;
  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override;
  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }
  ByteRange Reach(ByteRange range) const override;

  // For one that holds all its results: the windows of its sweep, and going on with them.
  const Node& windows() const { return plan_->sweep->windows(); }
  int64_t window_count() const { return plan_->sweep->walk().window_count(); }
  absl::Status Advance(int64_t end_window, const Run& run) const;

 private:
  static Traits TraitsOf(const ReductionPlan& plan);

  // The part of the input that a cuboid of the results needs.
  Cuboid RegionOf(const Cuboid& results) const;
  absl::Status InTurn(const Run& run, absl::FunctionRef<absl::Status(const Run&)> work) const;
  // Computes just these results, and holds nothing.
  absl::Status Compute(const Runs& runs, std::byte* out, const Run& run) const;
  absl::Status HoldIfAhead(int64_t offset, const Run& run) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AdvanceLocked(int64_t end_window, const Run& run) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Allocate(int64_t bytes, const Run& run) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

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

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_REDUCTION_NODE_H_
