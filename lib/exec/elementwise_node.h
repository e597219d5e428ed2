#ifndef RESTRIDE_EXEC_ELEMENTWISE_NODE_H_
#define RESTRIDE_EXEC_ELEMENTWISE_NODE_H_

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

// It reads a tile of each input, and takes the tile through all the terms block by block.
NodePtr MakeElementwiseNode(std::shared_ptr<const Formula> formula, NodePtr input,
                            const Wiring& wiring);

// The bytes of an input that a range of the result takes, where the input broadcasts to the result.
ByteRange InputRangeOf(const TensorSpec& input, const TensorSpec& result, ByteRange range);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_ELEMENTWISE_NODE_H_
