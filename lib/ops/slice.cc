// Slicing by index expression, by bounds and by size.
#include <algorithm>

#include "ops/apply.h"
#include "ops/index_expression.h"

namespace restride::internal {
namespace {

// Python's slice.indices.
absl::Status SliceRange(const ops::AxisRange& range, int axis, Builder& builder) {
  if (range.step == 0)
    return Invalid("the step on axis %d is 0; it may be any other integer", axis);
  const int64_t extent = builder.shape()[axis];
  const bool forward = range.step > 0;
  const int64_t low = forward ? 0 : -1;
  const int64_t high = forward ? extent : extent - 1;
  const auto resolve = [&](std::optional<int64_t> bound, int64_t open) {
    return bound ? std::clamp(*bound < 0 ? *bound + extent : *bound, low, high) : open;
  };
  const int64_t begin = resolve(range.begin, forward ? low : high);
  const int64_t end = resolve(range.end, forward ? high : low);
  const int64_t distance = std::max<int64_t>(forward ? end - begin : begin - end, 0);
  const int64_t count = CeilDiv(distance, std::abs(std::max(range.step, -INT64_MAX)));
  builder.SliceAxis(axis, begin, count, range.step);
  return absl::OkStatus();
}

absl::Status SliceItems(std::vector<IndexItem> items, Builder& builder) {
  const auto count = [&items]<typename Item>(Item) {
    return std::ranges::count_if(items, [](auto& i) { return std::holds_alternative<Item>(i); });
  };
  const int64_t indexed = count(ops::AxisRange{}) + count(int64_t{});
  if (count(Ellipsis{}) > 1) return Invalid("there are several ellipses; one is allowed");
  if (indexed > builder.rank()) {
    return Invalid("%d axes are indexed, but shape %s has %d", indexed, ToString(builder.shape()),
                   builder.rank());
  }
  if (count(Ellipsis{}) == 0) items.emplace_back(Ellipsis{});

  Shape result;
  int axis = 0;
  for (const IndexItem& item : items) {
    if (const auto* range = std::get_if<ops::AxisRange>(&item)) {
      RETURN_IF_ERROR(SliceRange(*range, axis, builder));
      result.push_back(builder.shape()[axis++]);
    } else if (const auto* index = std::get_if<int64_t>(&item)) {
      const int64_t extent = builder.shape()[axis];
      if (*index < -extent || *index >= extent) {
        return Invalid("index %d is out of range on axis %d; its extent %d allows %s", *index, axis,
                       extent,
                       extent == 0 ? "none" : absl::StrFormat("%d to %d", -extent, extent - 1));
      }
      builder.SliceAxis(axis++, *index < 0 ? *index + extent : *index, 1);
    } else if (std::holds_alternative<NewAxis>(item)) {
      result.push_back(1);
    } else {
      for (int64_t i = indexed; i < builder.rank(); ++i) result.push_back(builder.shape()[axis++]);
    }
  }
  return builder.Reshape(std::move(result));
}

}  // namespace

absl::Status Apply(const ops::SliceByExpression& op, Builder& builder) {
  auto items = ParseIndexExpression(op.expression);
  const absl::Status status = items.ok() ? SliceItems(*std::move(items), builder) : items.status();
  return status.ok() ? status : Annotate(status, "expression " + Quoted(op.expression));
}

absl::Status Apply(const ops::SliceByBounds& op, Builder& builder) {
  if (std::ssize(op.ranges) > builder.rank()) {
    return Invalid("ranges has %d items, but shape %s has %d axes", op.ranges.size(),
                   ToString(builder.shape()), builder.rank());
  }
  std::vector<int64_t> named;
  named.reserve(op.ranges.size());
  for (const ops::AxisRange& range : op.ranges) named.push_back(range.axis.value_or(named.size()));
  ASSIGN_OR_ANNOTATE(const std::vector<int> axes, CanonicalAxes(named, builder.rank()), "axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    RETURN_IF_ERROR(SliceRange(op.ranges[i], axes[i], builder));
  }
  return absl::OkStatus();
}

absl::Status Apply(const ops::SliceByWindow& op, Builder& builder) {
  if (std::ssize(op.begin) != builder.rank() || std::ssize(op.size) != builder.rank()) {
    return Invalid("begin has %d items and size has %d; shape %s needs %d in each", op.begin.size(),
                   op.size.size(), ToString(builder.shape()), builder.rank());
  }
  for (int axis = 0; axis < builder.rank(); ++axis) {
    const int64_t extent = builder.shape()[axis];
    if (op.begin[axis] < -extent || op.begin[axis] > extent) {
      return Invalid("begin[%d] is %d; the extent %d allows %d to %d", axis, op.begin[axis], extent,
                     -extent, extent);
    }
    const int64_t begin = op.begin[axis] < 0 ? op.begin[axis] + extent : op.begin[axis];
    const int64_t rest = extent - begin;
    if (op.size[axis] < -1 || op.size[axis] > rest) {
      return Invalid("size[%d] is %d; from %d the extent %d allows 0 to %d, or -1 for the rest",
                     axis, op.size[axis], begin, extent, rest);
    }
    builder.SliceAxis(axis, begin, op.size[axis] == -1 ? rest : op.size[axis]);
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
