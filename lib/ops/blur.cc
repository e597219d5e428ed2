#include "kernels/blur.h"

#include <algorithm>
#include <cmath>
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

struct Gaussian {
  double sigma;
  int64_t radius;
};

// For the i-th of the axes.
absl::StatusOr<Gaussian> GaussianOf(const ops::Blur& op, size_t i) {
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
    return Gaussian{sigma, static_cast<int64_t>(radius)};
  }
  const int64_t radius = op.radius[op.radius.size() > 1 ? i : 0];
  if (radius < 0 || radius > kMostBlurRadius) {
    return Invalid("radius is %d; it must be 0 to %d", radius, kMostBlurRadius);
  }
  return Gaussian{sigma, radius};
}

// From the middle outwards. A reflected axis repeats, so a weight that reaches past a short one is
// added to a nearer one. Those that cannot matter are left out, since subnormal numbers are slow.
std::vector<float> WeightsOf(Gaussian gaussian, int64_t extent, Dtype dtype) {
  if (gaussian.sigma == 0 || extent <= 1) return {1};
  const int64_t period = 2 * (extent - 1);
  std::vector<double> heights(std::min(gaussian.radius + 1, extent));
  double total = heights[0] = 1;
  for (int64_t k = 1; k <= gaussian.radius; ++k) {
    const double distance = static_cast<double>(k) / gaussian.sigma;
    const double height = portable::Exp(-0.5 * distance * distance);
    const int64_t place = std::min(k % period, period - (k % period));
    heights[place] += place == 0 ? 2 * height : height;
    total += 2 * height;
  }
  const double least = dtype == Dtype::kUint8 ? 0x1p-24 : 0x1p-60;
  while (heights.back() < least * total) heights.pop_back();
  std::vector<float> weights;
  weights.reserve(heights.size());
  for (const double height : heights) weights.push_back(static_cast<float>(height / total));
  return weights;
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
    ASSIGN_OR_RETURN(const Gaussian gaussian, GaussianOf(op, i));
    weights[axes[i]] = WeightsOf(gaussian, tensor.shape[axes[i]], tensor.dtype);
    if (weights[axes[i]].size() > 1) blurred.push_back(axes[i]);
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
