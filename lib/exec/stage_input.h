// What a stage needs of its input, and what it costs to read that.
#ifndef RESTRIDE_EXEC_STAGE_INPUT_H_
#define RESTRIDE_EXEC_STAGE_INPUT_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "base/byte_range.h"
#include "exec/pass.h"
#include "plan/stage.h"

namespace restride::internal {

// What a stage reads at once from an input that is not in memory.
inline constexpr int64_t kReadScratchBytes = 1 << 20;

// Parts of a stage's pieces, with dst counted from the start of some range of the output.
using Boxes = absl::InlinedVector<Piece, 3>;

// Those for the elements [begin, end), simplified.
Boxes ClipStage(const Stage& stage, int64_t begin, int64_t end);

// The elements of output in a task, such that it reads the input in runs of a useful length.
int64_t TaskElements(const Stage& stage, bool resident_input);

// For each byte of output, the bytes that a gather fetches from memory in vain because each item
// has a little of many lines, as a row of an array in column order has. Counts only what a copy of
// the input in the items' order would save.
double LineWaste(const Stage& stage);

// Whole elements of the input, in bytes, that hold all that the boxes need.
ByteRange InputRange(const Stage& stage, absl::Span<const Piece> boxes);

// The same for a range of the output's bytes.
ByteRange InputRange(const Stage& stage, ByteRange output);

// The reads that bring the input of a box into a buffer, as a nest of loops. All in elements.
struct Reads {
  int64_t first = 0;  // the lowest element of the input that is read
  int64_t run = 1;    // the size of each read
  Loops loops{};      // over the reads: dst is in the buffer, and src in the input
  double count = 1;
  Piece box;  // reading from the buffer

  double total() const { return count * static_cast<double>(run); }
  // In bytes, with each read counted as kMaxGapBytes more.
  double Cost(const Stage& stage) const;
};

// Sequences are never halved, so a box that is about to be must not read the gaps between steps of
// time: each half would read them again.
enum class TimeGaps : uint8_t { kRead, kSkipped };

// A box that reverses sequences reads them whole. One that picks reads all that lies between its
// offsets. `loops` and `box` are meaningful only if total() is a size that could be allocated.
Reads PlanReads(const Stage& stage, const Piece& box, TimeGaps time_gaps = TimeGaps::kRead,
                int64_t max_gap_bytes = kMaxGapBytes);

// For a box that picks: the reads for its first item, at offset 0. The loops that pick stay in
// `box`, but no longer move in the input.
Reads PlanReadsOfOneItem(const Stage& stage, Piece box, int64_t max_gap_bytes = kMaxGapBytes);

// How many items a box picks, and how many sequences it reverses.
int64_t Iterations(const Piece& box, int64_t Coord::* coordinate);

// For a box that reverses sequences: whether to read them whole, or each row by itself.
bool WholeSequencesAreCheaper(const Stage& stage, const Piece& box);

// What a stage reads for these boxes, if it reads for each by itself.
Demand DemandOf(const Stage& stage, absl::Span<const Piece> boxes);

// An estimate, from a few samples, of what a stage reads to meet a demand on its output.
Demand InputDemand(const Stage& stage, const Demand& output);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_STAGE_INPUT_H_
