// What a Plan is inside.
#ifndef RESTRIDE_EXEC_PASS_H_
#define RESTRIDE_EXEC_PASS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "exec/node.h"
#include "restride/shape.h"
#include "tensor/extents.h"

namespace restride::internal {

// Reads of a node, summed up.
struct Demand {
  ByteRange range;  // holds them all
  double reads = 0;
  double bytes = 0;

  static Demand Whole(int64_t size) { return {{0, size}, 1, static_cast<double>(size)}; }

  double cost() const { return bytes + (reads * kMaxGapBytes); }
  Demand& operator+=(const Demand& other) {
    return *this = {Hull(range, other.range), reads + other.reads, bytes + other.bytes};
  }
};

// The result of an earlier chain, which a pass may read beside its input.
struct Operand {
  int64_t part;  // as operations name it
  TensorSpec spec;
  bool palette_indices = false;
};

class Reductions;

// What a pass may ask of the call that its node is made for.
struct Wiring {
  std::function<NodePtr(int64_t part)> operand{};
  Demand demand{};  // on the output
  Reductions* reductions = nullptr;
};

// One pass over a tensor. A kind of pass is one file, with its class and its node. Immutable, so
// thread-safe.
class Pass : public std::enable_shared_from_this<Pass> {
 public:
  struct Estimate {
    Demand input;
    double cost = 0;  // in bytes moved, with each read counted as a page more
    std::vector<std::pair<int64_t, Demand>> operands{};  // by Operand::part
    // It reads its input under a scheduler of its own, so it shares no decoding with other readers.
    bool reads_apart = false;
  };

  struct Input {
    bool at_hand = false;  // in memory, or in blocks that stay decoded
    Backing backing = Backing::kMemory;
  };

  virtual ~Pass() = default;

  virtual const TensorSpec& output() const = 0;
  virtual int64_t memory_bytes() const = 0;

  // Whether the output has the very bytes of the input.
  virtual bool is_identity() const { return false; }

  // One pass that does the work of this one and then of `next`, which reads its bytes, perhaps in
  // another shape. Null if there is none.
  virtual std::shared_ptr<const Pass> FoldedWith(const Pass& /*next*/) const { return nullptr; }

  // What it takes to meet a demand on the output, roughly and before there are any nodes.
  virtual Estimate Meet(const Demand& demand, Input input) const = 0;

  // The output, for one call. The node keeps the pass alive.
  virtual absl::StatusOr<NodePtr> MakeNode(NodePtr input, const Wiring& wiring) const = 0;

  // For people to read: a line about the tensors, and then a few that are indented.
  virtual std::string Describe() const = 0;
};

// Each pass reads the bytes of the one before it. There is at least one, and only a lone one can be
// an identity.
struct Program {
  std::vector<std::shared_ptr<const Pass>> passes;
  TensorSpec output{};
  std::vector<int64_t> bytes_before{};  // the size of the tensor that each operation gets

  int64_t output_bytes() const { return ElementCount(output.shape) * ItemSize(output.dtype); }
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_PASS_H_
