#ifndef RESTRIDE_EXEC_REDUCTION_PASS_H_
#define RESTRIDE_EXEC_REDUCTION_PASS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "exec/pass.h"
#include "exec/walk_plan.h"

namespace restride::internal {

// The elements of a box in memory. Neighbours on each axis are `steps` bytes apart.
template <typename Byte>
struct BoxView {
  Byte* At(const Cuboid& part) const {
    Byte* at = data;
    for (size_t i = 0; i < steps.size(); ++i) at += (part.sides[i].first - first[i]) * steps[i];
    return at;
  }

  Byte* data = nullptr;
  Strides first;  // the position of that element
  Strides steps;
};

// How a box may be shared among threads: along one axis, positions that lie in the same segment
// must be taken in their order.
struct Sequence {
  int axis = -1;  // if there is any such
  int64_t segment = 1;
  int64_t row = 1;  // so many positions are best taken together
};

// Shows the pieces of a box, which fit a core's cache, on all threads.
absl::Status ForEachPiece(const Cuboid& box, int64_t element_bytes, const AxisOrder& order,
                          Sequence sequence, const Run& run, CuboidVisitor visit);

// One window of a walk, whose blocks are at hand.
struct WalkWindow {
  using Visitor = absl::FunctionRef<void(const Cuboid& piece, const BoxView<const std::byte>&)>;

  // Shows its pieces with their values, on all threads.
  absl::Status Read(Sequence sequence, const Run& run, Visitor visit) const;

  const WalkedTensor& tensor;
  const Walk& walk;
  Cuboid box;
};

// A pass whose every result depends on all positions of some axes of its input. It says how windows
// of the input add up. Which windows, their loading, and what is held of the results follow from
// that.
class ReductionPass : public Pass {
 public:
  struct Terms {
    TensorSpec input;           // not empty
    std::vector<bool> reduced;  // for each of its axes
    TensorSpec output;          // a result for each position of the others, in C order
    std::string description;
    int64_t scratch_bytes = 0;  // that each piece takes
  };

  // The state of one walk. Not thread-safe.
  class Accumulator {
   public:
    virtual ~Accumulator() = default;

    // Takes the windows in their order, though whole bands may be left out. After a band's last
    // one, its results have been written. Their positions on the reduced axes mean nothing.
    virtual absl::Status Take(const WalkWindow& window, const BoxView<std::byte>& results,
                              const Run& run) = 0;
  };

  // The bits of the results must not depend on the walk, which outlives the accumulator.
  virtual absl::StatusOr<std::unique_ptr<Accumulator>> Begin(const Walk& walk,
                                                             const Run& run) const = 0;
  // What that allocates.
  virtual int64_t StateBytes(const Walk& walk) const = 0;
  // The order of the walks for which that is least. The reduced axes come after the others.
  virtual AxisOrder ThriftiestOrder() const;

  // An output that is no larger is computed once and held, so there is no need to keep it.
  static constexpr int64_t kFewResultBytes = 64 << 10;
  // An input that is no larger is loaded by the scheduler above, side by side with others.
  static constexpr int64_t kSmallInputBytes = 4 << 20;

  // Axes of extent 1 have gone, and some axis is reduced.
  const Terms& terms() const { return terms_; }
  int64_t result_bytes() const { return result_bytes_; }

  // The least box of the input that has all that a range of the output needs. Its results are a
  // range too.
  Cuboid RegionOf(ByteRange range) const;
  ByteRange ResultsOf(const Cuboid& region) const;
  // The least range of the input that has all that a range of the output needs.
  ByteRange InputRange(ByteRange range) const;
  bool IsAlwaysHeld(const Cuboid& region) const;
  double BytesToRead(const Demand& demand) const;  // of the input, to meet one that is not empty

  const TensorSpec& output() const final { return terms_.output; }
  int64_t memory_bytes() const final { return 2048; }  // with its node
  Estimate Meet(const Demand& demand, Input input) const final;
  absl::StatusOr<NodePtr> MakeNode(NodePtr input, const Wiring& wiring) const final;
  std::string Describe() const final;

 protected:
  explicit ReductionPass(Terms terms);

 private:
  // With 0 on the reduced axes.
  Strides PositionOf(int64_t result) const;

  const Terms terms_;
  int64_t result_bytes_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_REDUCTION_PASS_H_
