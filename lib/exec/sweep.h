#ifndef RESTRIDE_EXEC_SWEEP_H_
#define RESTRIDE_EXEC_SWEEP_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "exec/reduction_pass.h"
#include "exec/scheduler.h"

namespace restride::internal {

// Carries out one walk of a reduction. To its scheduler, and to whoever slides an upload, the walk
// is a node with a few bytes for each window: they mean nothing, but they need what the window
// needs, and reading them adds it up. Not thread-safe, but for what is const.
class Sweep {
 public:
  static constexpr int64_t kBytesOfWindow = 16;  // the least that a scheduler reads by itself

  // It has a scheduler if the limits have room for blocks. The pass and the tensor must outlive it.
  static absl::StatusOr<std::unique_ptr<Sweep>> Plan(const ReductionPass& pass,
                                                     const WalkedTensor& tensor,
                                                     const Cuboid& region, const WalkLimits& limits,
                                                     int64_t ahead_bytes, Meter meter);

  const Walk& walk() const { return walk_; }
  const Node& windows() const { return *windows_; }
  // Null if it has none, or has ended.
  const Scheduler* scheduler() const { return scheduler_.get(); }

  int64_t memory_bytes() const;  // until it has ended
  int64_t next_window() const { return next_; }

  // Adds the windows of a band or some of them, and frees its memory after the last of all. It may
  // skip whole bands. `out` is for the results of the band's box, in C order.
  // After an error it is of no more use.
  absl::Status Add(const Walk::Band& band, std::byte* out, const Run& run);

 private:
  class Windows;

  Sweep(const ReductionPass& pass, const WalkedTensor& tensor, Walk walk);

  const ReductionPass& pass_;
  const WalkedTensor& tensor_;
  const Walk walk_;
  NodePtr windows_;
  std::shared_ptr<const Scheduler> scheduler_;
  std::unique_ptr<ReductionPass::Accumulator> accumulator_;
  BoxView<std::byte> results_;
  int64_t next_ = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_SWEEP_H_
