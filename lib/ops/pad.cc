#include <algorithm>

#include "ops/apply.h"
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

}  // namespace

absl::Status Apply(const ops::Pad& op, Builder& builder) {
  if (std::ssize(op.widths) != builder.rank()) {
    return Invalid("widths has %d items; shape %s needs one for each of its %d axes",
                   op.widths.size(), ToString(builder.shape()), builder.rank());
  }
  const bool constant = op.mode == ops::PadMode::kConstant;
  if (op.constant && !constant) return Invalid("constant is set, but only constant mode takes one");
  ASSIGN_OR_ANNOTATE(const Element value,
                     ToElement(op.constant.value_or(int64_t{0}), builder.dtype()), "constant");

  for (int axis = 0; axis < builder.rank(); ++axis) {
    const auto [before, after] = op.widths[axis];
    const int64_t extent = builder.shape()[axis];
    if (std::min(before, after) < 0 || std::max(before, after) > kMaxTensorBytes) {
      return Invalid("widths[%d] is (%d, %d); each must be 0 to 2^60", axis, before, after);
    }
    if (before == 0 && after == 0) continue;
    if (constant) {
      RETURN_IF_ERROR(builder.PadAxis(axis, before, after, value));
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
