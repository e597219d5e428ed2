// Resize and centre crop, which name their axes in the same way.
#include "ops/resize.h"

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "exec/resample_pass.h"
#include "ops/apply.h"
#include "ops/spatial.h"

namespace restride::internal {
namespace {

absl::StatusOr<Shape> SizeByShorter(int64_t shorter, int64_t first, int64_t second) {
  if (shorter < 1) return Invalid("shorter is %d; it must be 1 or more", shorter);
  const auto [low, high] = std::minmax(first, second);
  const auto longer =
      static_cast<int64_t>(std::min<absl::int128>(absl::int128(shorter) * high / low, INT64_MAX));
  return first <= second ? Shape{shorter, longer} : Shape{longer, shorter};
}

// For a method other than nearest.
Interpolation InterpolationOf(ops::ResizeMethod method) {
  if (method == ops::ResizeMethod::kLanczos) return Interpolation::kLanczos;
  return method == ops::ResizeMethod::kCubic ? Interpolation::kCubic : Interpolation::kLinear;
}

}  // namespace

absl::StatusOr<ResizedAxes> AxesOf(const ops::Resize& op, const Shape& shape) {
  if (op.shorter.has_value() == !op.size.empty()) return Invalid("give either size or shorter");
  ASSIGN_OR_RETURN(std::vector<int> axes,
                   SpatialAxes(op.axes, op.shorter ? 2 : op.size.size(), shape));
  for (const int axis : axes) {
    if (shape[axis] == 0) return Invalid("axis %d of shape %s is empty", axis, ToString(shape));
  }
  Shape size = op.size;
  if (op.shorter) {
    ASSIGN_OR_RETURN(size, SizeByShorter(*op.shorter, shape[axes[0]], shape[axes[1]]));
  }
  if (std::ranges::min(size) < 1) {
    return Invalid("size is %s; each extent must be 1 or more", ToString(size));
  }
  return ResizedAxes{std::move(axes), std::move(size)};
}

absl::Status Apply(const ops::Resize& op, Builder& builder) {
  const Shape shape = builder.shape();
  ASSIGN_OR_RETURN(const ResizedAxes resized, AxesOf(op, shape));
  const auto& [axes, size] = resized;
  for (int axis = builder.rank(); axis-- > 0;) {
    const auto named = std::ranges::find(axes, axis);
    if (named == axes.end()) continue;
    const int64_t extent = size[named - axes.begin()];
    std::optional<Resampler> filter;
    if (op.method != ops::ResizeMethod::kNearest) {
      ASSIGN_OR_RETURN(filter, Resampler::Create(builder.dtype(), shape[axis], extent,
                                                 InterpolationOf(op.method), op.antialias));
    }
    if (extent == shape[axis]) continue;
    RETURN_IF_ERROR(
        builder.Append(MakeResamplePass({builder.dtype(), builder.shape()}, axis, extent, filter)));
  }
  return absl::OkStatus();
}

absl::Status ResizeDraft(const StoredTensor::Draft& draft, const Shape& shape, Builder& builder) {
  std::optional<Resampler> filters[2];
  for (const int axis : {0, 1}) {
    const double begin = draft.begin[axis];
    const double end = draft.end[axis];
    if (const auto first = static_cast<int64_t>(begin);
        begin == static_cast<double>(first) && end == static_cast<double>(first + shape[axis])) {
      builder.SliceAxis(axis, first, shape[axis]);
      continue;
    }
    ASSIGN_OR_RETURN(const Resampler whole,
                     Resampler::Create(builder.dtype(), draft.shape[axis], shape[axis],
                                       InterpolationOf(draft.method), draft.antialias));
    const Positions given = filters[axis].emplace(whole.OfPart(begin, end)).given();
    builder.SliceAxis(axis, given.first, given.count);
  }
  for (const int axis : {1, 0}) {
    if (!filters[axis]) continue;
    RETURN_IF_ERROR(builder.Append(
        MakeResamplePass({builder.dtype(), builder.shape()}, axis, shape[axis], filters[axis])));
  }
  return absl::OkStatus();
}

absl::Status Apply(const ops::CenterCrop& op, Builder& builder) {
  ASSIGN_OR_RETURN(const std::vector<int> axes,
                   SpatialAxes(op.axes, op.size.size(), builder.shape()));
  RETURN_IF_ERROR(Annotate(ByteCount({Dtype::kUint8, op.size}).status(), "size"));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t spare = builder.shape()[axes[i]] - op.size[i];
    const int64_t start = StartOfMiddle(builder.shape()[axes[i]], op.size[i]);
    if (spare < 0) {
      RETURN_IF_ERROR(builder.PadAxis(axes[i], -start, start - spare, {}));
    } else {
      builder.SliceAxis(axes[i], start, op.size[i]);
    }
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
