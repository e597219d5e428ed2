// Steps on single elements, of which some combine them with other tensors. What needs no other
// tensor is a step of a strided pass, and moves here only to join such a pass beside it.
#ifndef RESTRIDE_EXEC_ELEMENTWISE_PASS_H_
#define RESTRIDE_EXEC_ELEMENTWISE_PASS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "exec/pass.h"
#include "plan/stage.h"

namespace restride::internal {

struct Formula {
  struct Term {
    enum class Exponent : uint8_t { kNeither, kValue, kOperand };

    Step step;  // not per channel
    // If set, it takes the place of the step's constants, after a cast to the step's result.
    std::optional<Operand> operand{};
    Exponent exponent = Exponent::kNeither;  // of a signed integer, so it may not be negative
  };

  Shape shape;  // not empty. The input and the operands have its rank, and broadcast to it.
  TensorSpec input;
  TensorSpec output;        // with as many elements as `shape`
  std::vector<Term> terms;  // at least one
};

std::shared_ptr<const Pass> MakeElementwisePass(Formula formula);

// Pass::FoldedWith, if one of the two is such a pass and the other only changes values.
std::shared_ptr<const Pass> FoldElementwise(const Pass& first, const Pass& second);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_ELEMENTWISE_PASS_H_
