#include "ops/spatial.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "kernels/real_form.h"
#include "ops/scalar.h"

namespace restride::internal {

bool EndsInChannels(const Shape& shape, size_t count) {
  constexpr int64_t kMostChannels = 4;
  return shape.back() <= kMostChannels || (count != 2 && shape.front() > kMostChannels);
}

absl::StatusOr<std::vector<int>> SpatialAxes(const std::vector<int64_t>& given, size_t count,
                                             const Shape& shape) {
  if (count == 0 || count > shape.size()) {
    return Invalid("it is for %d axes; shape %s allows 1 to %d", count, ToString(shape),
                   shape.size());
  }
  std::vector<int64_t> axes = given;
  if (axes.empty()) {
    const bool ambiguous = shape.size() > count + 1;
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), ambiguous ? 1 : 0);
    if (ambiguous) {
      return Invalid("shape %s has several axes besides the %d meant; name those, as in axes=%s%s",
                     ToString(shape), count, ToString(axes),
                     count == 1 ? ", or give more extents, as in size=[224, 224]" : "");
    }
    if (shape.size() > count && !EndsInChannels(shape, count)) {
      std::vector<int64_t> later(count);
      std::iota(later.begin(), later.end(), 1);
      return Invalid(
          "shape %s does not seem to end in channels; give axes=%s if they or the items "
          "of a batch come first, and axes=%s if they come last",
          ToString(shape), ToString(later), ToString(axes));
    }
  }
  if (axes.size() != count) return Invalid("axes has %d items; it needs %d", axes.size(), count);
  return AnnotateResult(CanonicalAxes(axes, static_cast<int>(shape.size())), "axes");
}

absl::Status CheckBlendable(Dtype dtype, std::string_view advice) {
  if (RealForm::Takes(dtype)) return absl::OkStatus();
  return Invalid("it takes uint8, int16, uint16 and floats, not %s; cast first%s", DtypeName(dtype),
                 advice);
}

absl::StatusOr<ChannelFill> ToFill(absl::Span<const ops::Scalar> values, const TensorSpec& tensor,
                                   absl::Span<const int> axes) {
  ChannelFill fill;
  if (values.size() > 1) {
    int axis = static_cast<int>(tensor.shape.size()) - 1;
    while (axis >= 0 && std::ranges::count(axes, axis) > 0) --axis;
    const int64_t channels = axis >= 0 ? tensor.shape[axis] : 1;
    if (std::ssize(values) != channels) {
      return Invalid("fill has %d values; shape %s takes one, or one for each of its %d channels",
                     values.size(), ToString(tensor.shape), channels);
    }
    fill.channel_axis = axis;
  }
  for (const ops::Scalar& value : values) {
    ASSIGN_OR_ANNOTATE(fill.values.emplace_back(), ToElement(value, tensor.dtype), "fill");
  }
  if (values.empty()) fill.values.emplace_back();
  return fill;
}

}  // namespace restride::internal
