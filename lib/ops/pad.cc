#include <algorithm>
#include <memory>
#include <utility>

#include "exec/tiled_pass.h"
#include "ops/apply.h"
#include "ops/patches.h"
#include "ops/scalar.h"

namespace restride::internal {
namespace {

// Covers what falls in [0, total) of a run that comes back every `period` positions, both ways.
void AddPeriodic(Segment run, int64_t period, int64_t total, std::vector<Segment>& segments) {
  if (run.count == 0) return;
  const auto add_part = [&](int64_t start) {
    const int64_t skip = std::max<int64_t>(-start, 0);
    const int64_t count = std::min(run.count, total - start) - skip;
    if (count <= 0) return;
    segments.push_back({start + skip, run.src_start + (skip * run.step), count, run.step});
  };
  run.dst_start %= period;
  run.period = period;
  run.repeats = (total - run.dst_start - run.count + period) / period;
  add_part(run.dst_start - period);
  segments.push_back(run);
  add_part(run.dst_start + (run.repeats * period));
}

// For a mode other than constant, and an axis that is not empty.
std::vector<Segment> PadSegments(ops::PadMode mode, int64_t extent, ops::PadWidth width) {
  const Segment forward{.dst_start = width.before, .count = extent};
  const int64_t end = width.before + extent;
  if (mode == ops::PadMode::kEdge || extent == 1) {
    return {{.count = 1, .repeats = width.before},
            forward,
            {.dst_start = end, .src_start = extent - 1, .count = 1, .repeats = width.after}};
  }
  Segment backward{.dst_start = end, .src_start = extent - 1, .count = extent, .step = -1};
  if (mode == ops::PadMode::kWrap) backward.count = 0;
  if (mode == ops::PadMode::kReflect) backward.src_start = backward.count = extent - 2;
  std::vector<Segment> segments;
  for (const Segment& run : {forward, backward}) {
    AddPeriodic(run, extent + backward.count, end + width.after, segments);
  }
  return segments;
}

// For constants that differ by channel, where a strided stage has one for each fill.
class ChannelPadPass final : public TiledPass {
 public:
  // `inside` is where the input goes.
  ChannelPadPass(const TensorSpec& input, const Shape& padded, Region inside,
                 const ChannelFill& fill)
      : TiledPass({.input = input,
                   .output = {input.dtype, padded},
                   .description = "pad with a constant for each channel",
                   .memory_bytes = std::ssize(fill.values) * ItemSize(input.dtype)}),
        inside_(std::move(inside)),
        filler_(fill, input.dtype) {}

  Region InputOf(const Region& output) const override {
    Region input = Overlap(output, inside_);
    for (size_t axis = 0; axis < input.first.size(); ++axis) {
      input.first[axis] -= inside_.first[axis];
    }
    return input;
  }

  void Compute(const Task& task) const override {
    // Each axis in turn loses its two borders.
    Region rest = task.output.region;
    const Region copied = Overlap(inside_, rest);
    for (size_t axis = 0; axis < rest.first.size(); ++axis) {
      const int64_t end = rest.first[axis] + rest.count[axis];
      rest.count[axis] = copied.first[axis] - rest.first[axis];
      filler_.Run(task.output, rest);
      rest.first[axis] = copied.first[axis] + copied.count[axis];
      rest.count[axis] = end - rest.first[axis];
      filler_.Run(task.output, rest);
      rest.first[axis] = copied.first[axis];
      rest.count[axis] = copied.count[axis];
    }
    WritePart(task.output, copied, ItemSize(output().dtype), task.input.data, task.input.strides);
  }

 private:
  const Region inside_;
  const Filler filler_;
};

// One value, unless the channels' differ.
absl::StatusOr<ChannelFill> PadConstants(const ops::Pad& op, const TensorSpec& tensor) {
  ChannelFill fill;
  if (op.channel_constants.empty()) {
    ASSIGN_OR_ANNOTATE(fill.values.emplace_back(),
                       ToElement(op.constant.value_or(int64_t{0}), tensor.dtype), "constant");
    return fill;
  }
  if (op.constant) return Invalid("constant and channel_constants are both set; give one");
  if (tensor.shape.empty() || std::ssize(op.channel_constants) != tensor.shape.back()) {
    return Invalid(
        "channel_constants has %d values; shape %s needs one for each index of its last axis",
        op.channel_constants.size(), ToString(tensor.shape));
  }
  if (const auto [before, after] = op.widths.back(); before != 0 || after != 0) {
    return Invalid("widths[%d] is (%d, %d); with channel_constants the last axis takes (0, 0)",
                   op.widths.size() - 1, before, after);
  }
  for (const ops::Scalar& value : op.channel_constants) {
    ASSIGN_OR_ANNOTATE(fill.values.emplace_back(), ToElement(value, tensor.dtype),
                       "channel_constants");
  }
  if (std::ranges::count(fill.values, fill.values[0]) == std::ssize(fill.values)) {
    fill.values.resize(1);
  } else {
    fill.channel_axis = static_cast<int>(tensor.shape.size()) - 1;
  }
  return fill;
}

absl::Status PadByChannel(const ops::Pad& op, const ChannelFill& fill, Builder& builder) {
  Shape padded = builder.shape();
  Region inside{{}, {padded.begin(), padded.end()}};
  for (size_t axis = 0; axis < padded.size(); ++axis) {
    inside.first.push_back(op.widths[axis].before);
    padded[axis] += op.widths[axis].before + op.widths[axis].after;
  }
  if (padded == builder.shape()) return absl::OkStatus();
  return builder.Append(std::make_shared<ChannelPadPass>(
      TensorSpec{builder.dtype(), builder.shape()}, padded, std::move(inside), fill));
}

}  // namespace

absl::Status Apply(const ops::Pad& op, Builder& builder) {
  if (std::ssize(op.widths) != builder.rank()) {
    return Invalid("widths has %d items; shape %s needs one for each of its %d axes",
                   op.widths.size(), ToString(builder.shape()), builder.rank());
  }
  const bool constant = op.mode == ops::PadMode::kConstant;
  if (op.constant && !constant) return Invalid("constant is set, but only constant mode takes one");
  if (!op.channel_constants.empty() && !constant) {
    return Invalid("channel_constants is set, but only constant mode takes them");
  }
  ASSIGN_OR_RETURN(const ChannelFill fill, PadConstants(op, {builder.dtype(), builder.shape()}));
  for (int axis = 0; axis < builder.rank(); ++axis) {
    const auto [before, after] = op.widths[axis];
    if (std::min(before, after) < 0 || std::max(before, after) > kMaxTensorBytes) {
      return Invalid("widths[%d] is (%d, %d); each must be 0 to 2^60", axis, before, after);
    }
  }
  if (fill.values.size() > 1) return PadByChannel(op, fill, builder);

  for (int axis = 0; axis < builder.rank(); ++axis) {
    const auto [before, after] = op.widths[axis];
    const int64_t extent = builder.shape()[axis];
    if (before == 0 && after == 0) continue;
    if (constant) {
      RETURN_IF_ERROR(builder.PadAxis(axis, before, after, fill.values[0]));
    } else if (extent == 0) {
      return Invalid("widths[%d] is (%d, %d), but the axis is empty; only constant mode pads that",
                     axis, before, after);
    } else {
      RETURN_IF_ERROR(builder.RemapAxis(axis, before + extent + after,
                                        PadSegments(op.mode, extent, op.widths[axis])));
    }
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
