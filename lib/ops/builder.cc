#include "ops/builder.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/errors.h"
#include "exec/strided_pass.h"

namespace restride::internal {
namespace {

// Makes a coordinate follow the position on an axis that has been isolated.
void Track(Piece& piece, const FlatAxis& axis, int64_t Coord::* coordinate) {
  piece.origin.*coordinate = axis.IndexOf(piece.origin.dst);
  for (Loop& loop : piece.loops) loop.step.*coordinate = axis.IndexOf(loop.step.dst);
}

// The loop that runs over the whole of an isolated axis, if there is one and nothing but the
// position in the input varies along it. A lookup table can take the place of such a loop's stride.
Loop* PlainLoop(Piece& piece, const FlatAxis& axis) {
  auto* const loop = std::ranges::find_if(piece.loops, [&axis](const Loop& candidate) {
    return candidate.extent == axis.extent &&
           candidate.step == Coord{.dst = axis.stride, .src = candidate.step.src};
  });
  return loop != piece.loops.end() ? loop : nullptr;
}

// The input stride along an axis, if every piece has a plain loop there and they agree.
std::optional<int64_t> CommonStride(std::vector<Piece>& pieces, const FlatAxis& axis) {
  if (!Isolate(pieces, axis)) return std::nullopt;
  std::optional<int64_t> stride;
  for (Piece& piece : pieces) {
    const Loop* const loop = PlainLoop(piece, axis);
    if (loop == nullptr) return std::nullopt;
    if (piece.fill >= 0) continue;
    if (stride.value_or(loop->step.src) != loop->step.src) return std::nullopt;
    stride = loop->step.src;
  }
  return stride.value_or(0);
}

}  // namespace

Builder::Builder(const TensorSpec& input, Meter meter, absl::Span<const Operand> operands)
    : meter_(meter), operands_(operands) {
  StartStage(input);
}

const Operand* Builder::OperandOf(int64_t part) const {
  const auto* const found = std::ranges::find(operands_, part, &Operand::part);
  return found != operands_.end() ? found : nullptr;
}

absl::Status Builder::Concatenate(int axis, absl::Span<const int64_t> extents) {
  if (stage().pieces.empty()) return absl::OkStatus();
  const FlatAxis joined(shape(), axis);
  const int64_t rows = ElementCount(shape()) / joined.outer_stride();
  if (rows == 1) return absl::OkStatus();
  int64_t runs = 1;
  for (size_t i = 1; i < extents.size(); ++i) runs += extents[i] != extents[i - 1] ? 1 : 0;
  // This is for the copies that estimating makes, so the pieces are charged for again.
  RETURN_IF_ERROR(Charge(2 * runs * int64_t{sizeof(Piece)}));
  stage().pieces.clear();
  stage().pieces.reserve(runs);
  int64_t column = 0;
  // Neighbours of one extent are one piece, so a stack is one however many parts it has.
  for (size_t i = 0, equal = 0; i < extents.size(); i += equal) {
    for (equal = 1; i + equal < extents.size() && extents[i + equal] == extents[i];) ++equal;
    const int64_t width = extents[i] * joined.stride;
    if (width == 0) continue;
    stage().pieces.push_back(
        {.origin = {.dst = column, .src = column * rows},
         .loops = {{rows, {.dst = joined.outer_stride(), .src = width}},
                   {static_cast<int64_t>(equal), {.dst = width, .src = width * rows}},
                   {width, {.dst = 1, .src = 1}}}});
    Simplify(stage().pieces.back());
    column += width * static_cast<int64_t>(equal);
  }
  if (stage().pieces.size() > kMaxPieces) stage().banded_row = column;
  return absl::OkStatus();
}

void Builder::AddPass(std::shared_ptr<const Pass> pass) {
  auto& passes = program_.passes;
  while (auto folded = passes.empty() ? nullptr : passes.back()->FoldedWith(*pass)) {
    pass = std::move(folded);
    passes.pop_back();
  }
  passes.push_back(std::move(pass));
}

void Builder::EndStage() {
  if (!IsIdentity(stage_)) AddPass(std::make_shared<StridedPass>(std::move(stage_)));
}

void Builder::StartStage(TensorSpec input) {
  const int64_t count = ElementCount(input.shape);
  stage_ = {.input = input, .output = std::move(input)};
  if (count == 0) return;
  stage().pieces.push_back({.origin = {}, .loops = {{count, {.dst = 1, .src = 1}}}});
  Simplify(stage().pieces.back());
}

void Builder::Rewrite(Shape new_shape, absl::FunctionRef<bool(std::vector<Piece>&)> rewrite) {
  const auto next_stage = [this] {
    TensorSpec input = stage().output;
    EndStage();
    StartStage(std::move(input));
  };
  if (stage().banded_row > 0) next_stage();
  std::vector<Piece> pieces;
  if (ElementCount(new_shape) > 0) pieces = stage().pieces;
  if (!pieces.empty() && !rewrite(pieces)) {
    next_stage();
    pieces = stage().pieces;
    if (!rewrite(pieces)) std::abort();  // one dense piece takes every rewrite
  }
  for (Piece& piece : pieces) Simplify(piece);
  stage().pieces = std::move(pieces);
  stage().output.shape = std::move(new_shape);
}

absl::Status Builder::Reshape(Shape shape) {
  RETURN_IF_ERROR(ByteCount({dtype(), shape}).status());
  stage().output.shape = std::move(shape);
  return absl::OkStatus();
}

void Builder::Permute(absl::Span<const int> permutation) {
  Shape permuted;
  for (const int axis : permutation) permuted.push_back(shape()[axis]);
  Rewrite(permuted, [&](std::vector<Piece>& pieces) {
    // Axes that stay neighbours move as one, so no loop has to be split between them.
    std::vector<std::pair<FlatAxis, int64_t>> moves;  // with the new stride of each
    for (int i = 0; i < rank(); ++i) {
      FlatAxis from(shape(), permutation[i]);
      if (from.extent == 1) continue;
      if (!moves.empty() && moves.back().first.stride == from.outer_stride()) {
        from.extent *= moves.back().first.extent;
        moves.pop_back();
      }
      moves.emplace_back(from, FlatAxis(permuted, i).stride);
    }
    for (const auto& [from, new_stride] : moves) {
      if (!Align(pieces, from.stride)) return false;
    }
    const auto move = [&moves](int64_t& dst) {
      int64_t moved = 0;
      for (const auto& [from, new_stride] : moves) moved += from.IndexOf(dst) * new_stride;
      dst = moved;
    };
    for (Piece& piece : pieces) {
      move(piece.origin.dst);
      for (Loop& loop : piece.loops) move(loop.step.dst);
    }
    return true;
  });
}

absl::Status Builder::RemapAxis(int axis, int64_t new_extent, absl::Span<const Segment> segments) {
  Shape new_shape = shape();
  new_shape[axis] = new_extent;
  RETURN_IF_ERROR(CheckSize(new_shape, ItemSize(dtype())));
  Rewrite(std::move(new_shape), [&](std::vector<Piece>& pieces) {
    return Remap(pieces, FlatAxis(shape(), axis), new_extent, segments);
  });
  return absl::OkStatus();
}

void Builder::SliceAxis(int axis, int64_t start, int64_t count, int64_t step) {
  if (count == shape()[axis] && (step == 1 || count <= 1)) return;
  // A slice never grows.
  RemapAxis(axis, count, {{.src_start = start, .count = count, .step = step}}).IgnoreError();
}

absl::Status Builder::PadAxis(int axis, int64_t before, int64_t after, const Element& value) {
  if (before == 0 && after == 0) return absl::OkStatus();
  packing_.reset();
  const int64_t extent = shape()[axis];
  RETURN_IF_ERROR(
      RemapAxis(axis, before + extent + after, {{.dst_start = before, .count = extent}}));
  const int64_t count = ElementCount(shape());
  if (count == 0) return absl::OkStatus();

  const FlatAxis padded(shape(), axis);
  stage().fills.push_back({value, stage().steps.size()});
  for (const auto& [start, width] : {std::pair{int64_t{0}, before}, {before + extent, after}}) {
    if (width == 0) continue;
    stage().pieces.push_back(
        {.origin = {.dst = start * padded.stride},
         .loops = {{count / padded.outer_stride(), {.dst = padded.outer_stride()}},
                   {width * padded.stride, {.dst = 1}}},
         .fill = static_cast<int>(stage().fills.size()) - 1});
    Simplify(stage().pieces.back());
  }
  return absl::OkStatus();
}

void Builder::View(const Shape& shape, absl::Span<const int64_t> strides, int64_t offset) {
  Rewrite(shape, [&](std::vector<Piece>& pieces) {
    // Strides compose only with a map that is linear in the flat index.
    if (pieces.size() > 1 || pieces[0].loops.size() > 1) return false;
    Piece& piece = pieces[0];
    const Coord unit = piece.loops.empty() ? Coord() : piece.loops[0].step;
    piece.origin = piece.origin + unit * offset;
    piece.origin.dst = 0;
    piece.loops.clear();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1) continue;
      piece.loops.push_back({shape[axis], unit * strides[axis]});
      piece.loops.back().step.dst = FlatAxis(shape, axis).stride;
    }
    return true;
  });
}

absl::Status Builder::Pick(absl::Span<const int> axes, absl::Span<const int64_t> sizes,
                           int64_t count, LocateBoxes locate, absl::Span<const int64_t> positions) {
  Shape boxes = shape();
  for (size_t i = 0; i < axes.size(); ++i) boxes[axes[i]] = sizes[i];
  boxes.insert(boxes.begin(), count);
  RETURN_IF_ERROR(CheckSize(boxes, ItemSize(dtype())));
  std::vector<int64_t> strides(axes.size());
  if (count == 1) {  // a slice, which leaves the stage's table free
    for (size_t i = 0; i < axes.size(); ++i) {
      int64_t position = 0;
      strides[i] = 1;
      RETURN_IF_ERROR(locate(strides, 0, {&position, 1}));
      strides[i] = 0;
      SliceAxis(axes[i], position, sizes[i]);
    }
    stage().output.shape = std::move(boxes);
    return absl::OkStatus();
  }
  const int64_t places = shape()[axes[0]] - sizes[0] + 1;
  Rewrite(boxes, [&](std::vector<Piece>& pieces) {
    if (stage().offsets.size() > 0) return false;
    // Cut the tensor down to the box at the origin, of which every other is a shifted copy.
    Shape box = shape();
    for (size_t i = 0; i < axes.size(); ++i) {
      const FlatAxis axis(box, axes[i]);
      if (sizes[i] == axis.extent) continue;
      const std::optional<int64_t> stride = CommonStride(pieces, axis);
      if (!stride || !Remap(pieces, axis, sizes[i], {{.count = sizes[i]}})) return false;
      strides[i] = *stride;
      box[axes[i]] = sizes[i];
    }
    for (Piece& piece : pieces) {
      piece.picks = piece.fill < 0;
      piece.loops.push_back({count, {.dst = ElementCount(box), .pick = piece.picks ? 1 : 0}});
    }
    return true;
  });
  if (stage().pieces.empty()) return absl::OkStatus();
  if (auto given =
          positions.empty() ? std::nullopt : Offsets::Borrow(positions, places, strides[0])) {
    stage().offsets = *std::move(given);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(Charge(count * int64_t{sizeof(int64_t)}));
  const auto locate_some = [&](int64_t first, absl::Span<int64_t> offsets) {
    RETURN_IF_ERROR(Charge(0));
    return locate(strides, first, offsets);
  };
  ASSIGN_OR_RETURN(stage().offsets, Offsets::Make(count, locate_some));
  return absl::OkStatus();
}

void Builder::ReverseSequences(int batch_axis, int seq_axis, const std::vector<int64_t>& lengths) {
  if (stage().pieces.empty() || std::ranges::max(lengths) <= 1) return;
  Rewrite(shape(), [&](std::vector<Piece>& pieces) {
    const FlatAxis batch(shape(), batch_axis);
    const FlatAxis sequence(shape(), seq_axis);
    if (!stage().lengths.empty() || !Isolate(pieces, batch) || !Isolate(pieces, sequence)) {
      return false;
    }
    return std::ranges::all_of(pieces, [&](Piece& piece) {
      Loop* const loop = PlainLoop(piece, sequence);
      if (loop == nullptr) return false;
      piece.time_stride = std::exchange(loop->step.src, 0);
      Track(piece, batch, &Coord::row);
      Track(piece, sequence, &Coord::time);
      return true;
    });
  });
  stage().lengths = lengths;
  stage().sequence_extent = shape()[seq_axis];
}

absl::Status Builder::Append(std::shared_ptr<const Pass> pass) {
  packing_.reset();
  const TensorSpec& output = pass->output();
  RETURN_IF_ERROR(CheckSize(output.shape, ItemSize(output.dtype)));
  if (ElementCount(output.shape) == 0) {
    stage().pieces.clear();
    stage().output = output;
    return absl::OkStatus();
  }
  EndStage();
  StartStage(output);
  AddPass(std::move(pass));
  return absl::OkStatus();
}

absl::Status Builder::AddStep(Step step, std::optional<int> channel_axis) {
  packing_.reset();
  RETURN_IF_ERROR(CheckSize(shape(), ItemSize(step.result)));
  if (channel_axis) {
    Rewrite(shape(), [&](std::vector<Piece>& pieces) {
      const FlatAxis channels(shape(), *channel_axis);
      if (!Isolate(pieces, channels)) return false;
      // A stage has one channel coordinate, which several steps may share.
      const bool in_use = std::ranges::any_of(stage().steps, &Step::per_channel);
      return std::ranges::all_of(pieces, [&](Piece& piece) {
        const Piece before = piece;
        Track(piece, channels, &Coord::channel);
        return !in_use ||
               (piece.origin == before.origin &&
                std::ranges::equal(piece.loops, before.loops, {}, &Loop::step, &Loop::step));
      });
    });
  }
  stage().output.dtype = step.result;
  stage().steps.push_back(std::move(step));
  return absl::OkStatus();
}

absl::Status Builder::ChargeForGrowth() {
  int64_t bytes = Footprint(stage_);
  for (const auto& pass : program_.passes) bytes += pass->memory_bytes();
  bytes = std::max(bytes, charged_);
  return Charge(bytes - std::exchange(charged_, bytes));
}

absl::Status Builder::BeginOperation() {
  program_.bytes_before.push_back(stage().output_bytes());
  return ChargeForGrowth();
}

absl::StatusOr<Program> Builder::Finish() && {
  RETURN_IF_ERROR(ChargeForGrowth());
  program_.output = stage_.output;
  if (program_.passes.empty() || !IsIdentity(stage_)) {
    AddPass(std::make_shared<StridedPass>(std::move(stage_)));
  }
  return std::move(program_);
}

}  // namespace restride::internal
