// NumPy's indexing by arrays and masks.
#include <algorithm>
#include <deque>
#include <numeric>

#include "kernels/offsets.h"
#include "ops/apply.h"

namespace restride::internal {
namespace {

// Bounds the table of offsets, which broadcasting can make far larger than the request.
constexpr int64_t kMaxIndices = int64_t{1} << 24;

// The indices for one axis.
struct AxisIndices {
  int axis;
  int64_t extent;  // of that axis
  absl::Span<const int64_t> values;
  Shape shape;
  size_t array;            // its place in the request
  bool in_request = true;  // so the values outlive the program
};

// Holds the indices that masks stand for.
using MaskIndices = std::deque<std::vector<int64_t>>;

absl::Status AddMask(const std::vector<bool>& flags, AxisIndices first, const Builder& builder,
                     MaskIndices& made, std::vector<AxisIndices>& all) {
  const Shape mask = std::move(first.shape);
  const auto covered = absl::MakeConstSpan(builder.shape()).subspan(first.axis, mask.size());
  if (mask.empty() || covered != absl::MakeConstSpan(mask)) {
    return Invalid("the mask has shape %s; from axis %d, shape %s needs %s", ToString(mask),
                   first.axis, ToString(builder.shape()),
                   ToString(mask.empty() ? Shape{first.extent} : covered));
  }
  const int64_t count = std::ranges::count(flags, true);
  for (int i = 0; i < std::ssize(mask); ++i) {
    RETURN_IF_ERROR(builder.Charge(count * int64_t{sizeof(int64_t)}));
    const FlatAxis axis(mask, i);
    std::vector<int64_t>& indices = made.emplace_back();
    indices.reserve(count);
    for (int64_t flat = 0; flat < std::ssize(flags); ++flat) {
      if (flags[flat]) indices.push_back(mask.size() == 1 ? flat : axis.IndexOf(flat));
    }
    all.push_back({first.axis + i, mask[i], indices, {count}, first.array, false});
  }
  return absl::OkStatus();
}

absl::Status AddArray(const ops::IndexArray& array, size_t place, const Builder& builder,
                      MaskIndices& made, std::vector<AxisIndices>& all) {
  ASSIGN_OR_RETURN(const int axis, CanonicalAxis(array.axis, builder.rank()));
  if (!array.indices.empty() && array.mask) return Invalid("set indices or mask, not both");
  const int64_t count = array.mask ? std::ssize(*array.mask) : std::ssize(array.indices);
  AxisIndices added{axis, builder.shape()[axis], array.indices, array.shape.value_or(Shape{count}),
                    place};
  ASSIGN_OR_RETURN(const int64_t needed, ByteCount({Dtype::kUint8, added.shape}));
  if (count != needed) {
    return Invalid("it has %d items; shape %s needs %d", count, ToString(added.shape), needed);
  }
  if (array.mask) return AddMask(*array.mask, std::move(added), builder, made, all);
  all.push_back(std::move(added));
  return absl::OkStatus();
}

absl::Status CheckBounds(const AxisIndices& indices) {
  const int64_t extent = indices.extent;
  const auto* const bad = std::ranges::find_if(
      indices.values, [extent](int64_t index) { return index < -extent || index >= extent; });
  if (bad == indices.values.end()) return absl::OkStatus();
  return Invalid("arrays[%d]: indices[%d] is %d, out of range on axis %d; its extent %d allows %s",
                 indices.array, bad - indices.values.begin(), *bad, indices.axis, extent,
                 extent == 0 ? "none" : absl::StrFormat("%d to %d", -extent, extent - 1));
}

// Adds index * stride to `offsets`, which are those from place `first` on in the shape `common`.
// The array's own shape is as long. False if an index is out of range.
bool AddOffsets(const AxisIndices& indices, absl::Span<const int64_t> own,
                absl::Span<const int64_t> common, int64_t stride, int64_t first,
                absl::Span<int64_t> offsets) {
  // Along the inner axes, the array either has an index for each place or one for all.
  const bool repeats = own.back() == 1;
  size_t outer = own.size();
  while (outer > 0 && own[outer - 1] == (repeats ? 1 : common[outer - 1])) --outer;
  const int64_t run = ElementCount(common.subspan(outer));
  while (!offsets.empty()) {
    const auto some = offsets.subspan(0, run - (first % run));
    int64_t place = repeats ? 0 : first % run;
    int64_t step = repeats ? 1 : run;
    int64_t rest = first / run;
    for (size_t axis = outer; axis-- > 0; rest /= common[axis], step *= own[axis]) {
      if (own[axis] > 1) place += rest % common[axis] * step;
    }
    const auto values = indices.values.subspan(place, repeats ? 1 : some.size());
    const auto [least, greatest] = ExtremesOf(values);
    if (least < -indices.extent || greatest >= indices.extent) return false;
    if (repeats) {
      for (int64_t& offset : some) offset += (least < 0 ? least + indices.extent : least) * stride;
    } else {
      AddIndices(some, values.data(), indices.extent, stride);
    }
    first += std::ssize(some);
    offsets.remove_prefix(some.size());
  }
  return true;
}

// The first and the last axis along which the array varies. For one that does not, both are the
// last axis there is.
std::pair<int, int> VaryingAxes(const Shape& shape) {
  int last = static_cast<int>(shape.size()) - 1;
  const auto varies = [](int64_t extent) { return extent != 1; };
  const int first = std::ranges::find_if(shape, varies) - shape.begin();
  if (first > last) return {last, last};
  while (!varies(shape[last])) --last;
  return {first, last};
}

// Picks by the arrays that vary along the axes [begin, end) of their common shape. That leaves one
// new axis in front, and an extent of 1 on those indexed. `added` axes have come in front so far.
absl::Status PickGroup(absl::Span<const AxisIndices> group, const Shape& common, int begin, int end,
                       int added, Builder& builder) {
  const auto part = [=](const Shape& shape) {
    return absl::MakeConstSpan(shape).subspan(begin, end - begin);
  };
  const int64_t count = ElementCount(part(common));
  if (count > kMaxIndices) {
    return Error(Reason::kLimitExceeded, "the arrays broadcast to %d indices; the limit is %d",
                 count, kMaxIndices);
  }
  std::vector<int> axes;
  for (const AxisIndices& indices : group) axes.push_back(indices.axis + added);
  const auto locate = [&](auto strides, int64_t first, auto offsets) {
    for (size_t i = 0; i < group.size(); ++i) {
      if (!AddOffsets(group[i], part(group[i].shape), part(common), strides[i], first, offsets)) {
        return CheckBounds(group[i]);
      }
    }
    return absl::OkStatus();
  };
  const bool are_positions = group.size() == 1 && group[0].in_request;
  return builder.Pick(axes, Shape(axes.size(), 1), count, locate,
                      are_positions ? group[0].values : absl::Span<const int64_t>());
}

// Arrays that vary along different axes, as those of numpy.ix_ do, are picked by one after another,
// so that their product is never spelled out. Returns how many axes that has put in front.
absl::StatusOr<int> PickAll(std::vector<AxisIndices> all, Shape common, Builder& builder) {
  if (common.empty()) common = {1};
  for (AxisIndices& indices : all) {
    indices.shape.insert(indices.shape.begin(), common.size() - indices.shape.size(), 1);
  }
  std::ranges::sort(all, {}, [](const AxisIndices& indices) { return VaryingAxes(indices.shape); });
  int added = 0;
  for (size_t first = 0, end = 0; first < all.size(); first = end, ++added) {
    auto [low, high] = VaryingAxes(all[first].shape);
    for (end = first + 1; end < all.size() && VaryingAxes(all[end].shape).first <= high; ++end) {
      high = std::max(high, VaryingAxes(all[end].shape).second);
    }
    RETURN_IF_ERROR(PickGroup(absl::MakeConstSpan(all).subspan(first, end - first), common, low,
                              high + 1, added, builder));
  }
  return added;
}

}  // namespace

absl::Status Apply(const ops::Gather& op, Builder& builder) {
  if (op.arrays.empty() || std::ssize(op.arrays) > builder.rank()) {
    return Invalid("arrays has %d items; shape %s allows 1 to %d", op.arrays.size(),
                   ToString(builder.shape()), builder.rank());
  }
  MaskIndices made;
  std::vector<AxisIndices> all;
  for (size_t i = 0; i < op.arrays.size(); ++i) {
    const absl::Status status = AddArray(op.arrays[i], i, builder, made, all);
    if (!status.ok()) return Annotate(status, absl::StrFormat("arrays[%d]", i));
  }
  std::vector<int64_t> axes;
  std::vector<Shape> shapes;
  for (const AxisIndices& indices : all) {
    axes.push_back(indices.axis);
    shapes.push_back(indices.shape);
  }
  ASSIGN_OR_ANNOTATE(Shape result, DropAxes(builder.shape(), axes), "axes");
  ASSIGN_OR_RETURN(const Shape common, BroadcastShapes(shapes));
  const auto [lowest, highest] = std::ranges::minmax(axes);
  const int64_t place = highest - lowest + 1 == std::ssize(axes) ? lowest : 0;
  result.insert(result.begin() + place, common.begin(), common.end());
  RETURN_IF_ERROR(ByteCount({builder.dtype(), result}).status());
  if (ElementCount(common) == 0) {  // NumPy then looks at no index
    builder.View(result, {}, 0);
    return absl::OkStatus();
  }
  const absl::StatusOr<int> picked = PickAll(all, common, builder);
  // Picking checks the indices that it uses, but not in the order of the request.
  if (!picked.ok() || ElementCount(result) == 0) {
    for (const AxisIndices& indices : all) RETURN_IF_ERROR(CheckBounds(indices));
  }
  ASSIGN_OR_RETURN(const int added, picked);
  // Turn the new axes round, since the last group is now in front, and move them to their place.
  std::vector<int> permutation(builder.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::reverse(permutation.begin(), permutation.begin() + added);
  std::rotate(permutation.begin(), permutation.begin() + added,
              permutation.begin() + added + place);
  builder.Permute(permutation);
  return builder.Reshape(std::move(result));
}

}  // namespace restride::internal
