#include "plan/stage.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "kernels/offsets.h"

namespace restride::internal {
namespace {

constexpr size_t kPiecesShown = 8;
// Offsets. With their indices they fit the nearest cache.
constexpr int64_t kOffsetsInBlock = 512;

std::string DescribePiece(const Piece& piece) {
  Shape extents;
  Shape strides;
  for (const Loop& loop : piece.loops) {
    extents.push_back(loop.extent);
    strides.push_back(loop.step.src + (loop.step.time * piece.time_stride));
  }
  const std::string size = extents.empty() ? "1" : absl::StrJoin(extents, " x ");
  if (piece.fill >= 0) return absl::StrFormat("fill %s at output %d", size, piece.origin.dst);
  return absl::StrFormat(
      "copy %s to output %d from input %d with strides %s", size, piece.origin.dst,
      piece.origin.src + (piece.origin.time * piece.time_stride), ToString(strides));
}

}  // namespace

absl::StatusOr<Offsets> Offsets::Make(int64_t count, Locate locate) {
  Offsets made;
  made.owned_.reserve(count);
  for (int64_t first = 0; first < count; first += kOffsetsInBlock) {
    made.owned_.resize(std::min(first + kOffsetsInBlock, count));
    const auto block = absl::MakeSpan(made.owned_).subspan(first);
    RETURN_IF_ERROR(locate(first, block));
    made.NoteBlock(block);
  }
  return made;
}

std::optional<Offsets> Offsets::Borrow(absl::Span<const int64_t> positions, int64_t end,
                                       int64_t stride) {
  Offsets made;
  made.borrowed_ = positions;
  made.stride_ = stride;
  for (size_t first = 0; first < positions.size(); first += kOffsetsInBlock) {
    made.NoteBlock(positions.subspan(first, kOffsetsInBlock));
    if (made.least_.back() < 0 || made.greatest_.back() >= end) return std::nullopt;
  }
  return made;
}

void Offsets::NoteBlock(absl::Span<const int64_t> block) {
  const auto [least, greatest] = ExtremesOf(block);
  least_.push_back(least);
  greatest_.push_back(greatest);
}

Interval Offsets::Over(Interval picks) const {
  // The positions before and after the whole blocks are looked at one by one.
  const int64_t end = picks.high + 1;
  const int64_t head_end = std::min(RoundUp(picks.low, kOffsetsInBlock), end);
  const int64_t first = head_end / kOffsetsInBlock;
  const int64_t blocks = (end - head_end) / kOffsetsInBlock;
  const int64_t tail_begin = head_end + (blocks * kOffsetsInBlock);
  const auto head = ExtremesOf(positions().subspan(picks.low, head_end - picks.low));
  const auto tail = ExtremesOf(positions().subspan(tail_begin, end - tail_begin));
  const int64_t least = ExtremesOf(absl::MakeConstSpan(least_).subspan(first, blocks)).first;
  const int64_t greatest = ExtremesOf(absl::MakeConstSpan(greatest_).subspan(first, blocks)).second;
  const int64_t low = std::min({head.first, least, tail.first}) * stride_;
  const int64_t high = std::max({head.second, greatest, tail.second}) * stride_;
  return {std::min(low, high), std::max(low, high)};
}

bool MovesNothing(const Stage& stage) {
  if (stage.pieces.size() != 1 ||
      ElementCount(stage.output.shape) != ElementCount(stage.input.shape))
    return false;
  const Piece& piece = stage.pieces[0];
  return piece.fill < 0 && !piece.picks && piece.time_stride == 0 && piece.origin.src == 0 &&
         piece.loops.size() == 1 && piece.loops[0].step.src == 1;
}

bool IsIdentity(const Stage& stage) { return stage.steps.empty() && MovesNothing(stage); }

int64_t Footprint(const Stage& stage) {
  size_t bytes = sizeof stage + (stage.lengths.size() * sizeof(int64_t)) +
                 (stage.pieces.capacity() * sizeof(Piece));
  for (const Piece& piece : stage.pieces) {
    if (piece.loops.size() > kInlineLoops) bytes += piece.loops.capacity() * sizeof(Loop);
  }
  for (const Step& step : stage.steps) bytes += sizeof step + (2 * step.first.size());
  return static_cast<int64_t>(bytes);
}

std::string Describe(const Stage& stage) {
  std::string text;
  for (size_t i = 0; i < std::min(stage.pieces.size(), kPiecesShown); ++i) {
    absl::StrAppendFormat(&text, "  %s\n", DescribePiece(stage.pieces[i]));
  }
  if (stage.pieces.size() > kPiecesShown) {
    absl::StrAppendFormat(&text, "  and %d more pieces\n", stage.pieces.size() - kPiecesShown);
  }
  if (stage.offsets.size() > 0) {
    absl::StrAppendFormat(&text, "  reading at %d gathered offsets\n", stage.offsets.size());
  }
  if (!stage.lengths.empty()) {
    absl::StrAppendFormat(&text, "  reading the start of %d sequences backwards\n",
                          stage.lengths.size());
  }
  for (const Step& step : stage.steps) {
    absl::StrAppendFormat(&text, "  then, in cache: %s\n", step.description);
  }
  return text;
}

}  // namespace restride::internal
