#include <cmath>
#include <memory>

#include "exec/tiled_pass.h"
#include "kernels/noise.h"
#include "ops/apply.h"
#include "ops/patches.h"

namespace restride::internal {
namespace {

class NoisePass final : public TiledPass {
 public:
  NoisePass(const TensorSpec& tensor, const ops::AddNoise& op)
      : TiledPass({.input = tensor,
                   .output = tensor,
                   .description = absl::StrFormat("add noise of deviation %g", op.stddev)}),
        form_(tensor.dtype),
        op_(op) {}

  void Compute(const Task& task) const override {
    const Region& region = task.output.region;
    WritePart(task.output, region, form_.item_bytes, task.input.data, task.input.strides);
    ForEachRunOf(task.output, region, output(), [&](int64_t first, int64_t count, std::byte* data) {
      AddGaussianNoise(form_, op_.stddev, op_.seed, first, count, data);
    });
  }

 private:
  const RealForm form_;
  const ops::AddNoise op_;
};

}  // namespace

absl::Status Apply(const ops::AddNoise& op, Builder& builder) {
  const TensorSpec tensor{builder.dtype(), builder.shape()};
  if (KindOf(tensor.dtype) != Kind::kFloat) {
    return Invalid("it takes floats, not %s; cast first", DtypeName(tensor.dtype));
  }
  if (!std::isfinite(op.stddev) || op.stddev < 0) {
    return Invalid("stddev is %g; it must be finite, and 0 or more", op.stddev);
  }
  if (op.stddev == 0) return absl::OkStatus();
  // Only the place in the flat order counts, but a tile needs an axis.
  RETURN_IF_ERROR(builder.Reshape(tensor.shape.empty() ? Shape{1} : tensor.shape));
  RETURN_IF_ERROR(
      builder.Append(std::make_shared<NoisePass>(TensorSpec{tensor.dtype, builder.shape()}, op)));
  return builder.Reshape(tensor.shape);
}

}  // namespace restride::internal
