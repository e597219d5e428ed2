#include "exec/box_reader.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "exec/loader.h"
#include "exec/run_box.h"

namespace restride::internal {
namespace {

constexpr int64_t kMaxRequests = 16 << 10;   // sorted at once
constexpr int64_t kMergedBytes = 128 << 10;  // the most that neighbouring items are read in

int64_t LargerElementCount(const Stage& stage) {
  return std::max(ElementCount(stage.input.shape), ElementCount(stage.output.shape));
}

// No more than the stage can use, in few sizes so that the pool has one ready.
int64_t UsefulBytes(const Stage& stage, int64_t most) {
  const int64_t elements = std::clamp<int64_t>(LargerElementCount(stage), 1, most);
  const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(elements)));
  return std::min(rounded * ItemSize(stage.input.dtype), most);
}

// Turns a box that picks a single item into a plain one.
void ResolvePick(const Stage& stage, Piece& box) {
  if (!box.picks || Iterations(box, &Coord::pick) > 1) return;
  box.origin.src += stage.offsets.data()[box.origin.pick];
  box.picks = false;
}

// Turns a box that lies in one row, on one side of its length, into a plain one.
void ResolveSequence(const Stage& stage, Piece& box) {
  if (box.time_stride == 0 || Iterations(box, &Coord::row) > 1) return;
  const Interval times = RangeOf(box, &Coord::time);
  const int64_t length = stage.lengths[box.origin.row];
  if (times.low < length && times.high >= length) return;
  const bool reversed = times.low < length;
  const int64_t stride = reversed ? -box.time_stride : box.time_stride;
  box.origin.src += (reversed ? (length - 1) * box.time_stride : 0) + (box.origin.time * stride);
  for (Loop& loop : box.loops) loop.step.src += loop.step.time * stride;
  box.time_stride = 0;
}

// The loop that takes the longest steps in a coordinate, if any moves in it.
std::optional<size_t> Coarsest(const Piece& box, int64_t Coord::* coordinate) {
  const auto length = [coordinate](const Loop& loop) {
    return loop.extent > 1 ? std::abs(loop.step.*coordinate) : 0;
  };
  const auto* const found = std::ranges::max_element(box.loops, {}, length);
  if (found == box.loops.end() || length(*found) == 0) return std::nullopt;
  return found - box.loops.begin();
}

int64_t CoarsestStride(const Piece& box) {
  const std::optional<size_t> loop = Coarsest(box, &Coord::src);
  return loop ? std::abs(box.loops[*loop].step.src) : 0;
}

// A transpose whose rows in the output got too short would go an element at a time. So another loop
// is halved in place of theirs, for as long as the reads stay long.
size_t SparingRows(const Stage& stage, Piece box, size_t coarsest) {
  constexpr int64_t kLeastRowBytes = 64;
  const int64_t width = ItemSize(stage.input.dtype);
  Loop& rows = box.loops[coarsest];
  if (rows.step.dst != 1 || rows.extent / 2 * width >= kLeastRowBytes) return coarsest;
  rows.extent = 1;
  const std::optional<size_t> next = Coarsest(box, &Coord::src);
  if (!next) return coarsest;
  const Loop& loop = box.loops[*next];
  return loop.extent / 2 * std::abs(loop.step.src) * width >= 2 * kMaxGapBytes ? *next : coarsest;
}

// The loop to halve, such that the halves share as little of the input as can be.
size_t LoopToHalve(const Stage& stage, const Piece& box) {
  std::optional<size_t> loop;
  if (box.time_stride == 0 || WholeSequencesAreCheaper(stage, box)) {
    loop = Coarsest(box, &Coord::src);
  }
  if (loop && box.time_stride == 0 && !box.picks) return SparingRows(stage, box, *loop);
  if (box.picks) {
    const Interval offsets = stage.offsets.Over(RangeOf(box, &Coord::pick));
    if (!loop || offsets.high - offsets.low >= CoarsestStride(box)) {
      loop = Coarsest(box, &Coord::pick);
    }
  }
  // One of these exists: a box that moves in no coordinate is one plain element.
  if (!loop) loop = Coarsest(box, &Coord::row);
  if (!loop) loop = Coarsest(box, &Coord::time);
  if (!loop) loop = Coarsest(box, &Coord::src);
  return loop.value();
}

// Replaces a box by its halves, in a list that is worked off from its end.
void PushHalves(const Stage& stage, Piece box, Boxes& boxes) {
  const size_t loop = LoopToHalve(stage, box);
  const int64_t half = box.loops[loop].extent / 2;
  boxes.push_back(Narrowed(box, loop, half, box.loops[loop].extent - half));
  boxes.push_back(Narrowed(std::move(box), loop, 0, half));
}

int64_t MaxGapBytes(const Node& input) {
  return input.traits().backing == Backing::kBlocks ? 0 : kMaxGapBytes;
}

// Whether a box picks small items so close together that it had better read what lies between. They
// are measured against the span of all the stage's picks, so that the same holds for any box around
// it.
bool PicksDensely(const Stage& stage, const Piece& box) {
  constexpr int64_t kSmallItemBytes = 64;
  constexpr int64_t kMostReadPerItem = 8;
  const int64_t run = PlanReadsOfOneItem(stage, box, 0).run;
  if (run * ItemSize(stage.input.dtype) > kSmallItemBytes) return false;
  const Interval offsets = stage.offsets.Over({0, stage.offsets.size() - 1});
  return offsets.high - offsets.low < kMostReadPerItem * Iterations(box, &Coord::pick) * run;
}

absl::Status NeedsOfItems(const Stage& stage, const Piece& box, const Node& input,
                          const NeedVisitor& visitor) {
  const Reads item = PlanReadsOfOneItem(stage, box, MaxGapBytes(input));
  Loops picking;
  for (const Loop& loop : box.loops) {
    if (loop.step.pick != 0) picking.push_back({loop.extent, {.src = loop.step.pick}});
  }
  return ForEachRun({1, 1, picking, {{box.origin.pick, 0}}}, [&](ByteRange pick, int64_t) {
    const int64_t first = item.first + stage.offsets.data()[pick.begin];
    return input.Needs({ItemSize(stage.input.dtype), item.run, item.loops, {{first, 0}}}, visitor);
  });
}

// If the reads bring just the runs that the output consists of, the loops that put them there.
std::optional<Loops> LoopsIntoOutput(const Stage& stage, const Piece& box, int64_t run) {
  if (!stage.steps.empty() || box.time_stride != 0) return std::nullopt;
  Loops loops;
  int64_t dense = 1;
  for (auto loop = box.loops.rbegin(); loop != box.loops.rend(); ++loop) {
    if (loop->extent == 1) continue;
    const bool picks = box.picks && loop->step.pick != 0;
    if (loops.empty() && !picks && loop->step.dst == dense && loop->step.src == dense) {
      dense *= loop->extent;
    } else if (picks || std::abs(loop->step.src) >= run) {
      loops.insert(loops.begin(), *loop);
    } else {
      return std::nullopt;
    }
  }
  if (dense != run) return std::nullopt;
  return loops;
}

}  // namespace

BoxReader::BoxReader(const Stage& stage, const Node& input, const Run& run, int64_t capacity)
    : stage_(stage),
      input_(input),
      run_(run),
      item_size_(ItemSize(stage.input.dtype)),
      capacity_(UsefulBytes(stage, capacity) / item_size_),
      scheduled_(run.loader != nullptr && input.traits().backing >= run.loader->least_backing()) {}

int64_t BoxReader::ScratchBytes(const Stage& stage) {
  const int64_t requests = std::min(kMaxRequests, 2 * LargerElementCount(stage));
  const int64_t for_gather =
      UsefulBytes(stage, kMergedBytes) + (requests * int64_t{sizeof(Request)});
  // A task's boxes are in two lists, which grow by doubling. It matters only for a long join.
  const int64_t boxes =
      stage.banded_row > 0 ? 4 * std::ssize(stage.pieces) * int64_t{sizeof(Piece)} : 0;
  return UsefulBytes(stage, kReadScratchBytes) + (stage.offsets.size() > 0 ? for_gather : 0) +
         boxes;
}

double BoxReader::CostOfItems(const Stage& stage, double output_bytes) {
  const auto piece = std::ranges::find_if(stage.pieces, &Piece::picks);
  if (piece == stage.pieces.end()) return 0;
  // Each task asks for all the items that it has a part of.
  int64_t span = kTaskBytes;
  for (const Loop& loop : piece->loops) {
    if (loop.step.pick == 0) continue;
    span = std::max(span, loop.extent * loop.step.dst * ItemSize(stage.output.dtype));
  }
  if (span == kTaskBytes && PicksDensely(stage, *piece)) return 0;
  const auto items = static_cast<double>(Iterations(*piece, &Coord::pick));
  return kMaxGapBytes * items * output_bytes / static_cast<double>(span);
}

absl::Status BoxReader::Needs(const Stage& stage, const Node& input, Boxes boxes,
                              const NeedVisitor& visitor) {
  std::ranges::reverse(boxes);
  while (!boxes.empty()) {
    Piece box = std::move(boxes.back());
    boxes.pop_back();
    if (box.fill >= 0) continue;
    ResolvePick(stage, box);
    ResolveSequence(stage, box);
    if (box.time_stride != 0 && !WholeSequencesAreCheaper(stage, box)) {
      PushHalves(stage, std::move(box), boxes);
    } else if (box.picks && !PicksDensely(stage, box)) {
      RETURN_IF_ERROR(NeedsOfItems(stage, box, input, visitor));
    } else {
      const Reads reads = PlanReads(stage, box, TimeGaps::kRead, MaxGapBytes(input));
      RETURN_IF_ERROR(input.Needs(
          {ItemSize(stage.input.dtype), reads.run, reads.loops, {{reads.first, 0}}}, visitor));
    }
  }
  return absl::OkStatus();
}

absl::Status BoxReader::ReadAndRun(Boxes boxes, std::byte* output) {
  // Boxes that interleave, as the edges of a pad do with its middle, share one read.
  if (const ByteRange hull =
          boxes.size() > 1 && !scheduled_ ? InputRange(stage_, boxes) : ByteRange();
      !hull.empty() && hull.size() <= capacity_ * item_size_ &&
      static_cast<double>(hull.size() + kMaxGapBytes) <= DemandOf(stage_, boxes).cost()) {
    const int64_t first = hull.begin / item_size_;
    const int64_t count = hull.size() / item_size_;
    ASSIGN_OR_RETURN(std::byte* const buffer, Reserve(scratch_, count, capacity_ * item_size_));
    RETURN_IF_ERROR(ReadNest({}, {.src = first}, count, buffer));
    for (Piece& box : boxes) {
      box.origin.src -= first;
      RETURN_IF_ERROR(RunBox(stage_, box, output, buffer, false, run_));
    }
    return absl::OkStatus();
  }
  std::ranges::reverse(boxes);
  while (!boxes.empty()) {
    Piece box = std::move(boxes.back());
    boxes.pop_back();
    ResolvePick(stage_, box);
    ResolveSequence(stage_, box);
    ASSIGN_OR_RETURN(const bool done, TryBox(box, output));
    if (!done) PushHalves(stage_, std::move(box), boxes);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> BoxReader::TryBox(const Piece& box, std::byte* output) {
  if (box.time_stride != 0 && !WholeSequencesAreCheaper(stage_, box)) return false;
  if (box.picks && scheduled_ && !PicksDensely(stage_, box)) return TryItems(box, output);
  const int64_t max_gap_bytes = MaxGapBytes(input_);
  Reads reads = PlanReads(stage_, box, TimeGaps::kRead, max_gap_bytes);
  if (box.picks) {
    const Interval offsets = stage_.offsets.Over(RangeOf(box, &Coord::pick));
    const auto items = static_cast<double>(Iterations(box, &Coord::pick));
    if (offsets.high - offsets.low > capacity_ / 2 ||
        items * PlanReadsOfOneItem(stage_, box).Cost(stage_) < reads.Cost(stage_)) {
      return TryItems(box, output);
    }
  } else if (reads.total() > static_cast<double>(capacity_) &&
             std::abs(box.time_stride) > CoarsestStride(box)) {
    reads = PlanReads(stage_, box, TimeGaps::kSkipped, max_gap_bytes);
  }
  return TryNest(reads, box, output);
}

absl::StatusOr<bool> BoxReader::TryNest(const Reads& reads, const Piece& box, std::byte* output) {
  if (const auto loops = box.picks ? std::nullopt : LoopsIntoOutput(stage_, box, reads.run)) {
    RETURN_IF_ERROR(ReadNest(*loops, box.origin, reads.run, output));
    return true;
  }
  if (reads.total() > static_cast<double>(capacity_)) return false;
  ASSIGN_OR_RETURN(std::byte* const buffer,
                   Reserve(scratch_, static_cast<int64_t>(reads.total()), capacity_ * item_size_));
  RETURN_IF_ERROR(ReadNest(reads.loops, {.src = reads.first}, reads.run, buffer));
  RETURN_IF_ERROR(RunBox(stage_, reads.box, output, buffer, false, run_));
  return true;
}

absl::StatusOr<bool> BoxReader::TryItems(const Piece& box, std::byte* output) {
  Reads reads = PlanReadsOfOneItem(stage_, box, MaxGapBytes(input_));
  const auto items = static_cast<double>(Iterations(box, &Coord::pick));
  if (items * (scheduled_ ? 1 : reads.count) > kMaxRequests) return false;
  if (const auto loops = LoopsIntoOutput(stage_, box, reads.run)) {
    RETURN_IF_ERROR(ReadPicked(*loops, box.origin, reads.run, output));
    return true;
  }
  if (items * reads.total() > static_cast<double>(capacity_)) return false;
  // The items go into the buffer one after another, where a plain stride finds them.
  auto stride = static_cast<int64_t>(reads.total());
  for (auto loop = reads.box.loops.rbegin(); loop != reads.box.loops.rend(); ++loop) {
    if (loop->step.pick == 0) continue;
    reads.loops.insert(reads.loops.begin(),
                       {loop->extent, {.dst = stride, .pick = loop->step.pick}});
    loop->step.src = stride;
    stride *= loop->extent;
  }
  ASSIGN_OR_RETURN(std::byte* const buffer, Reserve(scratch_, stride, capacity_ * item_size_));
  RETURN_IF_ERROR(
      ReadPicked(reads.loops, {.src = reads.first, .pick = box.origin.pick}, reads.run, buffer));
  RETURN_IF_ERROR(RunBox(stage_, reads.box, output, buffer, false, run_));
  return true;
}

absl::Status BoxReader::ReadNest(absl::Span<const Loop> loops, const Coord& at, int64_t run,
                                 std::byte* to) const {
  return input_.ReadRuns({item_size_, run, loops, {{at.src, at.dst}}}, to, run_);
}

absl::Status BoxReader::ReadPicked(absl::Span<const Loop> loops, const Coord& at, int64_t run,
                                   std::byte* to) {
  // What has been loaded is best asked for whole items, and a file for single runs.
  Loops listed;
  Loops within_item;
  for (const Loop& loop : loops) {
    (scheduled_ && loop.step.pick == 0 ? within_item : listed).push_back(loop);
  }
  requests_.clear();
  ForEachOrigin(listed, at, [this](const Coord& item) {
    requests_.push_back({item.src + stage_.offsets.data()[item.pick], item.dst});
  });
  if (scheduled_) return input_.ReadRuns({item_size_, run, within_item, requests_}, to, run_);

  std::ranges::sort(requests_, {}, &Request::src);
  const int64_t max_gap = kMaxGapBytes / item_size_;
  for (size_t first = 0, i = 1; i <= requests_.size(); ++i) {
    if (i == requests_.size() || requests_[i].src - requests_[i - 1].src - run > max_gap ||
        (requests_[i].src + run - requests_[first].src) * item_size_ > kMergedBytes) {
      RETURN_IF_ERROR(ReadMerged(absl::MakeSpan(requests_).subspan(first, i - first), run, to));
      first = i;
    }
  }
  return absl::OkStatus();
}

absl::Status BoxReader::ReadMerged(absl::Span<const Request> requests, int64_t run, std::byte* to) {
  if (requests.size() == 1) return input_.ReadRuns({item_size_, run, {}, requests}, to, run_);
  const int64_t first = requests.front().src;
  const int64_t count = requests.back().src + run - first;
  ASSIGN_OR_RETURN(std::byte* const buffer,
                   Reserve(merged_, count, UsefulBytes(stage_, kMergedBytes)));
  RETURN_IF_ERROR(ReadNest({}, {.src = first}, count, buffer));
  for (const auto& [src, dst] : requests) {
    std::memcpy(to + (dst * item_size_), buffer + ((src - first) * item_size_), run * item_size_);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> BoxReader::Reserve(Buffer& buffer, int64_t elements,
                                              int64_t most_bytes) const {
  const int64_t bytes = elements * item_size_;
  if (bytes > buffer.size()) {
    // Large ones are all of one size, so that the pool has one ready.
    const bool first_and_small = buffer.size() == 0 && bytes <= kMergedBytes;
    buffer = {};
    ASSIGN_OR_RETURN(buffer, Buffer::Allocate(first_and_small ? bytes : most_bytes, run_.buffers));
  }
  return buffer.data();
}

}  // namespace restride::internal
