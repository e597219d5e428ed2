// Slicing by strided view, and the way back from a view to a slice.
#include "absl/numeric/int128.h"
#include "ops/apply.h"

namespace restride {

std::optional<ops::SliceByBounds> RecognizeSlice(const Shape& base, const ops::SliceByView& view) {
  if (view.shape.size() != base.size() || view.strides.size() != base.size() || view.offset < 0 ||
      ByteCount({Dtype::kUint8, base}).value_or(0) <= view.offset) {
    return std::nullopt;
  }
  ops::SliceByBounds slice;
  for (int axis = 0; axis < std::ssize(base); ++axis) {
    const internal::FlatAxis dense(base, axis);
    const int64_t count = view.shape[axis];
    // The stride of a single position selects nothing.
    const int64_t stride = count == 1 ? dense.stride : view.strides[axis];
    if (count < 1 || stride < dense.stride || stride % dense.stride != 0) return std::nullopt;
    const int64_t step = stride / dense.stride;
    const int64_t begin = dense.IndexOf(view.offset);
    if (count - 1 > (dense.extent - 1 - begin) / step) return std::nullopt;
    slice.ranges.push_back({axis, begin, begin + ((count - 1) * step) + 1, step});
  }
  return slice;
}

namespace internal {

absl::Status Apply(const ops::SliceByView& op, Builder& builder) {
  ASSIGN_OR_RETURN(const int64_t bytes, ByteCount({builder.dtype(), op.shape}));
  if (op.strides.size() != op.shape.size()) {
    return Invalid("strides has %d items; shape %s needs %d", op.strides.size(), ToString(op.shape),
                   op.shape.size());
  }
  if (bytes > 0) {
    absl::int128 low = op.offset;
    absl::int128 high = op.offset;
    for (size_t i = 0; i < op.shape.size(); ++i) {
      (op.strides[i] < 0 ? low : high) += absl::int128(op.shape[i] - 1) * op.strides[i];
    }
    if (const int64_t count = ElementCount(builder.shape()); low < 0 || high >= count) {
      return Invalid(
          "shape %s with strides %s and offset %d reaches element %d, outside the %d elements of "
          "the input",
          ToString(op.shape), ToString(op.strides), op.offset, low < 0 ? low : high, count);
    }
  }
  builder.View(op.shape, op.strides, op.offset);
  return absl::OkStatus();
}

}  // namespace internal
}  // namespace restride
