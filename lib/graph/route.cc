#include "graph/route.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/buffer.h"
#include "base/errors.h"
#include "ops/compile.h"

namespace restride::internal {
namespace {

// Keeping a large tensor makes memory follow the data, so it must save more than the 16 passes that
// a transpose of a file may take.
constexpr double kLeastPassesSaved = 32;
// Below this, nothing that could be saved is worth the search.
constexpr double kTrivialCost = 1 << 20;
// For each byte: it is written and read, in rows that may each count as a page more.
constexpr double kMostCostOfOneMove = 4;

// A stretch of a chain.
struct Stretch {
  const StoredTensor& input;
  Pass::Input kind;
  absl::Span<const Operation> operations;
  absl::Span<const Operand> operands;
  std::shared_ptr<const Program> program;
};

Route Straight(const Stretch& stretch, Demand demand) {
  Route route{.legs = {{stretch.program}}, .input = {}};
  const auto& passes = stretch.program->passes;
  route.legs[0].demands.resize(passes.size());
  for (size_t i = passes.size(); i-- > 0;) {
    route.legs[0].demands[i] = demand;
    const Pass::Estimate estimate =
        passes[i]->Meet(demand, {i == 0 && stretch.kind.at_hand, stretch.kind.backing});
    route.cost += estimate.cost;
    route.operands.insert(route.operands.end(), estimate.operands.begin(), estimate.operands.end());
    route.reads_apart = route.reads_apart || estimate.reads_apart;
    demand = estimate.input;
    // The range is a bound, and the rest comes from samples, which may have needed nothing.
    if (!demand.range.empty() && (demand.reads == 0 || demand.bytes == 0)) demand += {{}, 1, 1};
  }
  route.input = demand;
  return route;
}

absl::StatusOr<Stretch> MakeStretch(const StoredTensor& input, Pass::Input kind,
                                    absl::Span<const Operation> operations,
                                    absl::Span<const Operand> operands, Meter meter) {
  ASSIGN_OR_RETURN(Program program, Compile(input, operations, meter, operands));
  return Stretch{input, kind, operations, operands,
                 std::make_shared<const Program>(std::move(program))};
}

// Calls `visit` with what comes before and after the place where operation `cut` begins.
template <typename Visit>
auto WithHalves(const Stretch& whole, size_t cut, Meter meter, Visit visit)
    -> decltype(visit(whole, whole)) {
  ASSIGN_OR_RETURN(
      const Stretch before,
      MakeStretch(whole.input, whole.kind, whole.operations.first(cut), whole.operands, meter));
  const StoredTensor kept{.spec = before.program->output, .packing = whole.input.packing};
  ASSIGN_OR_RETURN(
      const Stretch after,
      MakeStretch(kept, {.at_hand = true}, whole.operations.subspan(cut), whole.operands, meter));
  return visit(before, after);
}

int64_t BytesAt(const Stretch& stretch, size_t cut) {
  const Program& program = *stretch.program;
  return cut < program.bytes_before.size() ? program.bytes_before[cut] : program.output_bytes();
}

absl::StatusOr<std::optional<size_t>> BestCut(const Stretch& stretch, const Demand& demand,
                                              double straight_cost, const KeepAllowance& allowance,
                                              Meter meter) {
  TrialMeter trial_meter(meter);
  std::optional<size_t> best;
  double best_cost = straight_cost / 2;
  for (size_t cut = 0; cut <= stretch.operations.size(); ++cut) {
    const int64_t bytes = BytesAt(stretch, cut);
    const auto size = static_cast<double>(bytes);
    const double limit = bytes <= allowance.cheap_bytes
                             ? best_cost
                             : std::min(best_cost, straight_cost - (kLeastPassesSaved * size));
    if (bytes == 0 || Buffer::Footprint(bytes) > allowance.all_bytes ||
        (2 * size) + demand.bytes >= limit) {
      continue;
    }
    trial_meter.BeginTrial();
    ASSIGN_OR_RETURN(
        const double cost,
        WithHalves(stretch, cut, trial_meter, [&](const Stretch& before, const Stretch& after) {
          return absl::StatusOr<double>(size + Straight(before, Demand::Whole(bytes)).cost +
                                        Straight(after, demand).cost);
        }));
    if (cost >= limit) continue;
    best = cut;
    best_cost = cost;
  }
  return best;
}

// Whether one read of all of the output costs about as much as moving each tensor on the way once.
bool RepeatsLittle(const Stretch& stretch, const Demand& demand, double cost) {
  const Program& program = *stretch.program;
  if (demand.reads > 1 || demand.range.size() < program.output_bytes()) return false;
  auto bytes = static_cast<double>(BytesAt(stretch, 0));
  for (const auto& pass : program.passes) bytes += static_cast<double>(*ByteCount(pass->output()));
  return cost <= kMostCostOfOneMove * bytes;
}

absl::StatusOr<Route> Choose(const Stretch& stretch, const Demand& demand, KeepAllowance& allowance,
                             Meter meter) {
  Route straight = Straight(stretch, demand);
  if (straight.cost < kTrivialCost || RepeatsLittle(stretch, demand, straight.cost))
    return straight;
  ASSIGN_OR_RETURN(const std::optional<size_t> cut,
                   BestCut(stretch, demand, straight.cost, allowance, meter));
  if (!cut) return straight;
  const int64_t bytes = BytesAt(stretch, *cut);
  allowance.cheap_bytes -= bytes <= allowance.cheap_bytes ? bytes : 0;
  allowance.all_bytes -= Buffer::Footprint(bytes);
  return WithHalves(
      stretch, *cut, meter,
      [&](const Stretch& before, const Stretch& after) -> absl::StatusOr<Route> {
        ASSIGN_OR_RETURN(Route route, Choose(before, Demand::Whole(bytes), allowance, meter));
        ASSIGN_OR_RETURN(const Route rest, Choose(after, demand, allowance, meter));
        route.legs.back().kept = true;
        route.legs.insert(route.legs.end(), rest.legs.begin(), rest.legs.end());
        route.cost += rest.cost;
        route.operands.insert(route.operands.end(), rest.operands.begin(), rest.operands.end());
        route.reads_apart = true;
        return route;
      });
}

}  // namespace

absl::StatusOr<Route> ChooseRoute(const Graph::Chain& chain, Pass::Input kind, const Demand& demand,
                                  bool decoded_again, KeepAllowance& allowance, Meter meter) {
  const Stretch whole{chain.input, kind, chain.operations, chain.operands, chain.program};
  const int64_t bytes = chain.program->output_bytes();
  const int64_t footprint = Buffer::Footprint(bytes);
  if (!decoded_again || demand.bytes <= static_cast<double>(bytes) ||
      footprint > std::min(allowance.decoded_bytes, allowance.all_bytes)) {
    return Choose(whole, demand, allowance, meter);
  }
  allowance.decoded_bytes -= footprint;
  allowance.all_bytes -= footprint;
  ASSIGN_OR_RETURN(Route route, Choose(whole, Demand::Whole(bytes), allowance, meter));
  route.legs.back().kept = route.reads_apart = true;
  return route;
}

}  // namespace restride::internal
