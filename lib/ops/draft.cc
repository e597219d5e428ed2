#include "ops/draft.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <variant>

#include "base/arithmetic.h"
#include "exec/strided_pass.h"
#include "ops/compile.h"
#include "ops/resize.h"

namespace restride::internal {
namespace {

// What the start of a chain does to the rows, or to the columns.
struct DraftSide {
  int64_t first = 0;
  int64_t count = 0;
  bool flipped = false;
  int64_t new_extent = 0;
};

using DraftSides = std::array<DraftSide, 2>;

struct DraftableStart {
  DraftSides sides;
  size_t resize;  // its place in the chain
  int most_halvings = kMostHalvings;
};

bool MayBeCropOrFlip(const Operation& operation) {
  return std::visit(
      []<typename Op>(const Op&) {
        return Op::kName == ops::SliceByWindow::kName || Op::kName == ops::CenterCrop::kName ||
               Op::kName == ops::Reverse::kName;
      },
      operation);
}

// The box that a stage shows of a picture, if it does nothing else. The plan decides, so every
// spelling of a crop is one.
std::optional<DraftSides> BoxShownBy(const Stage& stage) {
  const Shape& from = stage.input.shape;
  const Shape& to = stage.output.shape;
  if (to.size() != 3 || to[2] != from[2] || stage.pieces.size() != 1) return std::nullopt;
  const Piece& piece = stage.pieces[0];
  const int64_t low = RangeOf(piece, &Coord::src).low;
  if (piece.fill >= 0 || low % from[2] != 0) return std::nullopt;

  DraftSides sides;
  Piece box{.origin = {.src = low}, .loops = {{to[2], {.dst = 1, .src = 1}}}};
  for (const int axis : {0, 1}) {
    const FlatAxis input(from, axis);
    const int64_t first = input.IndexOf(low);
    if (first + to[axis] > from[axis]) return std::nullopt;
    const bool flipped = input.IndexOf(piece.origin.src) != first;
    sides[axis] = {first, to[axis], flipped};
    if (flipped) box.origin.src += (to[axis] - 1) * input.stride;
    box.loops.push_back(
        {to[axis],
         {.dst = FlatAxis(to, axis).stride, .src = flipped ? -input.stride : input.stride}});
  }
  Simplify(box);
  if (box.origin != piece.origin ||
      !std::ranges::equal(box.loops, piece.loops, [](const Loop& a, const Loop& b) {
        return a.extent == b.extent && a.step == b.step;
      })) {
    return std::nullopt;
  }
  return sides;
}

std::optional<DraftableStart> FindDraftableStart(const TensorSpec& picture,
                                                 absl::Span<const Operation> operations) {
  const size_t place = std::ranges::find_if_not(operations, MayBeCropOrFlip) - operations.begin();
  const auto* const resize =
      place < operations.size() ? std::get_if<ops::Resize>(&operations[place]) : nullptr;
  // Nearest promises the picture's own pixels.
  if (resize == nullptr || resize->method == ops::ResizeMethod::kNearest) return std::nullopt;

  const absl::StatusOr<Program> crop = Compile({picture}, operations.first(place));
  if (!crop.ok() || crop->passes.size() != 1) return std::nullopt;
  std::optional<DraftSides> sides =
      BoxShownBy(static_cast<const StridedPass&>(*crop->passes[0]).stage());
  const absl::StatusOr<ResizedAxes> resized = AxesOf(*resize, crop->output.shape);
  if (!sides || !resized.ok() || !std::ranges::is_permutation(resized->axes, std::array{0, 1})) {
    return std::nullopt;
  }
  DraftableStart start{*sides, place};
  for (const int i : {0, 1}) {
    DraftSide& side = start.sides[resized->axes[i]];
    side.new_extent = resized->size[i];
    while (start.most_halvings > 0 && side.count >> start.most_halvings < side.new_extent)
      --start.most_halvings;
  }
  return start;
}

}  // namespace

int DraftHalvings(const StoredTensor& picture, absl::Span<const Operation> operations) {
  const std::optional<DraftableStart> start = FindDraftableStart(picture.spec, operations);
  return start ? start->most_halvings : 0;
}

int Draft(int most_halvings, StoredTensor& picture, std::vector<Operation>& operations) {
  const std::optional<DraftableStart> start = FindDraftableStart(picture.spec, operations);
  if (!start) return 0;
  const int halvings = std::min(start->most_halvings, most_halvings);
  if (halvings == 0) return 0;
  const auto& resize = std::get<ops::Resize>(operations[start->resize]);
  StoredTensor::Draft& draft = picture.draft.emplace(
      StoredTensor::Draft{picture.spec.shape, {}, {}, resize.method, resize.antialias});
  const int64_t factor = int64_t{1} << halvings;
  const std::vector<int64_t> turned = std::exchange(picture.reversed_axes, {});
  for (const int axis : {0, 1}) {
    const DraftSide& side = start->sides[axis];
    const int64_t extent = std::exchange(picture.spec.shape[axis], side.new_extent);
    draft.shape[axis] = CeilDiv(extent, factor);
    int64_t first = side.flipped ? extent - side.first - side.count : side.first;
    if ((std::ranges::count(turned, axis) > 0) != side.flipped) {
      picture.reversed_axes.push_back(axis);
      // The last stored pixel reaches past the picture's edge, and now comes first.
      first += (draft.shape[axis] * factor) - extent;
    }
    draft.begin[axis] = static_cast<double>(first) / static_cast<double>(factor);
    draft.end[axis] = static_cast<double>(first + side.count) / static_cast<double>(factor);
  }
  operations.erase(operations.begin(), operations.begin() + start->resize + 1);
  return halvings;
}

}  // namespace restride::internal
