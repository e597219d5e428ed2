#include "ops/compile.h"

#include <array>
#include <utility>

#include "ops/apply.h"
#include "restride/plan.h"

namespace restride::internal {
namespace {

// In the order of the variant, and spelled as in the contract.
constexpr std::array<std::string_view, std::variant_size_v<Operation>> kNames = {
    "slice",     "slice",     "slice",       "slice",   "reverse",     "reverse_sequence",
    "transpose", "swap_axes", "reshape",     "squeeze", "expand_dims", "broadcast",
    "pad",       "to_format", "from_format", "cast",    "normalize"};

}  // namespace

absl::Status CheckOperationCount(size_t count) {
  if (count <= kMaxOperations) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the chain has %d operations; the limit is %d", count,
               kMaxOperations);
}

absl::StatusOr<Program> Compile(const StoredTensor& input, absl::Span<const Operation> operations) {
  RETURN_IF_ERROR(CheckOperationCount(operations.size()));
  RETURN_IF_ERROR(Annotate(ByteCount(input.spec).status(), "input"));
  const auto& [dtype, shape] = input.spec;
  Builder builder({dtype, input.fortran_order ? Shape(shape.rbegin(), shape.rend()) : shape});
  if (input.fortran_order) RETURN_IF_ERROR(Apply(ops::Transpose{}, builder));
  if (input.big_endian && ItemSize(dtype) > 1) {
    RETURN_IF_ERROR(builder.AddStep({"swap bytes", dtype, ByteSwapKernel(dtype)}));
  }
  for (size_t i = 0; i < operations.size(); ++i) {
    const absl::Status status =
        std::visit([&builder](const auto& op) { return Apply(op, builder); }, operations[i]);
    if (status.ok()) continue;
    const std::string_view name = kNames[operations[i].index()];
    return Annotate(status, operations.size() == 1
                                ? std::string(name)
                                : absl::StrFormat("operations[%d], %s", i, name));
  }
  return std::move(builder).Finish();
}

std::optional<ops::SliceByBounds> LastViewAsSlice(const TensorSpec& input,
                                                  absl::Span<const Operation> operations) {
  for (size_t i = operations.size(); i-- > 0;) {
    if (const auto* view = std::get_if<ops::SliceByView>(&operations[i])) {
      return RecognizeSlice(Compile({input}, operations.first(i))->output().shape, *view);
    }
  }
  return std::nullopt;
}

}  // namespace restride::internal
