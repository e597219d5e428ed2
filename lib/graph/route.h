#ifndef RESTRIDE_GRAPH_ROUTE_H_
#define RESTRIDE_GRAPH_ROUTE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "exec/pass.h"
#include "graph/graph.h"

namespace restride::internal {

// The memory that a call may still spend on keeping intermediates.
struct KeepAllowance {
  int64_t cheap_bytes = 0;  // for any that halves the work
  int64_t all_bytes = 0;    // with those that save many times their size
};

// How one chain runs in one call: as programs, each of which reads the output of the one before.
struct Route {
  struct Leg {
    std::shared_ptr<const Program> program;
    bool kept = false;  // its output is held in memory
  };

  std::vector<Leg> legs;
  Demand input;     // what it asks of the chain's input
  double cost = 0;  // bytes moved, with each read counted as a page more
};

// A chain runs as it was compiled, unless meeting `demand` that way would read or compute the same
// bytes over and over. Then it is cut where keeping the tensor saves most.
absl::StatusOr<Route> ChooseRoute(const Graph::Chain& chain, Pass::Input kind, const Demand& demand,
                                  KeepAllowance& allowance, Meter meter);

}  // namespace restride::internal

#endif  // RESTRIDE_GRAPH_ROUTE_H_
