#include <functional>
#include <set>

#include "tests/lib/model.h"

namespace restride {
namespace {

using Elements = std::vector<int64_t>;

// Every list of `size` numbers from `low` to `high`.
void ForEachList(size_t size, int64_t low, int64_t high,
                 const std::function<void(const Shape&)>& visit) {
  Shape list(size, low);
  for (size_t carry = 0; carry < size || size == 0;) {
    visit(list);
    if (size == 0) return;
    for (carry = 0; carry < size && ++list[carry] > high; ++carry) list[carry] = low;
  }
}

// Adds an inner axis.
Elements Expand(const Elements& outer, int64_t start, int64_t count, int64_t stride) {
  Elements elements;
  for (const int64_t element : outer) {
    for (int64_t i = 0; i < count; ++i) elements.push_back(element + start + (i * stride));
  }
  return elements;
}

struct Selection {
  Shape shape;
  Elements elements;
  auto operator<=>(const Selection&) const = default;
};

Selection Select(const ops::SliceByView& view) {
  Elements elements = {view.offset};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    elements = Expand(elements, 0, view.shape[axis], view.strides[axis]);
  }
  return {view.shape, elements};
}

Selection Narrow(Selection outer, const Shape& base, int64_t begin, int64_t end, int64_t step) {
  const int64_t stride = CountOf({base.begin() + std::ssize(outer.shape) + 1, base.end()});
  outer.shape.push_back((end - begin + step - 1) / step);
  return {outer.shape, Expand(outer.elements, begin * stride, outer.shape.back(), step * stride)};
}

void AddForwardSlices(const Shape& base, const Selection& outer, std::set<Selection>& slices) {
  if (outer.shape.size() == base.size()) return static_cast<void>(slices.insert(outer));
  ForEachList(3, 0, base[outer.shape.size()], [&](const Shape& range) {
    if (range[0] < range[1] && range[2] > 0) {
      AddForwardSlices(base, Narrow(outer, base, range[0], range[1], range[2]), slices);
    }
  });
}

// Tries every view, in bounds or not, with strides from -1 up. Returns how many were accepted.
int64_t CheckBase(const Shape& base) {
  std::set<Selection> slices;
  AddForwardSlices(base, {{}, {0}}, slices);
  std::set<Selection> found;
  int64_t accepted = 0;
  const int64_t count = CountOf(base);
  ForEachList(base.size(), 1, base.empty() ? 1 : std::ranges::max(base), [&](const Shape& shape) {
    if (CountOf(shape) > count) return;
    ForEachList(base.size(), -1, count, [&](const Shape& strides) {
      for (ops::SliceByView view{shape, strides, -1}; view.offset <= count; ++view.offset) {
        const std::optional<ops::SliceByBounds> slice = RecognizeSlice(base, view);
        const Selection selected = Select(view);
        ASSERT_EQ(slice.has_value(), slices.contains(selected))
            << ToString(base) << ToString(shape) << ToString(strides) << view.offset;
        if (!slice) continue;
        Selection reported{{}, {0}};
        for (const ops::AxisRange& range : slice->ranges) {
          ASSERT_LE(range.end, base[reported.shape.size()]);
          reported =
              Narrow(reported, base, range.begin.value_or(-1), range.end.value_or(-1), range.step);
        }
        ASSERT_TRUE(reported == selected);
        found.insert(selected);
        ++accepted;
      }
    });
  });
  EXPECT_TRUE(found == slices) << ToString(base);
  return accepted;
}

TEST(RecognizerTest, AcceptsExactlyTheViewsThatAreForwardSlices) {
  int64_t accepted = 0;
  for (const auto& [rank, most] : {std::pair{0, 1}, {1, 12}, {2, 4}, {3, 2}}) {
    ForEachList(rank, 1, most, [&](const Shape& base) { accepted += CheckBase(base); });
  }
  accepted += CheckBase({3, 1, 2}) + CheckBase({1, 2, 3});
  EXPECT_GT(accepted, 10'000);
}

TEST(RecognizerTest, RefusesTheViewsThatTorchNpuGetsWrong) {
  EXPECT_FALSE(RecognizeSlice({4, 2}, {{2, 2}, {4, 1}, 1}));
  EXPECT_FALSE(RecognizeSlice({4, 2, 2}, {{2, 2, 2}, {8, 4, 1}, 0}));
}

TEST(RecognizerTest, RefusesEmptyViewsAndOtherRanks) {
  EXPECT_FALSE(RecognizeSlice({4}, {{0}, {1}, 0}));
  EXPECT_FALSE(RecognizeSlice({4, 0}, {{1, 1}, {1, 1}, 0}));
  EXPECT_FALSE(RecognizeSlice({4}, {{2, 2}, {2, 1}, 0}));
  EXPECT_FALSE(RecognizeSlice({4}, {{INT64_MAX}, {INT64_MAX}, 0}));
}

}  // namespace
}  // namespace restride
