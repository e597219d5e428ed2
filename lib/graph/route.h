#ifndef RESTRIDE_GRAPH_ROUTE_H_
#define RESTRIDE_GRAPH_ROUTE_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "exec/pass.h"
#include "graph/graph.h"

namespace restride::internal {

// The memory that a call may still spend on keeping intermediates.
struct KeepAllowance {
  int64_t cheap_bytes = 0;    // for any that halves the work
  int64_t all_bytes = 0;      // with those that save many times their size
  int64_t decoded_bytes = 0;  // for those that save decoding a source again
};

// How one chain runs in one call: as programs, each of which reads the output of the one before.
struct Route {
  struct Leg {
    std::shared_ptr<const Program> program;
    bool kept = false;              // its output is held in memory
    std::vector<Demand> demands{};  // on the output of each pass
  };

  std::vector<Leg> legs;
  Demand input;     // what it asks of the chain's input
  double cost = 0;  // bytes moved, with each read counted as a page more
  std::vector<std::pair<int64_t, Demand>> operands{};  // what it asks of them, by part
  bool reads_apart = false;                            // as in Pass::Estimate
};

// A chain runs as it was compiled, unless meeting `demand` that way would read or compute the same
// bytes over and over. Then it is cut where keeping the tensor saves most. If it is
// `decoded_again` for each of its readers, its output is kept where that takes little of the
// budget.
absl::StatusOr<Route> ChooseRoute(const Graph::Chain& chain, Pass::Input kind, const Demand& demand,
                                  bool decoded_again, KeepAllowance& allowance, Meter meter);

}  // namespace restride::internal

#endif  // RESTRIDE_GRAPH_ROUTE_H_
