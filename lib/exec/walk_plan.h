// Choosing the windows of a walk. It asks the input what its reads would need, so it finds the
// chunks through any passes and joins in between.
#ifndef RESTRIDE_EXEC_WALK_PLAN_H_
#define RESTRIDE_EXEC_WALK_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/meter.h"
#include "exec/node.h"
#include "exec/walk.h"

namespace restride::internal {

// A node's bytes as a tensor.
struct WalkedTensor {
  WalkedTensor(NodePtr of, TensorSpec as);

  // What the blocks of a cuboid take once they are decoded. It stops counting above `most`.
  int64_t DecodedBytes(const Cuboid& cuboid, int64_t most) const;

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

// `reduced` has a flag for each axis, and the region has all of those that are. The limits are
// exceeded only by windows of one element.
absl::StatusOr<PlannedWalk> PlanWalk(const WalkedTensor& tensor, const Cuboid& region,
                                     const std::vector<bool>& reduced, const WalkLimits& limits,
                                     absl::FunctionRef<int64_t(const Walk&)> state_bytes,
                                     Meter meter);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_WALK_PLAN_H_
