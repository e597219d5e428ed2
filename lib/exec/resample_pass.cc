#include "exec/resample_pass.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "kernels/copier.h"

namespace restride::internal {
namespace {

// With its output, a tile stays in a core's own cache.
constexpr int64_t kTileInputBytes = 512 << 10;
// Neighbouring positions share their input, so a tile takes this many before it takes whole lines.
constexpr int64_t kSharingPositions = 8;
// A shorter part of a line costs more to read than it saves.
constexpr int64_t kLeastLineBytes = 4096;
// Slabs grow to the grain, and must stay a small part of any budget.
constexpr int64_t kMostGrainBytes = 8 << 20;

// A tensor as [outer, axis, inner], and what becomes of the axis.
struct Resampling {
  TensorSpec input;
  TensorSpec output;
  int axis;
  int64_t outer;
  int64_t old_extent;
  int64_t inner;
  std::optional<Resampler> filter;

  int64_t new_extent() const { return output.shape[axis]; }
  int64_t line_bytes() const { return inner * ItemSize(output.dtype); }  // of one position
  int64_t output_bytes() const { return outer * new_extent() * line_bytes(); }

  // The positions of the input that these of the output are made from.
  Positions Needs(Positions outputs) const {
    if (filter) return filter->Needs(outputs);
    const int64_t first = NearestPosition(outputs.first, old_extent, new_extent());
    return {first, NearestPosition(outputs.end() - 1, old_extent, new_extent()) + 1 - first};
  }

  // Whole lines of the input that hold all that a range of the output needs.
  ByteRange InputRange(ByteRange range) const {
    if (range.empty()) return {};
    const auto needs = [this](int64_t offset) {
      const int64_t line = offset / line_bytes();
      Positions lines = Needs({line % new_extent(), 1});
      lines.first += line / new_extent() * old_extent;
      return lines;
    };
    return {needs(range.begin).first * line_bytes(), needs(range.end - 1).end() * line_bytes()};
  }

  // The same for a cuboid, packed.
  Cuboid InputCuboid(Cuboid cuboid) const {
    Side& side = cuboid.sides[axis];
    // Whole axes are read end to end, with what lies unused at their ends.
    const Positions needs = side.count == new_extent() && side.count > 1
                                ? Positions{0, old_extent}
                                : Needs({side.first, side.last() + 1 - side.first});
    side = {needs.first, needs.count};
    return cuboid.Packed();
  }
};

// Part of [outer, axis, inner].
struct Tile {
  Positions outer;
  Positions axis;
  Positions inner;
};

// No less than the positions of the input that any `count` neighbours in the output need.
int64_t MostNeeded(const Resampling& pass, int64_t count) {
  const int64_t taps = pass.Needs({pass.new_extent() / 2, 1}).count;
  const double span = static_cast<double>(count - 1) * static_cast<double>(pass.old_extent) /
                      static_cast<double>(pass.new_extent());
  return std::min(pass.old_extent, static_cast<int64_t>(span) + taps + 2);
}

int64_t WeightBytes(const Resampling& pass, int64_t count) {
  return pass.filter ? pass.filter->WindowBytes(count) : 0;
}

// Whether so much lies unused between what neighbours need that each had better read for itself.
bool LeavesGaps(const Resampling& pass, int64_t step = 1) {
  const int64_t taps = pass.Needs({pass.new_extent() / 2, 1}).count;
  const double apart = static_cast<double>(step) * static_cast<double>(pass.old_extent) /
                       static_cast<double>(pass.new_extent());
  return (static_cast<int64_t>(apart) - taps) * pass.line_bytes() > kMaxGapBytes;
}

// Large buffers are all of one size, so that the pool has one ready.
int64_t BufferBytes(int64_t needed) {
  return needed > kTileInputBytes / 4 ? std::max(needed, kTileInputBytes) : needed;
}

// The extents of the tiles that a block is cut into. Only a tile of whole axes has several outers.
Tile TileOf(const Resampling& pass, const Tile& block, bool resident_input) {
  const int64_t width = ItemSize(pass.output.dtype);
  Tile tile = block;
  const bool apart = !resident_input && LeavesGaps(pass);
  if (apart) tile.axis.count = 1;
  const auto too_large = [&] {
    const int64_t positions = std::max(MostNeeded(pass, tile.axis.count), tile.axis.count);
    return positions * tile.inner.count * width > kTileInputBytes ||
           WeightBytes(pass, tile.axis.count) > kTileInputBytes;
  };
  const auto shrink = [&](int64_t& count, int64_t least) {
    while (count > least && too_large()) count = CeilDiv(count, 2);
  };
  shrink(tile.axis.count, kSharingPositions);
  shrink(tile.inner.count, kLeastLineBytes / width);
  shrink(tile.axis.count, 1);
  shrink(tile.inner.count, 1);
  const bool whole =
      !apart && tile.axis.count == pass.new_extent() && tile.inner.count == pass.inner;
  const int64_t row_bytes = std::max(pass.old_extent, pass.new_extent()) * pass.line_bytes();
  tile.outer.count =
      whole ? std::clamp<int64_t>(kTileInputBytes / row_bytes, 1, block.outer.count) : 1;
  return tile;
}

class ResampleNode final : public Node {
 public:
  ResampleNode(std::shared_ptr<const Resampling> pass, NodePtr input)
      : Node(TraitsOf(*pass, *input)),
        pass_(std::move(pass)),
        input_(std::move(input)),
        width_(ItemSize(pass_->output.dtype)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    return ReadByElements(width_, offset, out, [&](int64_t begin, int64_t end, std::byte* to) {
      // As a nest with one coordinate for each of the three, so that Clip finds the blocks.
      const Resampling& pass = *pass_;
      const Piece all{.origin = {},
                      .loops = {{pass.outer, {.dst = pass.new_extent() * pass.inner, .row = 1}},
                                {pass.new_extent(), {.dst = pass.inner, .time = 1}},
                                {pass.inner, {.dst = 1, .src = 1}}}};
      absl::Status status;
      Clip(all, begin, end, [&](const Piece& box) {
        if (!status.ok()) return;
        status = RunBlock({{box.origin.row, box.loops[0].extent},
                           {box.origin.time, box.loops[1].extent},
                           {box.origin.src, box.loops[2].extent}},
                          to + ((box.origin.dst - begin) * width_), run);
      });
      return status;
    });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    if (!run.reads_boxes() || runs.loops.empty()) return Node::ReadRuns(runs, out, run);
    return ReadPacked(pass_->output, runs, out, [&](const Cuboid& cuboid, std::byte* to) {
      return ReadCuboid(cuboid, to, run);
    });
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    const Resampling& pass = *pass_;
    return CoverWithCuboids(pass.output, runs, [&](Cuboid cuboid) {
      const Side whole = cuboid.sides[pass.axis];
      const int64_t parts = whole.count > 1 && LeavesGaps(pass, whole.step) ? whole.count : 1;
      for (int64_t i = 0; i < parts; ++i) {
        if (parts > 1) cuboid.sides[pass.axis] = {whole.first + (i * whole.step)};
        RETURN_IF_ERROR(AsRuns(pass.input, pass.InputCuboid(cuboid),
                               [&](const Runs& needed) { return input_->Needs(needed, visitor); }));
      }
      return absl::OkStatus();
    });
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }

  ByteRange Reach(ByteRange range) const override {
    return traits().streamed ? input_->Reach(pass_->InputRange(range)) : ByteRange();
  }

 private:
  static Traits TraitsOf(const Resampling& pass, const Node& input) {
    Traits traits = Above(input, pass.output_bytes());
    const int64_t lines = std::min(kSharingPositions, pass.new_extent()) * pass.line_bytes();
    traits.grain =
        std::min({lines * std::max<int64_t>(kTaskBytes / lines, 1), kMostGrainBytes, traits.size});
    // One element may need more than a tile should hold.
    traits.scratch_bytes +=
        BufferBytes(std::max(std::min(kTileInputBytes, input.size()),
                             MostNeeded(pass, 1) * ItemSize(pass.output.dtype))) +
        std::min(std::max(kTileInputBytes, WeightBytes(pass, 1)),
                 WeightBytes(pass, std::min(pass.new_extent(), kTileInputBytes)));
    if (traits.backing == Backing::kBlocks) {
      traits.scratch_bytes += std::min(kPackingBytes, traits.size);
    }
    return traits;
  }

  // The cuboid is packed, but need not go to 0.
  absl::Status ReadCuboid(Cuboid cuboid, std::byte* out, const Run& run) const {
    const Resampling& pass = *pass_;
    const Side side = cuboid.sides[pass.axis];
    const Cuboid needed = pass.InputCuboid(cuboid);
    if (needed.count() * width_ > kTileInputBytes ||
        WeightBytes(pass, side.count) > kTileInputBytes ||
        (side.count > 1 && LeavesGaps(pass, side.step))) {
      if (cuboid.count() == 1) {
        return AsRuns(pass.output, cuboid,
                      [&](const Runs& one) { return Node::ReadRuns(one, out, run); });
      }
      Cuboid rest = cuboid.SplitInHalf();
      RETURN_IF_ERROR(ReadCuboid(std::move(cuboid), out, run));
      return ReadCuboid(std::move(rest), out, run);
    }
    RETURN_IF_ERROR(run.CheckStop());
    ASSIGN_OR_RETURN(const Buffer buffer,
                     Buffer::Allocate(BufferBytes(needed.count() * width_), run.buffers));
    RETURN_IF_ERROR(AsRuns(pass.input, needed, [&](const Runs& runs) {
      return input_->ReadRuns(runs, buffer.data(), run);
    }));
    const Side& from = needed.sides[pass.axis];
    const int64_t line = from.dst_step * width_;
    const int64_t together = side.step == 1 ? side.count : 1;
    for (int64_t i = 0; i < side.count; i += together) {
      Compute({{0, needed.count() / from.count / from.dst_step},
               {side.first + (i * side.step), together},
               {0, from.dst_step}},
              out + (cuboid.dst * width_) + (i * line), {side.count * line, line}, buffer.data(),
              {from.count * line, line}, from.first);
    }
    return absl::OkStatus();
  }

  absl::Status RunBlock(const Tile& block, std::byte* output, const Run& run) const {
    const Tile extents = TileOf(*pass_, block, input_->traits().resident);
    const int64_t across = CeilDiv(block.inner.count, extents.inner.count);
    const int64_t along = CeilDiv(block.axis.count, extents.axis.count);
    const int64_t tiles = CeilDiv(block.outer.count, extents.outer.count) * along * across;
    return run.ForEach(tiles, [&](int64_t index) {
      const auto part = [](Positions whole, Positions extent, int64_t number) {
        const int64_t skipped = number * extent.count;
        return Positions{whole.first + skipped, std::min(extent.count, whole.count - skipped)};
      };
      const Tile tile{part(block.outer, extents.outer, index / across / along),
                      part(block.axis, extents.axis, index / across % along),
                      part(block.inner, extents.inner, index % across)};
      const int64_t lines = ((tile.outer.first - block.outer.first) * pass_->new_extent()) +
                            tile.axis.first - block.axis.first;
      const int64_t skipped = (lines * pass_->inner) + tile.inner.first - block.inner.first;
      return RunTile(tile, output + (skipped * width_), run);
    });
  }

  absl::Status RunTile(const Tile& tile, std::byte* output, const Run& run) const {
    const Resampling& pass = *pass_;
    const Positions needs = pass.Needs(tile.axis);
    const int64_t line = pass.line_bytes();
    const int64_t first =
        (((tile.outer.first * pass.old_extent) + needs.first) * line) + (tile.inner.first * width_);
    const AxisStrides to{pass.new_extent() * line, line};
    AxisStrides strides{pass.old_extent * line, line};
    if (input_->traits().resident) {
      ASSIGN_OR_RETURN(const Resident input, input_->Pin(run));
      Compute(tile, output, to, input.data + (first - input.offset), strides, needs.first);
      return absl::OkStatus();
    }
    const int64_t part = tile.inner.count * width_;
    const int64_t reads = part == line ? 1 : needs.count;
    const int64_t each =
        part == line ? ((tile.outer.count - 1) * strides.outer) + (needs.count * line) : part;
    ASSIGN_OR_RETURN(const Buffer buffer, Buffer::Allocate(BufferBytes(reads * each), run.buffers));
    // Short parts of lines would each cost far more than their bytes.
    Run of_lines = run;
    of_lines.by_boxes = run.by_boxes || part < kLeastLineBytes;
    const Loop lines{reads, {.dst = tile.inner.count, .src = pass.inner}};
    RETURN_IF_ERROR(reads == 1 ? input_->Read(first, buffer.span().first(each), run)
                               : input_->ReadRuns(
                                     {width_, tile.inner.count, {&lines, 1}, {{first / width_, 0}}},
                                     buffer.data(), of_lines));
    strides.axis = part;
    Compute(tile, output, to, buffer.data(), strides, needs.first);
    return absl::OkStatus();
  }

  // `input` is the tile's first line, which is position `input_first` of the axis.
  void Compute(const Tile& tile, std::byte* output, AxisStrides to, const std::byte* input,
               AxisStrides from, int64_t input_first) const {
    const Resampling& pass = *pass_;
    if (pass.filter) {
      return pass.filter->Window(tile.axis).Run(output, to, input, from, input_first,
                                                tile.outer.count, tile.inner.count);
    }
    const RowCopier column(tile.inner.count * width_, to.outer, from.outer, 0);
    for (int64_t i = 0; i < tile.axis.count; ++i) {
      const int64_t position =
          NearestPosition(tile.axis.first + i, pass.old_extent, pass.new_extent());
      column.Run(output + (i * to.axis), input + ((position - input_first) * from.axis),
                 tile.outer.count);
    }
  }

  const std::shared_ptr<const Resampling> pass_;
  const NodePtr input_;
  const int64_t width_;
};

Demand InputDemand(const Resampling& pass, const Demand& output) {
  Demand input{pass.InputRange(output.range)};
  if (input.range.empty() || output.reads == 0) return input;
  const auto line = static_cast<double>(pass.line_bytes());
  const double run =
      std::min(output.bytes / output.reads, static_cast<double>(output.range.size()));
  const double most = LeavesGaps(pass) ? 1 : static_cast<double>(pass.new_extent());
  const auto positions = static_cast<int64_t>(std::clamp(run / line, 1.0, most));
  const auto needed = static_cast<double>(MostNeeded(pass, positions));
  input.bytes = output.bytes * needed / static_cast<double>(positions);
  input.reads = std::max(output.reads * (run < line ? needed : 1), input.bytes / kTileInputBytes);
  return input;
}

class ResamplePass final : public Pass {
 public:
  explicit ResamplePass(Resampling pass) : pass_(std::move(pass)) {}

  const TensorSpec& output() const override { return pass_.output; }
  int64_t memory_bytes() const override { return sizeof *this; }

  Estimate Meet(const Demand& demand, Input input) const override {
    const Demand needed = InputDemand(pass_, demand);
    return {input.at_hand ? Demand() : needed, demand.bytes + needed.cost()};
  }

  absl::StatusOr<NodePtr> MakeNode(NodePtr input, const Wiring& /*wiring*/) const override {
    return std::make_shared<ResampleNode>(
        std::shared_ptr<const Resampling>(shared_from_this(), &pass_), std::move(input));
  }

  std::string Describe() const override {
    return absl::StrFormat("%s\n  resample axis %d from %d to %d, %s\n", ToString(pass_.output),
                           pass_.axis, pass_.old_extent, pass_.new_extent(),
                           pass_.filter ? "with a filter" : "by the nearest");
  }

 private:
  const Resampling pass_;
};

}  // namespace

std::shared_ptr<const Pass> MakeResamplePass(const TensorSpec& input, int axis, int64_t new_extent,
                                             const std::optional<Resampler>& filter) {
  const Shape& shape = input.shape;
  Resampling pass{.input = input,
                  .output = input,
                  .axis = axis,
                  .outer = ElementCount(absl::MakeSpan(shape).first(axis)),
                  .old_extent = shape[axis],
                  .inner = ElementCount(absl::MakeSpan(shape).subspan(axis + 1)),
                  .filter = filter};
  pass.output.shape[axis] = new_extent;
  return std::make_shared<ResamplePass>(std::move(pass));
}

}  // namespace restride::internal
