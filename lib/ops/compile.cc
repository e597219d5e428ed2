#include "ops/compile.h"

#include <utility>

#include "ops/apply.h"
#include "ops/resize.h"
#include "restride/plan.h"

namespace restride::internal {

absl::Status CheckOperationCount(size_t count) {
  if (count <= kMaxOperations) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the chain has %d operations; the limit is %d", count,
               kMaxOperations);
}

absl::Status AboutOperation(const absl::Status& status, absl::Span<const Operation> operations,
                            size_t place) {
  const auto name = std::visit([](const auto& op) { return op.kName; }, operations[place]);
  return Annotate(status, operations.size() == 1
                              ? std::string(name)
                              : absl::StrFormat("operations[%d], %s", place, name));
}

absl::StatusOr<Program> Compile(const StoredTensor& input, absl::Span<const Operation> operations,
                                Meter meter, absl::Span<const Operand> operands) {
  RETURN_IF_ERROR(CheckOperationCount(operations.size()));
  RETURN_IF_ERROR(Annotate(ByteCount(input.spec).status(), "input"));
  const auto [dtype, shape] = input.stored_spec();
  Shape stored = input.fortran_order ? Shape(shape.rbegin(), shape.rend()) : shape;
  if (input.swapped) std::swap(stored[0], stored[1]);
  Builder builder({dtype, std::move(stored)}, meter, operands);
  if (input.swapped) RETURN_IF_ERROR(Apply(ops::SwapAxes{0, 1}, builder));
  if (!input.reversed_axes.empty())
    RETURN_IF_ERROR(Apply(ops::Reverse{input.reversed_axes}, builder));
  if (input.draft) RETURN_IF_ERROR(ResizeDraft(*input.draft, input.spec.shape, builder));
  if (!input.cut_extents.empty()) {
    RETURN_IF_ERROR(builder.Concatenate(input.cut_axis, input.cut_extents));
  }
  if (input.fortran_order) RETURN_IF_ERROR(Apply(ops::Transpose{}, builder));
  if (input.big_endian && ItemSize(dtype) > 1) {
    RETURN_IF_ERROR(builder.AddStep({"swap bytes", dtype, ByteSwapKernel(dtype)}));
  }
  if (const auto& scaling = input.scaling) {
    RETURN_IF_ERROR(Apply(ops::Cast{input.spec.dtype}, builder));
    RETURN_IF_ERROR(Apply(ops::Rescale{scaling->slope, scaling->intercept}, builder));
  }
  if (!input.draft) builder.MarkAsStored(input.packing);  // a draft has been resized
  for (size_t i = 0; i < operations.size(); ++i) {
    RETURN_IF_ERROR(builder.BeginOperation());
    const absl::Status status =
        std::visit([&builder](const auto& op) { return Apply(op, builder); }, operations[i]);
    if (!status.ok()) return AboutOperation(status, operations, i);
  }
  return std::move(builder).Finish();
}

absl::StatusOr<std::optional<ops::SliceByBounds>> LastViewAsSlice(
    const TensorSpec& input, absl::Span<const Operation> operations, Meter meter) {
  for (size_t i = operations.size(); i-- > 0;) {
    if (const auto* view = std::get_if<ops::SliceByView>(&operations[i])) {
      ASSIGN_OR_RETURN(const Program before, Compile({input}, operations.first(i), meter));
      return RecognizeSlice(before.output.shape, *view);
    }
  }
  return std::nullopt;
}

}  // namespace restride::internal
