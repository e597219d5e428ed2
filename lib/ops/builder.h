#ifndef RESTRIDE_OPS_BUILDER_H_
#define RESTRIDE_OPS_BUILDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/meter.h"
#include "exec/pass.h"
#include "plan/remap.h"
#include "plan/stage.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

// Builds a program from the few rewrites that every operation comes down to. A rewrite that does
// not fit the current stage starts another, where it always fits.
//
// Callers check their arguments. The methods that return a status can make a tensor larger, and
// refuse only a size that overflows or a rank past the limit.
class Builder {
 public:
  // `input` has passed ByteCount. `meter` and `operands` must outlive the builder.
  Builder(const TensorSpec& input, Meter meter, absl::Span<const Operand> operands = {});

  // Null unless the chain was given it.
  const Operand* OperandOf(int64_t part) const;

  // Declares that the values are now the stored ones. Anything but a move ends that.
  void MarkAsStored(std::shared_ptr<const Packing> packing) { packing_ = std::move(packing); }
  // Ends it too. Absent if it had ended, and null if the stored values stand for themselves.
  std::optional<std::shared_ptr<const Packing>> TakePacking() {
    return std::exchange(packing_, {});
  }

  // Before an operation allocates more than its arguments take, and with 0 during long work.
  absl::Status Charge(int64_t bytes) const { return meter_(bytes); }

  // As the first rewrite: the input holds parts with these extents along `axis`, end to end.
  absl::Status Concatenate(int axis, absl::Span<const int64_t> extents);

  Dtype dtype() const { return stage().output.dtype; }
  const Shape& shape() const { return stage().output.shape; }
  int rank() const { return static_cast<int>(shape().size()); }

  // `shape` has as many elements as the current one.
  absl::Status Reshape(Shape shape);

  void Permute(absl::Span<const int> permutation);

  // The segments cover the new axis exactly once.
  absl::Status RemapAxis(int axis, int64_t new_extent, absl::Span<const Segment> segments);

  // Keeps `count` positions of an axis.
  void SliceAxis(int axis, int64_t start, int64_t count, int64_t step = 1);

  absl::Status PadAxis(int axis, int64_t before, int64_t after, const Element& value);

  // Every element of the view lies inside the current tensor.
  void View(const Shape& shape, absl::Span<const int64_t> strides, int64_t offset);

  // Adds position * strides[i] to the offsets of some boxes, from box `first` on, for their first
  // position on each axis i.
  using LocateBoxes = absl::FunctionRef<absl::Status(absl::Span<const int64_t> strides,
                                                     int64_t first, absl::Span<int64_t> offsets)>;

  // Takes `count` boxes along a new first axis. They have `sizes` on `axes`, and lie inside.
  // For one axis, `positions` may list where they begin. Unless one of those lies outside, the
  // program refers to the list in place of a table of its own.
  absl::Status Pick(absl::Span<const int> axes, absl::Span<const int64_t> sizes, int64_t count,
                    LocateBoxes locate, absl::Span<const int64_t> positions = {});

  void ReverseSequences(int batch_axis, int seq_axis, const std::vector<int64_t>& lengths);

  // Goes on with a pass of another kind, which is made for the tensor as it is now. The pass
  // before it may take over its work.
  absl::Status Append(std::shared_ptr<const Pass> pass);

  // A step that is per channel needs the axis that holds the channels.
  absl::Status AddStep(Step step, std::optional<int> channel_axis = std::nullopt);

  // Notes the size of the tensor as an operation begins, and charges for what has been built.
  absl::Status BeginOperation();

  absl::StatusOr<Program> Finish() &&;

 private:
  const Stage& stage() const { return stage_; }
  Stage& stage() { return stage_; }
  void AddPass(std::shared_ptr<const Pass> pass);
  void EndStage();
  void StartStage(TensorSpec input);
  absl::Status ChargeForGrowth();

  // Lets `rewrite` change a copy of the pieces, unless there are none or the new shape is empty.
  // If it returns false, runs it again on a new stage.
  void Rewrite(Shape new_shape, absl::FunctionRef<bool(std::vector<Piece>&)> rewrite);

  Meter meter_;
  absl::Span<const Operand> operands_;
  std::optional<std::shared_ptr<const Packing>> packing_;
  int64_t charged_ = 0;
  Program program_;
  Stage stage_;  // the one after its passes
};

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_BUILDER_H_
