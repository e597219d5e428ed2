#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "exec/tiled_pass.h"
#include "kernels/noise.h"
#include "ops/apply.h"
#include "ops/patches.h"
#include "ops/scalar.h"
#include "ops/spatial.h"

namespace restride::internal {
namespace {

class ErasePass final : public TiledPass {
 public:
  ErasePass(const TensorSpec& tensor, Region box, const ChannelFill& fill,
            std::optional<uint64_t> noise_seed)
      : TiledPass(
            {.input = tensor,
             .output = tensor,
             .description = absl::StrFormat("erase %s at %s with %s",
                                            ToString(Shape(box.count.begin(), box.count.end())),
                                            ToString(Shape(box.first.begin(), box.first.end())),
                                            noise_seed ? "noise" : "a fill"),
             .memory_bytes = std::ssize(fill.values) * ItemSize(tensor.dtype)}),
        box_(std::move(box)),
        filler_(fill, tensor.dtype),
        noise_seed_(noise_seed) {}

  void Compute(const Task& task) const override {
    const Region& region = task.output.region;
    const Region covered = Overlap(region, box_);
    if (covered.elements() < region.elements()) {
      WritePart(task.output, region, ItemSize(output().dtype), task.input.data, task.input.strides);
    }
    if (covered.elements() == 0) return;
    if (noise_seed_) {
      ForEachRunOf(task.output, covered, output(),
                   [&](int64_t first, int64_t count, std::byte* to) {
                     GaussianNoise(output().dtype, *noise_seed_, first, count, to);
                   });
    } else {
      filler_.Run(task.output, covered);
    }
  }

 private:
  const Region box_;
  const Filler filler_;
  const std::optional<uint64_t> noise_seed_;
};

absl::StatusOr<std::vector<int>> ErasedAxes(const ops::Erase& op, const Shape& shape) {
  if (op.size.empty() || op.size.size() > shape.size()) {
    return Invalid("size has %d items; shape %s allows 1 to %d", op.size.size(), ToString(shape),
                   shape.size());
  }
  std::vector<int64_t> named = op.axes;
  if (named.empty()) {
    named.resize(op.size.size());
    std::iota(named.begin(), named.end(), 0);
  }
  if (op.begin.size() != op.size.size() || named.size() != op.size.size()) {
    const bool of_begin = op.begin.size() != op.size.size();
    return Invalid("%s has %d items and size has %d; they must agree", of_begin ? "begin" : "axes",
                   of_begin ? op.begin.size() : named.size(), op.size.size());
  }
  return AnnotateResult(CanonicalAxes(named, static_cast<int>(shape.size())), "axes");
}

}  // namespace

absl::Status Apply(const ops::Erase& op, Builder& builder) {
  const TensorSpec tensor{builder.dtype(), builder.shape()};
  ASSIGN_OR_RETURN(const std::vector<int> axes, ErasedAxes(op, tensor.shape));
  Region box{Strides(tensor.shape.size()), {tensor.shape.begin(), tensor.shape.end()}};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = tensor.shape[axes[i]];
    if (op.begin[i] < 0 || op.begin[i] > extent) {
      return Invalid("begin[%d] is %d; the extent %d allows 0 to %d", i, op.begin[i], extent,
                     extent);
    }
    if (op.size[i] < 0 || op.size[i] > extent - op.begin[i]) {
      return Invalid("size[%d] is %d; from %d the extent %d allows 0 to %d", i, op.size[i],
                     op.begin[i], extent, extent - op.begin[i]);
    }
    box.first[axes[i]] = op.begin[i];
    box.count[axes[i]] = op.size[i];
  }
  if (op.noise_seed) {
    if (!op.fill.empty()) return Invalid("fill and noise_seed are both set; give one");
    RETURN_IF_ERROR(Annotate(CheckArithmetic(tensor.dtype), "noise_seed"));
  }
  ASSIGN_OR_RETURN(const ChannelFill fill, ToFill(op.fill, tensor, axes));
  if (box.elements() == 0) return absl::OkStatus();
  return builder.Append(std::make_shared<ErasePass>(tensor, std::move(box), fill, op.noise_seed));
}

}  // namespace restride::internal
