#include "exec/strided_pass.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "exec/box_reader.h"
#include "exec/cuboids.h"
#include "exec/elementwise_pass.h"
#include "exec/run_box.h"
#include "exec/stage_input.h"
#include "kernels/copier.h"
#include "plan/remap.h"

namespace restride::internal {
namespace {

// With one thread, a task only has to end often enough to look at the stop token. The more rows a
// transpose writes, the longer are the runs that it reads.
constexpr int64_t kLoneTaskBytes = 16 << 20;
// Moving so much takes about as long as waking a thread.
constexpr int64_t kBriefBytes = 2 * kTaskBytes;
// With fewer parts for each thread, the last to finish would keep the others waiting.
constexpr int64_t kPartsPerThread = 4;
// Boxes share a read if reading apart would cost this many times as much.
constexpr double kGainOfSharing = 1.5;
// Halves that together reach this many times as far as the whole overlap too much to be a help.
constexpr double kMostReachOfHalves = 1.25;
// Shorter rows are quicker to interleave from a buffer than to write one part after another.
constexpr int64_t kShortestRowInPlace = 32;
// The lines at a row's ends are shared with other parts, and cannot bypass the cache.
constexpr int64_t kShortestStreamedRow = 2048;

// Several tasks may share a range of the output, each taking one part of every box.
struct Share {
  int64_t index = 0;
  int64_t count = 1;
};

// Cuts across the input where it can, so that no two shares read the same. False if nothing is
// left.
bool TakeShare(Piece& box, Share share) {
  if (box.loops.empty()) return share.index == 0;
  const auto* const loop = std::ranges::max_element(box.loops, {}, [share](const Loop& candidate) {
    return std::pair(std::min(candidate.extent, kPartsPerThread * share.count),
                     std::abs(candidate.step.src));
  });
  const int64_t size = CeilDiv(loop->extent, share.count);
  const int64_t count = std::min(size, loop->extent - (share.index * size));
  if (count > 0) box = Narrowed(box, loop - box.loops.begin(), share.index * size, count);
  return count > 0;
}

// The boxes that produce a cuboid of the output, packed.
std::optional<Boxes> ClipToCuboid(const Stage& stage, const Cuboid& cuboid) {
  if (stage.pieces.size() > kMaxPieces) return std::nullopt;
  Shape shape = stage.output.shape;
  std::vector<Piece> pieces = stage.pieces;
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    const Side& side = cuboid.sides[axis];
    if (side.count == shape[axis]) continue;
    const Segment kept{.src_start = side.first, .count = side.count, .step = side.step};
    if (!Remap(pieces, FlatAxis(shape, axis), side.count, {kept})) {
      return std::nullopt;
    }
    shape[axis] = side.count;
    for (Piece& piece : pieces) Simplify(piece);
  }
  return Boxes(pieces.begin(), pieces.end());
}

// Whether the runs are one range of a node, and go to rows that lie further apart.
bool AreRows(const Runs& runs) {
  return runs.loops.size() == 1 && runs.starts.size() == 1 &&
         runs.loops[0].step.src == runs.length && runs.loops[0].step.dst >= runs.length;
}

// The boxes that produce such runs, each in its place.
std::optional<Boxes> ClipToRows(const Stage& stage, const Runs& runs) {
  const Loop& rows = runs.loops[0];
  const Runs::Start& start = runs.starts[0];
  const Boxes packed = ClipStage(stage, start.src, start.src + (rows.extent * runs.length));
  std::vector<Piece> pieces(packed.begin(), packed.end());
  if (!Align(pieces, runs.length)) return std::nullopt;
  const auto spread = [&](int64_t dst) {
    return (dst / runs.length * rows.step.dst) + (dst % runs.length);
  };
  for (Piece& piece : pieces) {
    piece.origin.dst = start.dst + spread(piece.origin.dst);
    for (Loop& loop : piece.loops) loop.step.dst = spread(loop.step.dst);
    Simplify(piece);
  }
  return Boxes(pieces.begin(), pieces.end());
}

// A box that only cuts long ranges of the input into rows, as that of a join does.
struct Rows {
  int64_t length;
  Loops in_range;  // the loop over the rows of one range, unless each has just one
  Loops ranges;
};

std::optional<Rows> AsRows(const Stage& stage, const Piece& box) {
  if (!stage.steps.empty() || box.picks || box.time_stride != 0 || box.loops.empty()) {
    return std::nullopt;
  }
  const auto& [length, along] = box.loops.back();
  const int64_t item_size = ItemSize(stage.input.dtype);
  if (along.dst != 1 || along.src != 1 || length * item_size < kShortestRowInPlace) {
    return std::nullopt;
  }
  Rows rows{.length = length, .in_range = {}, .ranges = {}};
  for (const Loop& loop : absl::MakeConstSpan(box.loops).first(box.loops.size() - 1)) {
    (loop.step.src == length && rows.in_range.empty() ? rows.in_range : rows.ranges)
        .push_back(loop);
  }
  const int64_t range = length * (rows.in_range.empty() ? 1 : rows.in_range[0].extent);
  // What is needed twice had better be computed once.
  const auto overlaps = [range](const Loop& loop) { return std::abs(loop.step.src) < range; };
  if (range * item_size < kMaxGapBytes || std::ranges::any_of(rows.ranges, overlaps)) {
    return std::nullopt;
  }
  return rows;
}

bool IsAllLongRows(const Stage& stage) {
  return std::ranges::all_of(stage.pieces, [&stage](const Piece& piece) {
    const std::optional<Rows> rows = AsRows(stage, piece);
    return rows && rows->length * ItemSize(stage.input.dtype) >= kWideBytes;
  });
}

// For the largest piece, as a task of an input in memory would see it.
std::string KernelLine(const Stage& stage) {
  const auto largest = std::ranges::max_element(stage.pieces, {}, [](const Piece& piece) {
    return piece.fill < 0 ? ElementCount(piece) : 0;
  });
  if (largest == stage.pieces.end() || largest->fill >= 0) return "";
  std::optional<Piece> box;
  const int64_t begin = largest->origin.dst;
  Clip(*largest, begin, begin + std::min(TaskElements(stage, true), kMaxTensorBytes),
       [&box](const Piece& clipped) {
         if (!box || ElementCount(clipped) > ElementCount(*box)) box = clipped;
       });
  Simplify(box.value());
  return absl::StrFormat("  kernel: %s\n", DescribeKernel(stage, *box));
}

class StridedNode final : public Node {
 public:
  StridedNode(std::shared_ptr<const Stage> stage, NodePtr input)
      : Node(TraitsOf(*stage, *input)),
        stage_(std::move(stage)),
        input_(std::move(input)),
        width_(ItemSize(stage_->output.dtype)),
        in_long_rows_(input_->traits().direct() && IsAllLongRows(*stage_)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    Reading reading{.run = run};
    // A range of nothing but fills must not make a kept input read an upload that is yet to come.
    if (input_->traits().resident &&
        (stage_->fills.empty() ||
         !InputRange(*stage_, {offset, offset + std::ssize(out)}).empty())) {
      ASSIGN_OR_RETURN(reading.input, input_->Pin(run));
    }
    return ReadByElements(width_, offset, out, [&](int64_t begin, int64_t end, std::byte* to) {
      return ReadElements(reading, begin, end, to);
    });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    if (!run.reads_boxes() || runs.loops.empty()) return Node::ReadRuns(runs, out, run);
    if (input_->traits().resident && AreRows(runs)) {
      if (std::optional<Boxes> boxes = ClipToRows(*stage_, runs)) {
        return ReadBoxes(*std::move(boxes), out, run);
      }
    }
    return ReadPacked(stage_->output, runs, out, [&](const Cuboid& cuboid, std::byte* to) {
      RETURN_IF_ERROR(run.CheckStop());
      if (std::optional<Boxes> boxes = ClipToCuboid(*stage_, cuboid)) {
        return ReadBoxes(*std::move(boxes), to, run);
      }
      return ByHulls(cuboid, kPackingBytes, [&](const Cuboid& part, Interval hull) {
        ASSIGN_OR_RETURN(const Buffer buffer,
                         Buffer::Allocate((hull.high + 1 - hull.low) * width_));
        RETURN_IF_ERROR(Read(hull.low * width_, buffer.span(), run));
        CopyCuboid(part, width_, buffer.data(), StridesOf(stage_->output.shape), to);
        return absl::OkStatus();
      });
    });
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    const auto of_elements = [&](int64_t begin, int64_t end) {
      return BoxReader::Needs(*stage_, *input_, ClipStage(*stage_, begin, end), visitor);
    };
    if (runs.loops.empty()) {
      return ForEachRun(runs, [&](ByteRange run, int64_t /*dst*/) {
        return of_elements(run.begin / width_, CeilDiv(run.end, width_));
      });
    }
    return CoverWithCuboids(stage_->output, runs, [&](const Cuboid& cuboid) {
      if (std::optional<Boxes> boxes = ClipToCuboid(*stage_, cuboid)) {
        return BoxReader::Needs(*stage_, *input_, *std::move(boxes), visitor);
      }
      return ByHulls(cuboid, INT64_MAX, [&](const Cuboid& /*part*/, Interval hull) {
        return of_elements(hull.low, hull.high + 1);
      });
    });
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }

  ByteRange Reach(ByteRange range) const override {
    return traits().streamed ? input_->Reach(InputRange(*stage_, range)) : ByteRange();
  }

  int64_t PlaceOf(int64_t offset) const override {
    const ByteRange from = InputRange(*stage_, {offset, offset + 1});
    return from.empty() ? offset : input_->PlaceOf(from.begin);
  }

 private:
  // One call of Read.
  struct Reading {
    const Run& run;
    Resident input{};  // if it is resident
    bool bypass_cache = false;
  };

  static Traits TraitsOf(const Stage& stage, const Node& input) {
    Traits traits = Above(input, stage.output_bytes());
    const int64_t task = TaskElements(stage, input.traits().resident);
    traits.grain =
        std::clamp<int64_t>(task, 1, std::max<int64_t>(ElementCount(stage.output.shape), 1)) *
        ItemSize(stage.output.dtype);
    if (!input.traits().resident) traits.scratch_bytes += BoxReader::ScratchBytes(stage);
    if (traits.backing == Backing::kBlocks) {
      traits.scratch_bytes += 2 * std::min(kPackingBytes, traits.size);
    }
    return traits;
  }

  // For a cuboid that the pieces cannot be clipped to: halves it until the range around each part
  // has no more than `most_bytes`, and few large gaps.
  absl::Status ByHulls(Cuboid cuboid, int64_t most_bytes,
                       absl::FunctionRef<absl::Status(const Cuboid&, Interval)> visit) const {
    const Shape& shape = stage_->output.shape;
    Interval hull{0, 0};
    int64_t rows = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Side& side = cuboid.sides[axis];
      hull = {(hull.low * shape[axis]) + side.first, (hull.high * shape[axis]) + side.last()};
      if (axis + 1 < shape.size() || side.step > 1) rows *= side.count;
    }
    const int64_t bytes = (hull.high + 1 - hull.low) * width_;
    if (bytes <= most_bytes && (bytes - (cuboid.count() * width_)) / kMaxGapBytes < rows) {
      return visit(cuboid, hull);
    }
    Cuboid rest = cuboid.SplitInHalf();
    RETURN_IF_ERROR(ByHulls(std::move(cuboid), most_bytes, visit));
    return ByHulls(std::move(rest), most_bytes, visit);
  }

  absl::Status ReadBoxes(Boxes boxes, std::byte* output, const Run& run) const {
    Reading reading{.run = run, .bypass_cache = run.bypass_cache};
    if (input_->traits().resident && !InputRange(*stage_, boxes).empty()) {
      ASSIGN_OR_RETURN(reading.input, input_->Pin(run));
    }
    ASSIGN_OR_RETURN(Boxes to_read, RunWhatIsAtHand(reading, std::move(boxes), output));
    return BoxReader(*stage_, *input_, run).ReadAndRun(std::move(to_read), output);
  }

  absl::Status ReadElements(Reading reading, int64_t begin, int64_t end, std::byte* output) const {
    const bool resident = input_->traits().resident;
    // Moving one slab in memory is over too soon to be worth waking a thread, unless it reads far
    // more.
    const bool brief = resident && stage_->steps.empty() && (end - begin) * width_ <= kBriefBytes &&
                       stage_->input_bytes() / 2 <= size();
    const int threads = brief ? 1 : reading.run.thread_count();
    int64_t grain = traits().grain / width_;
    if (threads == 1 && (resident || in_long_rows_))
      grain *= CeilDiv(kLoneTaskBytes, grain * width_);
    const int64_t ranges = CeilDiv(end - begin, grain);
    // Thinner ranges would read the input in shorter runs, so a few large ones are shared instead.
    const bool shared =
        ranges < kPartsPerThread * threads && std::min(grain, end - begin) * width_ > kBriefBytes;
    const int64_t shares = shared ? threads : 1;
    reading.bypass_cache = reading.run.bypass_cache || ShouldBypassCache((end - begin) * width_);
    return reading.run.ForEach(ranges * shares, [&](int64_t index) {
      const int64_t skipped = index / shares * grain;
      return RunTask(reading, begin + skipped, std::min(begin + skipped + grain, end),
                     {index % shares, shares}, output + (skipped * width_));
    });
  }

  // Whether the boxes of a range would share their reads if only the range were shorter.
  bool HalvesShareReads(const Boxes& boxes, int64_t begin, int64_t end) const {
    if (boxes.size() < 2 || end - begin < 2) return false;
    const Demand apart = DemandOf(*stage_, boxes);
    const int64_t hull = apart.range.size();
    if (hull <= kReadScratchBytes || kGainOfSharing * static_cast<double>(hull) > apart.cost())
      return false;
    const int64_t middle = begin + ((end - begin) / 2);
    return InputRange(*stage_, {begin * width_, middle * width_}).size() +
               InputRange(*stage_, {middle * width_, end * width_}).size() <=
           static_cast<int64_t>(kMostReachOfHalves * static_cast<double>(hull));
  }

  // Has the input write each row in its place.
  absl::Status ReadRows(const Reading& reading, const Rows& rows, const Coord& origin,
                        std::byte* output) const {
    Run run = reading.run;
    run.by_boxes = true;
    run.bypass_cache = reading.bypass_cache && rows.length * width_ >= kShortestStreamedRow;
    absl::Status status;
    ForEachOrigin(rows.ranges, origin, [&](const Coord& at) {
      if (!status.ok()) return;
      status =
          input_->ReadRuns({width_, rows.length, rows.in_range, {{at.src, at.dst}}}, output, run);
    });
    return status;
  }

  // Runs the boxes that need no buffer, which are all of a resident input. Returns the others.
  absl::StatusOr<Boxes> RunWhatIsAtHand(const Reading& reading, Boxes boxes, std::byte* output,
                                        Share share = {}) const {
    Boxes to_read;
    for (Piece& box : boxes) {
      if (share.count > 1 && !TakeShare(box, share)) continue;
      if (box.fill < 0 && !input_->traits().resident) {
        if (const auto rows = input_->traits().direct() ? AsRows(*stage_, box) : std::nullopt) {
          RETURN_IF_ERROR(ReadRows(reading, *rows, box.origin, output));
        } else {
          to_read.push_back(std::move(box));
        }
        continue;
      }
      if (box.fill < 0) box.origin.src -= reading.input.offset / ItemSize(stage_->input.dtype);
      RETURN_IF_ERROR(
          RunBox(*stage_, box, output, reading.input.data, reading.bypass_cache, reading.run));
    }
    if (reading.bypass_cache) FlushStreams();
    return to_read;
  }

  absl::Status RunTask(const Reading& reading, int64_t begin, int64_t end, Share share,
                       std::byte* output) const {
    ASSIGN_OR_RETURN(Boxes to_read,
                     RunWhatIsAtHand(reading, ClipStage(*stage_, begin, end), output, share));
    if (to_read.empty()) return absl::OkStatus();
    if (share.count > 1 || reading.run.loader != nullptr ||
        !HalvesShareReads(to_read, begin, end)) {
      return BoxReader(*stage_, *input_, reading.run).ReadAndRun(std::move(to_read), output);
    }
    const int64_t half = (end - begin) / 2;
    RETURN_IF_ERROR(RunTask(reading, begin, begin + half, {}, output));
    return RunTask(reading, begin + half, end, {}, output + (half * width_));
  }

  const std::shared_ptr<const Stage> stage_;
  const NodePtr input_;
  const int64_t width_;
  const bool in_long_rows_;  // that the input writes, so a task need not stay in the cache
};

}  // namespace

std::shared_ptr<const Pass> StridedPass::FoldedWith(const Pass& next) const {
  return FoldElementwise(*this, next);
}

Pass::Estimate StridedPass::Meet(const Demand& demand, Input input) const {
  // Every read of a stage looks at all its pieces.
  double cost = demand.bytes + (demand.reads * 64 * static_cast<double>(stage_.pieces.size()));
  if (input.backing == Backing::kBlocks) cost += BoxReader::CostOfItems(stage_, demand.bytes);
  if (input.at_hand && input.backing == Backing::kMemory) cost += demand.bytes * LineWaste(stage_);
  if (input.at_hand) return {{}, cost};
  const Demand needed = InputDemand(stage_, demand);
  return {needed, cost + needed.cost()};
}

absl::StatusOr<NodePtr> StridedPass::MakeNode(NodePtr input, const Wiring& /*wiring*/) const {
  return std::make_shared<StridedNode>(std::shared_ptr<const Stage>(shared_from_this(), &stage_),
                                       std::move(input));
}

std::string StridedPass::Describe() const {
  return absl::StrFormat("%s -> %s\n%s%s", ToString(stage_.input), ToString(stage_.output),
                         internal::Describe(stage_), KernelLine(stage_));
}

}  // namespace restride::internal
