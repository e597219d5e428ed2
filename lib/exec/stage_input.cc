#include "exec/stage_input.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "exec/node.h"
#include "kernels/traversal.h"

namespace restride::internal {
namespace {

constexpr int64_t kMemoryRunBytes = 1024;  // long enough for the prefetcher to help
constexpr int kSamples = 3;  // tasks of a range whose reads stand for all: early, middle and late
constexpr int64_t kCoreCacheBytes = 1 << 20;
// A line that is fetched at random takes as long as two of a run.
constexpr int64_t kCostOfRandomLine = 2;
// Enough for a modest tensor to be kept, but never one so large that memory would follow the data.
constexpr int64_t kMostLineWaste = 24;

// How far apart in the input the iterations of a loop lie, on average.
int64_t InputStep(const Stage& stage, const Piece& piece, const Loop& loop) {
  if (!piece.picks || loop.step.pick == 0) {
    return std::abs(loop.step.src + (loop.step.time * piece.time_stride));
  }
  const Interval offsets = stage.offsets.Over(RangeOf(piece, &Coord::pick));
  return std::max<int64_t>((offsets.high - offsets.low) / loop.extent, 1);
}

// The elements of output that use up whole runs of `run` elements of the input.
int64_t ElementsForRuns(const Stage& stage, const Piece& piece, int64_t run, bool resident_input) {
  int64_t needed = 1;
  int64_t coarsest_inside = 0;
  for (auto loop = piece.loops.rbegin(); loop != piece.loops.rend(); ++loop) {
    const int64_t step = InputStep(stage, piece, *loop);
    int64_t iterations = step == 0 || step > run / 2 ? 0 : std::min(loop->extent, run / step);
    if (piece.picks && loop->step.pick != 0) {
      // Offsets come in any order, so only all of them together make runs, as columns do.
      iterations = iterations > 0 && step * loop->extent <= 2 * coarsest_inside ? loop->extent : 0;
    } else if (loop->step.time != 0 && !resident_input) {
      // Where rows lie side by side, any time in one may be next to any time in another.
      const bool interleaved = std::ranges::any_of(piece.loops, [&](const Loop& other) {
        return other.step.row != 0 && InputStep(stage, piece, other) < std::abs(piece.time_stride);
      });
      if (interleaved) iterations = loop->extent;
    }
    needed = std::max(needed, iterations * loop->step.dst);
    coarsest_inside = std::max(coarsest_inside, step);
  }
  return needed;
}

Demand DemandOf(const Stage& stage, const Reads& reads, double times = 1) {
  const auto item_size = static_cast<double>(ItemSize(stage.input.dtype));
  return {{}, times * reads.count, times * reads.total() * item_size};
}

Demand Cheaper(const Demand& a, const Demand& b) { return a.cost() <= b.cost() ? a : b; }

Demand WithWholeSequences(const Stage& stage, const Piece& box) {
  Demand demand = DemandOf(stage, PlanReads(stage, box));
  if (box.picks) {
    const auto items = static_cast<double>(Iterations(box, &Coord::pick));
    demand = Cheaper(demand, DemandOf(stage, PlanReadsOfOneItem(stage, box), items));
  }
  if (std::abs(box.time_stride) * stage.sequence_extent * ItemSize(stage.input.dtype) >
      kReadScratchBytes) {
    // Each fill of the buffer then takes a little from every step of time.
    demand = Cheaper(demand, DemandOf(stage, PlanReads(stage, box, TimeGaps::kSkipped)));
    demand.reads = std::max(demand.reads, std::ceil(demand.bytes / kReadScratchBytes) *
                                              static_cast<double>(stage.sequence_extent));
  }
  return demand;
}

Demand RowByRow(const Stage& stage, const Piece& box) {
  Piece row = box;
  for (Loop& loop : row.loops) {
    if (loop.step.row != 0 || loop.step.pick != 0) loop.extent = 1;
    loop.step.src += loop.step.time * box.time_stride;
  }
  row.time_stride = 0;
  const auto rows = static_cast<double>(ElementCount(box)) / static_cast<double>(ElementCount(row));
  Demand demand = DemandOf(stage, PlanReads(stage, row), rows);
  demand.reads += rows;  // for the part past the row's length
  return demand;
}

Demand DemandOfBox(const Stage& stage, const Piece& box) {
  const Demand whole = WithWholeSequences(stage, box);
  return box.time_stride == 0 ? whole : Cheaper(whole, RowByRow(stage, box));
}

// The first of the pieces that may lie in [begin, end), and their count, going round at the end.
std::pair<size_t, size_t> PiecesNear(const Stage& stage, int64_t begin, int64_t end) {
  const int64_t row = stage.banded_row;
  const size_t all = stage.pieces.size();
  if (begin >= end || end - begin >= row) return {0, all};
  const auto band = [&](int64_t dst) -> size_t {
    const auto left = [](const Piece& piece) { return piece.origin.dst; };
    return std::ranges::upper_bound(stage.pieces, dst % row, {}, left) - stage.pieces.begin() - 1;
  };
  const size_t first = band(begin);
  const size_t last = band(end - 1) + (begin / row == (end - 1) / row ? 0 : all);
  return {first, std::min(last + 1 - first, all)};
}

}  // namespace

Boxes ClipStage(const Stage& stage, int64_t begin, int64_t end) {
  Boxes boxes;
  const auto [first, count] = PiecesNear(stage, begin, end);
  for (size_t i = first; i < first + count; ++i) {
    Clip(stage.pieces[i % stage.pieces.size()], begin, end, [&](const Piece& clipped) {
      Piece& box = boxes.emplace_back(clipped);
      box.origin.dst -= begin;
      Simplify(box);
    });
  }
  return boxes;
}

int64_t TaskElements(const Stage& stage, bool resident_input) {
  const int64_t run =
      (resident_input ? kMemoryRunBytes : kMaxGapBytes) / ItemSize(stage.input.dtype);
  int64_t needed = 1;
  for (const Piece& piece : stage.pieces) {
    needed = std::max(needed, ElementsForRuns(stage, piece, run, resident_input));
  }
  return needed * std::max<int64_t>(kTaskBytes / ItemSize(stage.output.dtype) / needed, 1);
}

double LineWaste(const Stage& stage) {
  const auto piece = std::ranges::find_if(stage.pieces, &Piece::picks);
  if (piece == stage.pieces.end() || piece->loops.size() < 2) return 0;
  const int64_t item_size = ItemSize(stage.input.dtype);
  auto loop = piece->loops.rbegin();
  const int64_t run = loop->step.src == 1 ? (loop++)->extent : 1;
  if (std::abs(loop->step.src) * item_size < kCacheLine) return 0;
  int64_t runs = 1;
  for (; loop != piece->loops.rend() && loop->step.pick == 0; ++loop) runs *= loop->extent;
  // A few columns are taken one by one, and what fits the cache is fetched once in any order.
  if (loop == piece->loops.rend() || runs <= kFewRows ||
      loop->extent * runs * run <= kCoreCacheBytes / item_size) {
    return 0;
  }
  const int64_t fetches = kCacheLine / item_size / std::max(run, InputStep(stage, *piece, *loop));
  return fetches > 1 ? static_cast<double>(std::min(kCostOfRandomLine * fetches, kMostLineWaste))
                     : 0;
}

ByteRange InputRange(const Stage& stage, absl::Span<const Piece> boxes) {
  const int64_t item_size = ItemSize(stage.input.dtype);
  ByteRange hull;
  for (const Piece& box : boxes) {
    if (box.fill >= 0) continue;
    const Interval src = RangeOf(box, &Coord::src);
    const Interval offsets =
        box.picks ? stage.offsets.Over(RangeOf(box, &Coord::pick)) : Interval{0, 0};
    const int64_t sequence = (stage.sequence_extent - 1) * box.time_stride;
    hull = Hull(hull, {(src.low + offsets.low + std::min<int64_t>(sequence, 0)) * item_size,
                       (src.high + offsets.high + std::max<int64_t>(sequence, 0) + 1) * item_size});
  }
  return hull;
}

ByteRange InputRange(const Stage& stage, ByteRange output) {
  if (output.empty()) return {};
  const int64_t width = ItemSize(stage.output.dtype);
  return InputRange(stage, ClipStage(stage, output.begin / width, CeilDiv(output.end, width)));
}

double Reads::Cost(const Stage& stage) const { return DemandOf(stage, *this).cost(); }

Reads PlanReads(const Stage& stage, const Piece& box, TimeGaps time_gaps, int64_t max_gap_bytes) {
  Reads reads{.first = box.origin.src, .box = box};
  reads.box.origin.src = 0;
  if (box.picks) {
    const Interval offsets = stage.offsets.Over(RangeOf(box, &Coord::pick));
    reads.first += offsets.low;
    reads.run += offsets.high - offsets.low;
    reads.box.origin.src = -offsets.low;
  }
  struct Stride {
    int64_t extent;
    int64_t* value;
  };
  absl::InlinedVector<Stride, 8> strides = {{stage.sequence_extent, &reads.box.time_stride}};
  for (Loop& loop : reads.box.loops) strides.push_back({loop.extent, &loop.step.src});
  std::ranges::sort(strides, {}, [](const Stride& stride) { return std::abs(*stride.value); });

  const int64_t max_gap = max_gap_bytes / ItemSize(stage.input.dtype);
  for (const auto& [extent, value] : strides) {
    if (extent <= 1 || *value == 0) continue;
    const int64_t in_input = std::abs(*value);
    int64_t in_buffer = in_input;
    const bool skip = time_gaps == TimeGaps::kSkipped && value == &reads.box.time_stride;
    if (reads.loops.empty() && in_input - reads.run <= (skip ? 0 : max_gap)) {
      reads.run += (extent - 1) * in_input;
    } else {
      const bool absurd = reads.total() * static_cast<double>(extent) > kMaxTensorBytes;
      in_buffer = absurd ? 1 : static_cast<int64_t>(reads.count) * reads.run;
      reads.loops.insert(reads.loops.begin(), {extent, {.dst = in_buffer, .src = in_input}});
      reads.count *= static_cast<double>(extent);
    }
    if (*value < 0) {
      reads.first -= (extent - 1) * in_input;
      reads.box.origin.src += (extent - 1) * in_buffer;
    }
    *value = *value < 0 ? -in_buffer : in_buffer;
  }
  return reads;
}

Reads PlanReadsOfOneItem(const Stage& stage, Piece box, int64_t max_gap_bytes) {
  box.picks = false;
  return PlanReads(stage, box, TimeGaps::kRead, max_gap_bytes);
}

int64_t Iterations(const Piece& box, int64_t Coord::* coordinate) {
  int64_t count = 1;
  for (const Loop& loop : box.loops) count *= loop.step.*coordinate != 0 ? loop.extent : 1;
  return count;
}

bool WholeSequencesAreCheaper(const Stage& stage, const Piece& box) {
  return WithWholeSequences(stage, box).cost() <= RowByRow(stage, box).cost();
}

Demand DemandOf(const Stage& stage, absl::Span<const Piece> boxes) {
  Demand demand{InputRange(stage, boxes)};
  for (const Piece& box : boxes) {
    if (box.fill < 0) demand += DemandOfBox(stage, box);
  }
  return demand;
}

Demand InputDemand(const Stage& stage, const Demand& output) {
  Demand input{InputRange(stage, output.range)};
  if (input.range.empty() || output.reads == 0) return input;
  const int64_t width = ItemSize(stage.output.dtype);
  const int64_t begin = output.range.begin / width;
  const int64_t count = CeilDiv(output.range.end, width) - begin;
  const double run = output.bytes / output.reads / static_cast<double>(width);
  const auto task = static_cast<int64_t>(
      std::clamp(run, 1.0, static_cast<double>(std::min(count, TaskElements(stage, false)))));
  const int64_t tasks = std::max<int64_t>(count / task, 1);
  const int64_t samples = std::min<int64_t>(tasks, kSamples);
  const double scale = output.bytes / static_cast<double>(task * width * samples);
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t at = begin + (((2 * i) + 1) * tasks / (2 * samples) * task);
    const Demand apart = DemandOf(stage, ClipStage(stage, at, std::min(at + task, begin + count)));
    const auto hull = static_cast<double>(apart.range.size());
    const Demand cheaper = hull <= kReadScratchBytes ? Cheaper(apart, {{}, 1, hull}) : apart;
    // No read is longer than the buffer, which matters to an input that is itself computed.
    const double reads = std::max(cheaper.reads, cheaper.bytes / kReadScratchBytes);
    input += {{}, reads * scale, cheaper.bytes * scale};
  }
  return input;
}

}  // namespace restride::internal
