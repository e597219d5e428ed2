#include "kernels/blur.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/portable_math.h"
#include "exec/tiled_pass.h"
#include "ops/apply.h"
#include "ops/planes.h"
#include "ops/spatial.h"

namespace restride::internal {
namespace {

// Along one or two axes. `earlier` has the radii of the passes before it, for each axis.
class BlurPass final : public TiledPass {
 public:
  BlurPass(const Shape& shape, PlaneAxes axes, BlurRule rule, std::vector<int64_t> earlier)
      : TiledPass(TermsOf(shape, axes, rule, std::move(earlier))),
        axes_(axes),
        rule_(std::move(rule)) {}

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
    ForEachPlane(terms(), task, axes_,
                 [&](const InputPlane& input, const OutputPlane& output, const Strides& /*index*/) {
                   BlurPlane(rule_, input, output, task.scratch);
                 });
  }

 private:
  static Terms TermsOf(const Shape& shape, PlaneAxes axes, const BlurRule& rule,
                       std::vector<int64_t> earlier) {
    const bool whole_pixels =
        axes.columns + 1 < std::ssize(shape) && shape.back() <= kMostWholeChannels;
    const int64_t pixel_bytes = rule.input.item_bytes * (whole_pixels ? shape.back() : 1);
    const int64_t height = (2 * rule.rows.radius()) + 1;
    const int64_t width = (2 * rule.columns.radius()) + 1;
    std::string description = absl::StrFormat("blur axis %d by %d taps", axes.columns, width);
    if (height > 1) absl::StrAppendFormat(&description, ", axis %d by %d", axes.rows, height);
    return {.input = {rule.input.dtype, shape},
            .output = {rule.output.dtype, shape},
            .description = std::move(description),
            .whole_pixels = whole_pixels,
            .least_input_bytes = height * width * pixel_bytes,
            .scratch_bytes = BlurScratchBytes(rule),
            .memory_bytes = (height + width) * int64_t{sizeof(double)},
            .margins = std::move(earlier)};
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
std::vector<double> WeightsOf(Gaussian gaussian, int64_t extent, Dtype dtype) {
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
  for (double& height : heights) height /= total;
  return heights;
}

// A single axis is paired with one that is left alone, so that the rows are long and adjacent.
PlaneAxes PlaneAround(int low, int high, const Shape& shape) {
  if (low != high) return {low, high};
  int columns = static_cast<int>(shape.size()) - 1;
  if (columns > low && shape.back() <= kMostWholeChannels) --columns;
  return {low == columns ? low - 1 : low, columns};
}

absl::StatusOr<std::vector<int>> BlurredAxes(const ops::Blur& op, const Shape& shape) {
  if (!op.axes.empty()) return SpatialAxes(op.axes, op.axes.size(), shape);
  if (op.sigma.size() > 1 && op.sigma.size() < shape.size())
    return SpatialAxes({}, op.sigma.size(), shape);
  const bool is_picture = op.sigma.size() == 1 && shape.size() == 3 && EndsInChannels(shape, 2);
  std::vector<int> axes(is_picture ? 2 : shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

absl::Status Apply(const ops::Blur& op, Builder& builder) {
  const TensorSpec tensor = {builder.dtype(), builder.shape()};
  RETURN_IF_ERROR(CheckBlendable(tensor.dtype));
  ASSIGN_OR_RETURN(const std::vector<int> axes, BlurredAxes(op, tensor.shape));
  if (op.sigma.size() != 1 && op.sigma.size() != axes.size()) {
    return Invalid("sigma has %d items; it takes one, or one for each of the %d axes",
                   op.sigma.size(), axes.size());
  }
  if (op.radius.size() > 1 && op.radius.size() != axes.size()) {
    return Invalid("radius has %d items; it takes none, one, or one for each of the %d axes",
                   op.radius.size(), axes.size());
  }
  std::vector<std::vector<double>> weights(tensor.shape.size(), {1});
  std::vector<int> blurred;
  for (size_t i = 0; i < axes.size(); ++i) {
    ASSIGN_OR_RETURN(const Gaussian gaussian, GaussianOf(op, i));
    weights[axes[i]] = WeightsOf(gaussian, tensor.shape[axes[i]], tensor.dtype);
    if (weights[axes[i]].size() > 1) blurred.push_back(axes[i]);
  }
  std::ranges::sort(blurred);

  // A pass for each two axes, with reals between them. One for all would have to hold a cube of
  // taps, and the innermost go last so that they get the long rows.
  const RealForm form(tensor.dtype);
  const RealForm between(form.real);
  std::vector<int64_t> earlier(tensor.shape.size());
  for (size_t begin = 0, end = 2 - (blurred.size() % 2); begin < blurred.size();
       begin = end, end += 2) {
    const int low = blurred[begin];
    const int high = blurred[end - 1];
    const PlaneAxes plane = PlaneAround(low, high, tensor.shape);
    const auto along = [&](int axis) {
      if (axis < 0) return BlurAxis();
      return BlurAxis{axis == low || axis == high ? weights[axis] : std::vector<double>{1},
                      tensor.shape[axis]};
    };
    RETURN_IF_ERROR(builder.Append(std::make_shared<BlurPass>(
        tensor.shape, plane,
        BlurRule{along(plane.rows), along(plane.columns), begin == 0 ? form : between,
                 end == blurred.size() ? form : between},
        earlier)));
    for (const int axis : {low, high}) earlier[axis] = std::ssize(weights[axis]) - 1;
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
