#include <algorithm>
#include <numeric>

#include "ops/apply.h"
#include "ops/scalar.h"

namespace restride::internal {
namespace {

absl::StatusOr<std::vector<int>> WindowAxes(const ops::Windows& op, const Shape& shape) {
  if (op.size.empty() || op.size.size() > shape.size()) {
    return Invalid("size has %d items; shape %s allows 1 to %d", op.size.size(), ToString(shape),
                   shape.size());
  }
  RETURN_IF_ERROR(Annotate(ByteCount({Dtype::kUint8, op.size}).status(), "size"));
  if (op.begins.size() % op.size.size() != 0) {
    return Invalid("begins has %d items; it needs %d for each box, as size has", op.begins.size(),
                   op.size.size());
  }
  std::vector<int64_t> named = op.axes;
  if (named.empty()) {
    named.resize(op.size.size());
    std::iota(named.begin(), named.end(), 0);
  }
  if (named.size() != op.size.size()) {
    return Invalid("axes has %d items and size has %d; they must agree", named.size(),
                   op.size.size());
  }
  return AnnotateResult(CanonicalAxes(named, static_cast<int>(shape.size())), "axes");
}

}  // namespace

absl::Status Apply(const ops::Windows& op, Builder& builder) {
  const Shape shape = builder.shape();
  ASSIGN_OR_RETURN(const std::vector<int> axes, WindowAxes(op, shape));
  RETURN_IF_ERROR(CheckRank(shape.size() + 1));
  ASSIGN_OR_ANNOTATE(const Element fill, ToElement(op.fill.value_or(int64_t{0}), builder.dtype()),
                     "fill");
  const int64_t rank = std::ssize(axes);
  const int64_t count = std::ssize(op.begins) / rank;
  // A box that lies wholly outside is the same wherever it is.
  const auto begin = [&](int64_t box, int64_t i) {
    return std::clamp(op.begins[(box * rank) + i], -op.size[i], shape[axes[i]]);
  };

  // The tensor is padded as far as the boxes reach, which puts them all inside.
  std::vector<int64_t> before(rank);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t last = shape[axes[i]] - op.size[i];
    int64_t after = 0;
    for (int64_t box = 0; box < count; ++box) {
      const int64_t given = op.begins[(box * rank) + i];
      if (!op.fill && (given < 0 || given > last)) {
        return Invalid(
            "box %d begins at %d on axis %d, so with size %d it leaves the extent %d; give a fill "
            "to allow that",
            box, given, axes[i], op.size[i], shape[axes[i]]);
      }
      before[i] = std::max(before[i], -begin(box, i));
      after = std::max(after, begin(box, i) - last);
    }
    RETURN_IF_ERROR(builder.PadAxis(axes[i], before[i], after, fill));
  }
  return builder.Pick(axes, op.size, count, [&](auto strides, int64_t box, auto offsets) {
    for (int64_t& offset : offsets) {
      for (int64_t i = 0; i < rank; ++i) offset += (before[i] + begin(box, i)) * strides[i];
      ++box;
    }
    return absl::OkStatus();
  });
}

}  // namespace restride::internal
