#include <array>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "exec/statistic_pass.h"
#include "ops/apply.h"
#include "ops/constant.h"

namespace restride::internal {
namespace {

using StatisticGoal = StatisticKernel::Goal;

// In the order of ops::Statistic.
constexpr std::array<std::pair<StatisticGoal, std::string_view>, 6> kStatistics = {{
    {StatisticGoal::kSum, "sum"},
    {StatisticGoal::kMean, "mean"},
    {StatisticGoal::kVar, "var"},
    {StatisticGoal::kStd, "std"},
    {StatisticGoal::kMin, "min"},
    {StatisticGoal::kMax, "max"},
}};

}  // namespace

absl::Status Apply(const ops::Reduce& op, Builder& builder) {
  const auto number = static_cast<size_t>(op.statistic);
  if (number < 1 || number > kStatistics.size()) {
    return Invalid("statistic is %d; it must be sum, mean, var, std, min or max", number);
  }
  const auto [goal, name] = kStatistics[number - 1];
  if (KindOf(builder.dtype()) == Kind::kComplex) {
    return Invalid("the tensor is %s; it must not be complex", DtypeName(builder.dtype()));
  }
  if (!std::isfinite(op.ddof)) return Invalid("ddof is %g; it must be finite", op.ddof);
  if (op.ddof != 0 && goal != StatisticGoal::kVar && goal != StatisticGoal::kStd) {
    return Invalid("ddof is %g for %s; only var and std take it", op.ddof, name);
  }
  ASSIGN_OR_ANNOTATE(const std::vector<int> axes, CanonicalAxes(op.axes, builder.rank()), "axes");
  if (op.all_axes && !axes.empty()) {
    return Invalid("axes is %s and all_axes is set; give one", ToString(op.axes));
  }

  const Shape shape = builder.shape();
  std::vector<bool> reduced(shape.size(), op.all_axes);
  for (const int axis : axes) reduced[axis] = true;
  Shape output;
  int64_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis] || op.keep_dims) output.push_back(reduced[axis] ? 1 : shape[axis]);
    if (!reduced[axis]) continue;
    count *= shape[axis];
    if (count == 0 && (goal == StatisticGoal::kMin || goal == StatisticGoal::kMax)) {
      return Invalid("axis %d of shape %s is empty, so there is no %s along it", axis,
                     ToString(shape), name);
    }
  }

  const StatisticKernel kernel({goal, builder.dtype(), count, op.skip_nan, op.ddof});
  if (ElementCount(shape) == 0) {
    const double value =
        goal == StatisticGoal::kSum || count > 0 ? 0 : std::numeric_limits<double>::quiet_NaN();
    return FillFromNothing({kernel.result(), std::move(output)}, value, builder);
  }
  RETURN_IF_ERROR(Apply(ops::Cast{kernel.values()}, builder));
  return builder.Append(MakeStatisticPass(
      kernel, shape, reduced, std::move(output),
      absl::StrFormat("%s%s of %d values", op.skip_nan ? "nan" : "", name, count)));
}

}  // namespace restride::internal
