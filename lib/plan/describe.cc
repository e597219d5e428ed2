#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "plan/program.h"

namespace restride::internal {
namespace {

constexpr size_t kPiecesShown = 8;
constexpr size_t kStagesShown = 16;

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

void DescribeStage(const Stage& stage, std::string& text) {
  for (size_t i = 0; i < std::min(stage.pieces.size(), kPiecesShown); ++i) {
    absl::StrAppendFormat(&text, "  %s\n", DescribePiece(stage.pieces[i]));
  }
  if (stage.pieces.size() > kPiecesShown) {
    absl::StrAppendFormat(&text, "  and %d more pieces\n", stage.pieces.size() - kPiecesShown);
  }
  if (!stage.lengths.empty()) {
    absl::StrAppendFormat(&text, "  reading the start of %d sequences backwards\n",
                          stage.lengths.size());
  }
  for (const Step& step : stage.steps) {
    absl::StrAppendFormat(&text, "  then, in cache: %s\n", step.description);
  }
}

}  // namespace

std::string Describe(const Program& program) {
  std::string text;
  for (size_t i = 0; i < std::min(program.stages.size(), kStagesShown); ++i) {
    const Stage& stage = program.stages[i];
    absl::StrAppendFormat(&text, "stage %d of %d: %s -> %s\n", i + 1, program.stages.size(),
                          ToString(stage.input), ToString(stage.output));
    DescribeStage(stage, text);
  }
  return text;
}

}  // namespace restride::internal
