#include "kernels/blur.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/portable_math.h"
#include "exec/tiled_pass.h"
#include "ops/apply.h"
#include "ops/planes.h"
#include "ops/spatial.h"

namespace restride::internal {
namespace {

class BlurPass final : public TiledPass {
 public:
  BlurPass(const TensorSpec& tensor, PlaneAxes axes, BlurRule rule)
      : TiledPass(TermsOf(tensor, axes, rule)), axes_(axes), rule_(std::move(rule)) {}

  // What a reflection shows is nearer than the radius too.
  Region InputOf(const Region& output) const override {
    Region input = output;
    const auto widen = [&](int axis, const BlurAxis& filter) {
      const int64_t end = output.first[axis] + output.count[axis] + filter.radius();
      input.first[axis] = std::max<int64_t>(output.first[axis] - filter.radius(), 0);
      input.count[axis] = std::min(end, filter.extent) - input.first[axis];
    };
    if (axes_.rows >= 0) widen(axes_.rows, rule_.rows);
    widen(axes_.columns, rule_.columns);
    return input;
  }

  void Compute(const Task& task) const override {
    ForEachPlane(task, axes_, ItemSize(output().dtype),
                 [&](const InputPlane& input, const OutputPlane& output, const Strides& /*index*/) {
                   BlurPlane(rule_, input, output, task.scratch);
                 });
  }

 private:
  static Terms TermsOf(const TensorSpec& tensor, PlaneAxes axes, const BlurRule& rule) {
    const bool whole_pixels =
        axes.columns + 1 < std::ssize(tensor.shape) && tensor.shape.back() <= kMostWholeChannels;
    const int64_t pixel_bytes = ItemSize(tensor.dtype) * (whole_pixels ? tensor.shape.back() : 1);
    const int64_t height = (2 * rule.rows.radius()) + 1;
    const int64_t width = (2 * rule.columns.radius()) + 1;
    std::string description = absl::StrFormat("blur axis %d by %d taps", axes.columns, width);
    if (height > 1) absl::StrAppendFormat(&description, ", axis %d by %d", axes.rows, height);
    return {.input = tensor,
            .output = tensor,
            .description = std::move(description),
            .whole_pixels = whole_pixels,
            .least_input_bytes = height * width * pixel_bytes,
            .scratch_bytes = BlurScratchBytes(rule),
            .memory_bytes = (height + width) * int64_t{sizeof(float)}};
  }

  const PlaneAxes axes_;
  const BlurRule rule_;
};

// From the middle outwards. It ends before weights that cannot matter, since subnormal numbers are
// many times slower.
std::vector<float> GaussianWeights(double sigma, int64_t radius, Dtype dtype) {
  const double least = dtype == Dtype::kUint8 ? 0x1p-24 : std::numeric_limits<float>::min();
  std::vector<double> heights = {1};
  double total = 1;
  for (int64_t k = 1; k <= radius && sigma > 0; ++k) {
    const double distance = static_cast<double>(k) / sigma;
    heights.push_back(portable::Exp(-0.5 * distance * distance));
    total += 2 * heights.back();
  }
  std::vector<float> weights;
  for (const double height : heights) {
    if (height / total >= least) weights.push_back(static_cast<float>(height / total));
  }
  return weights;
}

// For the i-th of the axes.
absl::StatusOr<std::vector<float>> BlurWeights(const ops::Blur& op, size_t i, Dtype dtype) {
  const double sigma = op.sigma[op.sigma.size() > 1 ? i : 0];
  if (!std::isfinite(sigma) || sigma < 0) {
    return Invalid("sigma is %g; it must be finite, and 0 or more", sigma);
  }
  if (op.radius.empty()) {
    const double radius = std::floor((4 * sigma) + 0.5);
    if (radius > kMostBlurRadius) {
      return Invalid("sigma is %g, which takes a radius of %g; give a radius of at most %d", sigma,
                     radius, kMostBlurRadius);
    }
    return GaussianWeights(sigma, static_cast<int64_t>(radius), dtype);
  }
  const int64_t radius = op.radius[op.radius.size() > 1 ? i : 0];
  if (radius < 0 || radius > kMostBlurRadius) {
    return Invalid("radius is %d; it must be 0 to %d", radius, kMostBlurRadius);
  }
  return GaussianWeights(sigma, radius, dtype);
}

// A single axis is paired with one that is left alone, so that the rows are long and adjacent.
PlaneAxes PlaneAround(const std::vector<int>& blurred, const Shape& shape) {
  const auto [low, high] = std::ranges::minmax(blurred);
  if (low != high) return {low, high};
  int columns = static_cast<int>(shape.size()) - 1;
  if (columns > low && shape.back() <= kMostWholeChannels) --columns;
  return {low == columns ? low - 1 : low, columns};
}

}  // namespace

absl::Status Apply(const ops::Blur& op, Builder& builder) {
  const TensorSpec tensor = {builder.dtype(), builder.shape()};
  if (tensor.dtype != Dtype::kUint8 && tensor.dtype != Dtype::kFloat32) {
    return Invalid("it takes uint8 and float32, not %s; cast first", DtypeName(tensor.dtype));
  }
  if (op.axes.size() > 2) return Invalid("axes has %d items; it takes 1 or 2", op.axes.size());
  ASSIGN_OR_RETURN(const std::vector<int> axes,
                   SpatialAxes(op.axes, op.axes.empty() ? 2 : op.axes.size(), tensor.shape));
  if (op.sigma.size() != 1 && op.sigma.size() != axes.size()) {
    return Invalid("sigma has %d items; it takes one, or one for each of the %d axes",
                   op.sigma.size(), axes.size());
  }
  if (op.radius.size() > 1 && op.radius.size() != axes.size()) {
    return Invalid("radius has %d items; it takes none, one, or one for each of the %d axes",
                   op.radius.size(), axes.size());
  }
  std::vector<std::vector<float>> weights(tensor.shape.size(), {1});
  std::vector<int> blurred;
  for (size_t i = 0; i < axes.size(); ++i) {
    ASSIGN_OR_RETURN(std::vector<float> filter, BlurWeights(op, i, tensor.dtype));
    if (filter.size() == 1 || tensor.shape[axes[i]] <= 1) continue;
    weights[axes[i]] = std::move(filter);
    blurred.push_back(axes[i]);
  }
  if (blurred.empty()) return absl::OkStatus();

  const PlaneAxes plane = PlaneAround(blurred, tensor.shape);
  const auto along = [&](int axis) {
    return axis < 0 ? BlurAxis() : BlurAxis{std::move(weights[axis]), tensor.shape[axis]};
  };
  return builder.Append(std::make_shared<BlurPass>(
      tensor, plane,
      BlurRule{along(plane.rows), along(plane.columns), tensor.dtype == Dtype::kFloat32}));
}

}  // namespace restride::internal
