#include "exec/strided_node.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "exec/box_reader.h"
#include "exec/cuboids.h"
#include "exec/run_box.h"
#include "exec/stage_input.h"
#include "kernels/copier.h"
#include "plan/remap.h"

namespace restride::internal {
namespace {

// With one thread, a task only has to end often enough to look at the stop token.
constexpr int64_t kLoneTaskBytes = 4 << 20;
// Moving so much takes about as long as waking a thread.
constexpr int64_t kBriefBytes = 2 * kTaskBytes;
// With fewer parts for each thread, the last to finish would keep the others waiting.
constexpr int64_t kPartsPerThread = 4;
// Boxes share a read if reading apart would cost this many times as much.
constexpr double kGainOfSharing = 1.5;
// Halves that together reach this many times as far as the whole overlap too much to be a help.
constexpr double kMostReachOfHalves = 1.25;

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

// The boxes that produce a cuboid of the output, if it goes to one dense run, in order.
std::optional<Boxes> ClipToCuboid(const Stage& stage, const Cuboid& cuboid) {
  Shape shape = stage.output.shape;
  std::vector<Piece> pieces = stage.pieces;
  int64_t dense = 1;
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    const Side& side = cuboid.sides[axis];
    if (side.count > 1 && side.dst_step != dense) return std::nullopt;
    dense *= side.count;
    const Segment kept{.src_start = side.first, .count = side.count, .step = side.step};
    if (side.count < shape[axis] && !Remap(pieces, FlatAxis(shape, axis), side.count, {kept})) {
      return std::nullopt;
    }
    shape[axis] = side.count;
    for (Piece& piece : pieces) Simplify(piece);
  }
  return Boxes(pieces.begin(), pieces.end());
}

class StridedNode final : public Node {
 public:
  StridedNode(std::shared_ptr<const Stage> stage, NodePtr input)
      : Node(TraitsOf(*stage, *input)),
        stage_(std::move(stage)),
        input_(std::move(input)),
        width_(ItemSize(stage_->output.dtype)) {}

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
    return ByCuboids(
        runs,
        [&](Boxes boxes, int64_t dst) {
          for (const Piece& box : boxes) {
            if (box.fill < 0) continue;
            RETURN_IF_ERROR(RunBox(*stage_, box, out + (dst * width_), nullptr, false, run));
          }
          return BoxReader(*stage_, *input_, run)
              .ReadAndRun(WithoutFills(std::move(boxes)), out + (dst * width_));
        },
        [&](const Runs& rest) { return Node::ReadRuns(rest, out, run); });
  }

  absl::Status Foresee(ByteRange range, ChunkVisitor visit) const override {
    return ForeseeBoxes(ClipStage(*stage_, range.begin / width_, CeilDiv(range.end, width_)),
                        visit);
  }

  absl::Status ForeseeRuns(const Runs& runs, ChunkVisitor visit) const override {
    return ByCuboids(
        runs, [&](Boxes boxes, int64_t /*dst*/) { return ForeseeBoxes(std::move(boxes), visit); },
        [&](const Runs& rest) { return Node::ForeseeRuns(rest, visit); });
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }

  ByteRange Reach(ByteRange range) const override {
    return traits().streamed ? input_->Reach(InputRange(*stage_, range)) : ByteRange();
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
    return traits;
  }

  static Boxes WithoutFills(Boxes boxes) {
    boxes.erase(
        std::ranges::remove_if(boxes, [](const Piece& box) { return box.fill >= 0; }).begin(),
        boxes.end());
    return boxes;
  }

  absl::Status ForeseeBoxes(Boxes boxes, ChunkVisitor visit) const {
    boxes = WithoutFills(std::move(boxes));
    if (boxes.empty()) return absl::OkStatus();
    if (input_->traits().resident) return input_->Foresee(InputRange(*stage_, boxes), visit);
    const Run none;
    return BoxReader(*stage_, *input_, none).Foresee(std::move(boxes), visit);
  }

  // A window of chunks is worth keeping whole, since each of its rows would ask for them again.
  absl::Status ByCuboids(const Runs& runs, absl::FunctionRef<absl::Status(Boxes, int64_t)> whole,
                         absl::FunctionRef<absl::Status(const Runs&)> by_runs) const {
    if (!traits().chunked || input_->traits().resident || runs.loops.empty()) return by_runs(runs);
    const Shape& shape = stage_->output.shape;
    return ForEachCuboid(shape, runs, [&](const Cuboid& cuboid) {
      if (std::optional<Boxes> boxes = ClipToCuboid(*stage_, cuboid)) {
        return whole(*std::move(boxes), cuboid.dst);
      }
      Piece nest{.origin = {.dst = cuboid.dst}, .loops = {}};
      int64_t length = 1;
      for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
        const Side& side = cuboid.sides[axis];
        const int64_t stride = FlatAxis(shape, axis).stride;
        nest.origin.src += side.first * stride;
        if (side.count == 1) continue;
        if (side.dst_step == length && side.step * stride == length) {
          length *= side.count;
        } else {
          nest.loops.insert(nest.loops.begin(),
                            {side.count, {.dst = side.dst_step, .src = side.step * stride}});
        }
      }
      return by_runs({width_, length, nest.loops, {{nest.origin.src, nest.origin.dst}}});
    });
  }

  absl::Status ReadElements(Reading reading, int64_t begin, int64_t end, std::byte* output) const {
    const bool resident = input_->traits().resident;
    // Moving one slab in memory is over too soon to be worth waking a thread, unless it reads far
    // more.
    const bool brief = resident && stage_->steps.empty() && (end - begin) * width_ <= kBriefBytes &&
                       stage_->input_bytes() / 2 <= size();
    const int threads = brief ? 1 : reading.run.thread_count();
    int64_t grain = traits().grain / width_;
    if (threads == 1 && resident) grain *= CeilDiv(kLoneTaskBytes, grain * width_);
    const int64_t ranges = CeilDiv(end - begin, grain);
    // Thinner ranges would read the input in shorter runs, so a few large ones are shared instead.
    const bool shared =
        ranges < kPartsPerThread * threads && std::min(grain, end - begin) * width_ > kBriefBytes;
    const int64_t shares = shared ? threads : 1;
    reading.bypass_cache = ShouldBypassCache((end - begin) * width_);
    const auto task = [&](int64_t index) {
      const int64_t skipped = index / shares * grain;
      return RunTask(reading, begin + skipped, std::min(begin + skipped + grain, end),
                     {index % shares, shares}, output + (skipped * width_));
    };
    // Chunks are loaded ahead, but a task that reads a slow file mostly waits.
    const bool waits = !resident && !traits().chunked && reading.run.slow();
    return waits ? reading.run.ForEachRead(ranges * shares, threads, task)
                 : reading.run.ForEach(ranges * shares, task);
  }

  // Whether the boxes of a range would share their reads if only the range were shorter.
  bool HalvesShareReads(const Boxes& boxes, int64_t begin, int64_t end) const {
    if (boxes.size() < 2 || traits().chunked || end - begin < 2) return false;
    const Demand apart = DemandOf(*stage_, boxes);
    const int64_t hull = apart.range.size();
    if (hull <= kReadScratchBytes || kGainOfSharing * static_cast<double>(hull) > apart.cost())
      return false;
    const int64_t middle = begin + ((end - begin) / 2);
    return InputRange(*stage_, {begin * width_, middle * width_}).size() +
               InputRange(*stage_, {middle * width_, end * width_}).size() <=
           static_cast<int64_t>(kMostReachOfHalves * static_cast<double>(hull));
  }

  absl::Status RunTask(const Reading& reading, int64_t begin, int64_t end, Share share,
                       std::byte* output) const {
    Boxes to_read;
    for (Piece& box : ClipStage(*stage_, begin, end)) {
      if (share.count > 1 && !TakeShare(box, share)) continue;
      if (box.fill < 0 && !input_->traits().resident) {
        to_read.push_back(std::move(box));
        continue;
      }
      if (box.fill < 0) box.origin.src -= reading.input.offset / ItemSize(stage_->input.dtype);
      RETURN_IF_ERROR(
          RunBox(*stage_, box, output, reading.input.data, reading.bypass_cache, reading.run));
    }
    if (reading.bypass_cache) FlushStreams();
    if (share.count > 1 || !HalvesShareReads(to_read, begin, end)) {
      return BoxReader(*stage_, *input_, reading.run).ReadAndRun(std::move(to_read), output);
    }
    const int64_t half = (end - begin) / 2;
    RETURN_IF_ERROR(RunTask(reading, begin, begin + half, {}, output));
    return RunTask(reading, begin + half, end, {}, output + (half * width_));
  }

  const std::shared_ptr<const Stage> stage_;
  const NodePtr input_;
  const int64_t width_;
};

}  // namespace

NodePtr MakeStridedNode(std::shared_ptr<const Stage> stage, NodePtr input) {
  return std::make_shared<StridedNode>(std::move(stage), std::move(input));
}

}  // namespace restride::internal
