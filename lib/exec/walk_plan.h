// Choosing the windows of a walk. It asks the input what its reads would need, so it finds the
// chunks through any passes and joins in between.
#ifndef RESTRIDE_EXEC_WALK_PLAN_H_
#define RESTRIDE_EXEC_WALK_PLAN_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/meter.h"
#include "exec/node.h"
#include "exec/walk.h"

namespace restride::internal {

class ReductionPass;

// A node's bytes as a tensor.
struct WalkedTensor {
  WalkedTensor(NodePtr of, TensorSpec as);

  // What a cuboid takes of its blocks: the part that it needs, or all that is decoded for that. It
  // stops counting above `most`.
  enum class Part : uint8_t { kNeeded, kDecoded };
  int64_t BlockBytes(const Cuboid& cuboid, Part part, int64_t most) const;

  NodePtr node;
  TensorSpec spec;
  AxisOrder storage_order;
};

struct WalkLimits {
  int threads = 1;
  int64_t state_bytes = 0;
  int64_t band_results = INT64_MAX;
  // For the walk's own scheduler. If 0, it has none, and all that it needs is at hand.
  int64_t block_bytes = 0;
};

struct PlannedWalk {
  Walk walk;
  int64_t useful_block_bytes;  // for its scheduler
};

// The region has all of the axes that are reduced. Only windows of one element exceed the limits.
absl::StatusOr<PlannedWalk> PlanWalk(const ReductionPass& pass, const WalkedTensor& tensor,
                                     const Cuboid& region, const WalkLimits& limits, Meter meter);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_WALK_PLAN_H_
