#include "exec/elementwise_pass.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "exec/strided_pass.h"
#include "restride/batch.h"

namespace restride::internal {
namespace {

// Only a tensor that is computed many times over can make them more than a batch has parts.
constexpr int64_t kMostWays = kMaxParts;

class ElementwisePass final : public Pass {
 public:
  explicit ElementwisePass(Formula formula) : formula_(std::move(formula)) {}

  const Formula& formula() const { return formula_; }

  const TensorSpec& output() const override { return formula_.output; }

  int64_t memory_bytes() const override {
    // Each term's share of the node, and its shapes, are about as large again.
    return int64_t{sizeof *this} +
           (std::ssize(formula_.terms) * 2 *
            (int64_t{sizeof(Formula::Term)} + (8 * std::ssize(formula_.shape))));
  }

  std::shared_ptr<const Pass> FoldedWith(const Pass& next) const override {
    return FoldElementwise(*this, next);
  }

  Estimate Meet(const Demand& demand, Input input) const override {
    const Demand own = DemandOn(formula_.input, demand);
    Estimate estimate{own, demand.bytes + (input.at_hand ? 0 : own.cost())};
    for (const Formula::Term& term : formula_.terms) {
      if (!term.operand) continue;
      estimate.cost +=
          estimate.operands.emplace_back(term.operand->part, DemandOn(term.operand->spec, demand))
              .second.cost();
    }
    return estimate;
  }

  absl::StatusOr<NodePtr> MakeNode(NodePtr input, const Wiring& wiring) const override {
    NodePtr node = MakeElementwiseNode({shared_from_this(), &formula_}, std::move(input), wiring);
    if (node->traits().ways <= kMostWays) return node;
    return Error(Reason::kLimitExceeded,
                 "operands that share tensors would take %d reads for each element, since those "
                 "are too large to keep (--memory-budget); the limit is %d",
                 node->traits().ways, kMostWays);
  }

  std::string Describe() const override {
    std::string text =
        absl::StrFormat("%s -> %s\n", ToString(formula_.input), ToString(formula_.output));
    for (const Formula::Term& term : formula_.terms) {
      absl::StrAppendFormat(&text, "  in cache: %s\n", term.step.description);
    }
    return text;
  }

 private:
  Demand DemandOn(const TensorSpec& input, const Demand& demand) const {
    if (demand.range.empty()) return {};
    const double reads = std::max({demand.reads, demand.bytes / kTaskBytes, 1.0});
    double left = demand.bytes / reads / static_cast<double>(ItemSize(formula_.output.dtype));
    double taken = 1;  // by one read
    for (size_t axis = input.shape.size(); axis-- > 0;) {
      taken *= std::clamp(left, 1.0, static_cast<double>(input.shape[axis]));
      left /= static_cast<double>(formula_.shape[axis]);
    }
    return {InputRangeOf(input, {formula_.output.dtype, formula_.shape}, demand.range), reads,
            reads * taken * static_cast<double>(ItemSize(input.dtype))};
  }

  const Formula formula_;
};

std::optional<Formula> FormulaOf(const Pass& pass) {
  if (const auto* own = dynamic_cast<const ElementwisePass*>(&pass)) return own->formula();
  const auto* const strided = dynamic_cast<const StridedPass*>(&pass);
  if (strided == nullptr) return std::nullopt;
  const Stage& stage = strided->stage();
  if (!MovesNothing(stage) || std::ranges::any_of(stage.steps, &Step::per_channel))
    return std::nullopt;
  Formula formula{stage.input.shape, stage.input, stage.output, {}};
  for (const Step& step : stage.steps) formula.terms.push_back({step});
  return formula;
}

// Whether any shape with as many elements would do as well.
bool IsShapeless(const Formula& formula) {
  return std::ranges::none_of(formula.terms,
                              [](const Formula::Term& term) { return term.operand.has_value(); });
}

}  // namespace

std::shared_ptr<const Pass> MakeElementwisePass(Formula formula) {
  return std::make_shared<ElementwisePass>(std::move(formula));
}

std::shared_ptr<const Pass> FoldElementwise(const Pass& first, const Pass& second) {
  const auto is_own = [](const Pass& pass) {
    return dynamic_cast<const ElementwisePass*>(&pass) != nullptr;
  };
  if (!is_own(first) && !is_own(second)) return nullptr;
  std::optional<Formula> both = FormulaOf(first);
  const std::optional<Formula> next = FormulaOf(second);
  // What the second broadcasts would be computed over and over.
  if (!both || !next || next->input.shape != next->shape) return nullptr;
  if (IsShapeless(*both)) both->shape = both->input.shape = next->shape;
  if (!IsShapeless(*next) && both->shape != next->shape) return nullptr;
  both->terms.insert(both->terms.end(), next->terms.begin(), next->terms.end());
  both->output = next->output;
  return MakeElementwisePass(*std::move(both));
}

}  // namespace restride::internal
