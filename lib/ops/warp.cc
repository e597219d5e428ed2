#include "kernels/warp.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "exec/tiled_pass.h"
#include "ops/apply.h"
#include "ops/planes.h"
#include "ops/spatial.h"

namespace restride::internal {
namespace {

// The tensor's axis for each of the map's, in rising order. Without layers the first is -1.
using WarpedAxes = std::array<int, AffineMap::kAxes>;

class WarpPass final : public TiledPass {
 public:
  WarpPass(const TensorSpec& input, Shape shape, WarpedAxes axes, const WarpRule& rule,
           ChannelFill fill)
      : TiledPass(TermsOf(input, std::move(shape), axes, rule, fill)),
        axes_(axes),
        rule_(rule),
        fill_(std::move(fill)) {}

  Region InputOf(const Region& output) const override {
    using Position = AffineMap::Position;
    Region input = output;
    for (int i = rule_.first_axis(); i < AffineMap::kAxes; ++i) {
      Position low = 0;
      Position high = 0;
      for (int j = rule_.first_axis(); j < AffineMap::kAxes; ++j) {
        const int64_t first = output.first[axes_[j]];
        const Position start = rule_.map.Term(i, j, first);
        const Position end = rule_.map.Term(i, j, first + output.count[axes_[j]] - 1);
        low += std::min(start, end);
        high += std::max(start, end);
      }
      const int64_t extent = rule_.extents[i];
      const auto tap = [&](Position position, int k) {
        const Position index = ((position - rule_.lead()) >> rule_.map.fraction_bits) + k;
        return static_cast<int64_t>(std::clamp<Position>(index, 0, extent - 1));
      };
      const bool misses = high < 0 || low >= rule_.map.PositionOf(extent);
      input.first[axes_[i]] = tap(low, 0);
      input.count[axes_[i]] = misses ? 0 : tap(high, rule_.taps - 1) + 1 - tap(low, 0);
    }
    return input;
  }

  void Compute(const Task& task) const override {
    const int channel_axis = fill_.channel_axis;
    const int64_t fill_stride = channel_axis > axes_.back() ? sizeof(Element) : 0;
    const auto* const fills = reinterpret_cast<const std::byte*>(fill_.values.data());
    ForEachPlane(terms(), task, {.rows = axes_[1], .columns = axes_[2], .layers = axes_[0]},
                 [&](const InputPlane& input, const OutputPlane& output, const Strides& index) {
                   const int64_t channel = channel_axis >= 0 ? index[channel_axis] : 0;
                   WarpPlane(rule_, input, {fills + (channel * sizeof(Element)), fill_stride},
                             output);
                 });
  }

 private:
  static Terms TermsOf(const TensorSpec& input, Shape shape, WarpedAxes axes, const WarpRule& rule,
                       const ChannelFill& fill) {
    const bool whole_pixels =
        axes.back() + 1 < std::ssize(shape) && shape.back() <= kMostWholeChannels;
    const int64_t pixel_bytes = rule.item_bytes * (whole_pixels ? shape.back() : 1);
    const char* const method = rule.taps == 1 ? "nearest" : (rule.taps == 2 ? "linear" : "cubic");
    const std::string layers = rule.axes == 3 ? absl::StrFormat("%d, ", axes[0]) : "";
    return {
        .input = input,
        .output = {input.dtype, std::move(shape)},
        .description =
            absl::StrFormat("warp axes %s%d and %d, %s", layers, axes[1], axes[2], method),
        .whole_pixels = whole_pixels,
        .least_input_bytes = pixel_bytes * rule.taps * rule.taps * (rule.axes == 3 ? rule.taps : 1),
        .memory_bytes = std::ssize(fill.values) * int64_t{sizeof(Element)}};
  }

  const WarpedAxes axes_;
  const WarpRule rule_;
  const ChannelFill fill_;
};

absl::StatusOr<int> TapsOfWarp(ops::ResizeMethod method, int axes) {
  using enum ops::ResizeMethod;
  if (method == kLanczos) return Invalid("method is lanczos; it must be nearest, linear or cubic");
  if (method == kCubic && axes == 3) {
    return Invalid("method is cubic; on three axes it must be nearest or linear");
  }
  return method == kNearest ? 1 : (method == kCubic ? 4 : 2);
}

// Checks the matrix, which tells that unless `axes` does.
absl::StatusOr<int> CountOfWarpedAxes(const ops::Warp& op) {
  const std::vector<double>& matrix = op.matrix;
  const size_t count = op.axes.empty() ? (matrix.size() == 12 ? 3 : 2) : op.axes.size();
  if (count != 2 && count != 3) return Invalid("axes has %d items; it takes 2 or 3", count);
  if (matrix.size() != count * (count + 1)) {
    if (op.axes.empty()) {
      return Invalid("matrix has %d values; it needs 6, as 2 rows of 3, or 12, as 3 rows of 4",
                     matrix.size());
    }
    return Invalid("matrix has %d values; for axes %s it needs %d, as %d rows of %d", matrix.size(),
                   ToString(op.axes), count * (count + 1), count, count + 1);
  }
  if (!std::ranges::all_of(matrix, [](double value) { return std::isfinite(value); })) {
    return Invalid("matrix is [%s]; each value must be finite", absl::StrJoin(matrix, ", "));
  }
  return static_cast<int>(count);
}

// Under a rotation or a shear, Pillow's nearest steps from its first pixel in 16.16 fixed point, if
// all corners fit in that. Its errors add up, and pick another neighbour for one pixel in 500.
AffineMap WithPillowsSteps(const AffineMap& map, int64_t height, int64_t width) {
  using enum AffineMap::Axis;
  if (map.matrix[kRows][kColumns] == 0 && map.matrix[kColumns][kRows] == 0) return map;
  const auto fixed = [](double value) { return std::floor((value * 0x1p16) + 0.5) / 0x1p16; };
  AffineMap coarse = map;
  for (const int axis : {kRows, kColumns}) {
    auto& [deeper, down, across, shift] = coarse.matrix[axis];
    for (const double y : {0.0, down * static_cast<double>(height)}) {
      for (const double x : {0.0, across * static_cast<double>(width)}) {
        if (std::abs(x + y + shift) >= 0x1p15) return map;
      }
    }
    const double start = fixed(shift + (across / 2) + (down / 2));
    down = fixed(down);
    across = fixed(across);
    shift = start - (across / 2) - (down / 2);
  }
  return coarse;
}

}  // namespace

absl::Status Apply(const ops::Warp& op, Builder& builder) {
  const TensorSpec input = {builder.dtype(), builder.shape()};
  WarpRule rule;
  ASSIGN_OR_RETURN(rule.axes, CountOfWarpedAxes(op));
  ASSIGN_OR_RETURN(const std::vector<int> named, SpatialAxes(op.axes, rule.axes, input.shape));
  if (!op.size.empty() && op.size.size() != named.size()) {
    return Invalid("size has %d items; it needs %d, or none", op.size.size(), named.size());
  }
  if (!op.size.empty() && std::ranges::min(op.size) < 1) {
    return Invalid("size is %s; each extent must be 1 or more", ToString(op.size));
  }
  rule.item_bytes = ItemSize(input.dtype);
  rule.truncate = op.truncate;
  ASSIGN_OR_RETURN(rule.taps, TapsOfWarp(op.method, rule.axes));
  if (rule.taps > 1) {
    RETURN_IF_ERROR(CheckBlendable(input.dtype, ", or use method nearest"));
    rule.form.emplace(input.dtype);
    if (input.dtype == Dtype::kFloat64) rule.map.fraction_bits = AffineMap::kFineFractionBits;
  }
  ASSIGN_OR_RETURN(ChannelFill fill, ToFill(op.fill, input, named));

  WarpedAxes axes = {-1, -1, -1};
  std::ranges::copy(named, axes.begin());
  std::ranges::sort(axes);
  const auto place = [&](int i) { return std::ranges::find(named, axes[i]) - named.begin(); };
  Shape shape = input.shape;
  for (int i = rule.first_axis(); i < AffineMap::kAxes; ++i) {
    rule.extents[i] = input.shape[axes[i]];
    if (rule.extents[i] == 0) {
      return Invalid("axis %d of shape %s is empty", axes[i], ToString(input.shape));
    }
    if (!op.size.empty()) shape[axes[i]] = op.size[place(i)];
    const double* const row = &op.matrix[place(i) * (rule.axes + 1)];
    for (int j = rule.first_axis(); j < AffineMap::kAxes; ++j)
      rule.map.matrix[i][j] = row[place(j)];
    rule.map.matrix[i].back() = row[rule.axes];
  }
  if (op.truncate && rule.taps == 1 && rule.axes == 2) {
    rule.map = WithPillowsSteps(rule.map, shape[axes[1]], shape[axes[2]]);
  }
  return builder.Append(
      std::make_shared<WarpPass>(input, std::move(shape), axes, rule, std::move(fill)));
}

}  // namespace restride::internal
