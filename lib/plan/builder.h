#ifndef RESTRIDE_PLAN_BUILDER_H_
#define RESTRIDE_PLAN_BUILDER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "plan/program.h"
#include "plan/remap.h"

namespace restride::internal {

// Builds a program from the few rewrites that every operation comes down to. A rewrite that does
// not fit the current stage starts another, where it always fits.
//
// Callers check their arguments. The methods that return a status can make a tensor larger, and
// refuse only a size that overflows or a rank past the limit.
class Builder {
 public:
  // `input` has passed ByteCount.
  explicit Builder(const TensorSpec& input);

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

  void ReverseSequences(int batch_axis, int seq_axis, const std::vector<int64_t>& lengths);

  // A step that is per channel needs the axis that holds the channels.
  absl::Status AddStep(Step step, std::optional<int> channel_axis = std::nullopt);

  Program Finish() &&;

 private:
  const Stage& stage() const { return program_.stages.back(); }
  Stage& stage() { return program_.stages.back(); }
  void StartStage(TensorSpec input);

  // Lets `rewrite` change a copy of the pieces, unless there are none or the new shape is empty.
  // If it returns false, runs it again on a new stage.
  void Rewrite(Shape new_shape, absl::FunctionRef<bool(std::vector<Piece>&)> rewrite);

  Program program_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_PLAN_BUILDER_H_
