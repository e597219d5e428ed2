#include "exec/tiled_pass.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {
namespace {

// A part of the output is computed with its gaps, unless they make it this many times as large.
constexpr int64_t kMostWasteOfGaps = 4;
// So many tiles of a long read are listed and then shared among the threads.
constexpr size_t kTilesAtOnce = 256;
// A tile whose input is this many times its size is cut further if that saves much, and if the
// input is large enough to be worth a read of its own.
constexpr double kMostWasteOfInput = 4;
constexpr double kLeastSavingOfCut = 0.2;
constexpr int64_t kLeastCutInputBytes = 64 << 10;
// Reads grow up to this size, so that their tiles can be thick.
constexpr int64_t kMostThickReadBytes = 16 << 20;

Region WholeOf(const Shape& shape) { return {Strides(shape.size()), {shape.begin(), shape.end()}}; }

Cuboid CuboidOf(const Region& region) {
  Cuboid cuboid;
  for (size_t axis = 0; axis < region.first.size(); ++axis) {
    cuboid.sides.push_back({region.first[axis], region.count[axis]});
  }
  return cuboid.Packed();
}

Region RegionAround(const Cuboid& cuboid) {
  Region region;
  for (const Side& side : cuboid.sides) {
    region.first.push_back(side.first);
    region.count.push_back(side.last() + 1 - side.first);
  }
  return region;
}

// The elements of the tensor from the region's first to its last, in bytes.
ByteRange HullOf(const Region& region, const TensorSpec& spec) {
  if (region.elements() == 0) return {};
  int64_t low = 0;
  int64_t high = 0;
  for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
    low = (low * spec.shape[axis]) + region.first[axis];
    high = (high * spec.shape[axis]) + region.first[axis] + region.count[axis] - 1;
  }
  return {low * ItemSize(spec.dtype), (high + 1) * ItemSize(spec.dtype)};
}

// Cuts parts of a pass's output into tiles, each of which is computed at once.
class Tiler {
 public:
  struct Tile {
    Cuboid wanted;
    Region output;  // around that
    Region input;
  };
  using Visitor = absl::FunctionRef<absl::Status(Tile)>;

  // An input that is in memory is not read, so it does no harm that a tile uses little of its box.
  Tiler(const TiledPass& pass, bool input_in_memory)
      : pass_(pass), terms_(pass.terms()), input_in_memory_(input_in_memory) {}

  int64_t most_input_bytes() const {
    return std::max(TiledPass::kTileBytes, 4 * terms_.least_input_bytes);
  }

  Tile TileOf(Cuboid wanted) const {
    Region output = RegionAround(wanted);
    if (terms_.whole_pixels) {
      output.first.back() = 0;
      output.count.back() = terms_.output.shape.back();
    }
    Region input = pass_.InputOf(output);
    return {std::move(wanted), std::move(output), std::move(input)};
  }

  absl::Status Cut(Tile tile, Visitor visit) const {
    auto halves = HalvesIfBetter(tile);
    if (!halves) return visit(std::move(tile));
    RETURN_IF_ERROR(Cut(std::move(halves->first), visit));
    return Cut(std::move(halves->second), visit);
  }

  // Only so far as that leaves out much input.
  absl::Status CutLoosely(Tile tile, Visitor visit) const {
    const int64_t needed = tile.input.elements();
    auto halves =
        needed * ItemSize(terms_.input.dtype) > most_input_bytes() ? Halves(tile) : std::nullopt;
    if (!halves ||
        halves->first.input.elements() + halves->second.input.elements() > needed - (needed / 4)) {
      return visit(std::move(tile));
    }
    RETURN_IF_ERROR(CutLoosely(std::move(halves->first), visit));
    return CutLoosely(std::move(halves->second), visit);
  }

  // Of a range of the output's bytes.
  absl::Status Cover(ByteRange range, Visitor visit) const {
    return ForEachCuboid(terms_.output, {1, range.size(), {}, {{range.begin, 0}}},
                         [&](const Cuboid& cuboid) { return visit(TileOf(cuboid)); });
  }

  // A tile like those that Cut gives, from the middle: those at the corners may need no input.
  Tile Typical(Tile tile) const {
    while (auto halves = HalvesIfBetter(tile)) {
      Cuboid middle = std::move(halves->second.wanted);
      for (size_t axis = 0; axis < middle.sides.size(); ++axis) {
        const Side& whole = tile.wanted.sides[axis];
        Side& side = middle.sides[axis];
        side.first = whole.first + ((whole.count - side.count) / 2 * whole.step);
      }
      tile = TileOf(std::move(middle));
    }
    return tile;
  }

  // The shortest read whose tiles need little more input for each element than any other's.
  int64_t Grain() const {
    const int64_t width = ItemSize(terms_.output.dtype);
    const int64_t size = ElementCount(terms_.output.shape) * width;
    Cuboid best = MiddleRead(TiledPass::kTileBytes / width);
    if (input_in_memory_ || size <= TiledPass::kTileBytes) return best.count() * width;
    double least = WasteOf(Typical(TileOf(best)));
    for (int64_t bytes = 2 * TiledPass::kTileBytes;
         bytes <= kMostThickReadBytes && bytes / 2 < size; bytes *= 2) {
      Cuboid read = MiddleRead(bytes / width);
      const double waste = WasteOf(Typical(TileOf(read)));
      if (waste >= least * (1 - kLeastSavingOfCut)) continue;
      best = std::move(read);
      least = waste;
    }
    return best.count() * width;
  }

 private:
  // At most `count` neighbours: whole positions of the outermost axis that has short ones.
  Cuboid MiddleRead(int64_t count) const {
    Cuboid read = CuboidOf(WholeOf(terms_.output.shape));
    for (size_t axis = read.sides.size(); axis-- > 0;) {
      Side& side = read.sides[axis];
      const int64_t extent = std::exchange(side.count, std::clamp<int64_t>(count, 1, side.count));
      side.first = (extent - side.count) / 2;
      count /= extent;
    }
    return read;
  }

  // The elements that are read for it, with the margins.
  double CostOf(const Tile& tile) const {
    double cost = 1;
    for (size_t axis = 0; axis < tile.input.count.size(); ++axis) {
      const int64_t margins = terms_.margins.empty() ? 0 : 2 * terms_.margins[axis];
      cost *=
          static_cast<double>(std::min(tile.input.count[axis] + margins, terms_.input.shape[axis]));
    }
    return cost;
  }

  double WasteOf(const Tile& tile) const {
    return CostOf(tile) / static_cast<double>(tile.output.elements());
  }

  // Absent if it fits, and wastes little or no less in halves.
  std::optional<std::pair<Tile, Tile>> HalvesIfBetter(const Tile& tile) const {
    const int64_t width = ItemSize(terms_.output.dtype);
    const int64_t pixel = terms_.whole_pixels ? terms_.output.shape.back() : 1;
    const int64_t input_bytes = tile.input.elements() * ItemSize(terms_.input.dtype);
    const bool fits = tile.output.elements() * width <= TiledPass::kTileBytes &&
                      input_bytes <= most_input_bytes() &&
                      tile.output.elements() <=
                          (kMostWasteOfGaps * pixel * tile.wanted.count()) + (kMaxGapBytes / width);
    if (!fits) return Halves(tile);
    if (input_in_memory_ || input_bytes <= kLeastCutInputBytes ||
        WasteOf(tile) <= kMostWasteOfInput)
      return std::nullopt;
    auto halves = Halves(tile);
    const bool saves = halves && CostOf(halves->first) + CostOf(halves->second) <=
                                     CostOf(tile) * (1 - kLeastSavingOfCut);
    return saves ? halves : std::nullopt;
  }

  // Those that need least input. Long rows are quicker, so an inner axis must be clearly better.
  std::optional<std::pair<Tile, Tile>> Halves(const Tile& tile) const {
    std::optional<std::pair<Tile, Tile>> best;
    double least = 0;
    for (size_t axis = 0; axis + (terms_.whole_pixels ? 1 : 0) < tile.wanted.sides.size(); ++axis) {
      Cuboid first = tile.wanted;
      if (first.sides[axis].count == 1) continue;
      Cuboid second = first.SplitOff(axis, first.sides[axis].count / 2);
      std::pair halves(TileOf(std::move(first)), TileOf(std::move(second)));
      const double needed = CostOf(halves.first) + CostOf(halves.second);
      if (best && needed >= least - (least / 16)) continue;
      best = std::move(halves);
      least = needed;
    }
    return best;
  }

  const TiledPass& pass_;
  const TiledPass::Terms& terms_;
  const bool input_in_memory_;
};

class TiledNode final : public Node {
 public:
  TiledNode(std::shared_ptr<const TiledPass> pass, NodePtr input)
      : Node(TraitsOf(*pass, *input)),
        pass_(std::move(pass)),
        terms_(pass_->terms()),
        tiler_(*pass_, input->traits().resident),
        input_(std::move(input)),
        width_(ItemSize(terms_.output.dtype)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    return ReadByElements(width_, offset, out, [&](int64_t begin, int64_t end, std::byte* to) {
      return ReadRuns({width_, end - begin, {}, {{begin, 0}}}, to, run);
    });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    if (runs.width != width_) return Node::ReadRuns(runs, out, run);
    std::vector<Tiler::Tile> tiles;
    const auto compute = [&] {
      const std::vector<Tiler::Tile> listed = std::exchange(tiles, {});
      return run.ForEach(std::ssize(listed),
                         [&](int64_t i) { return Compute(listed[i], out, run); });
    };
    RETURN_IF_ERROR(ForEachCuboid(terms_.output, runs, [&](const Cuboid& cuboid) {
      return tiler_.Cut(tiler_.TileOf(cuboid), [&](Tiler::Tile tile) {
        tiles.push_back(std::move(tile));
        return tiles.size() < kTilesAtOnce ? absl::OkStatus() : compute();
      });
    }));
    return tiles.empty() ? absl::OkStatus() : compute();
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    const auto show = [&](const Region& region) {
      if (region.elements() == 0) return absl::OkStatus();
      return AsRuns(terms_.input, CuboidOf(region),
                    [&](const Runs& needed) { return input_->Needs(needed, visitor); });
    };
    if (terms_.tallies > 0) return show(WholeOf(terms_.input.shape));
    return CoverWithCuboids(terms_.output, runs, [&](const Cuboid& cuboid) {
      return tiler_.CutLoosely(tiler_.TileOf(cuboid),
                               [&](const Tiler::Tile& tile) { return show(tile.input); });
    });
  }

  int64_t Cut(ByteRange wanted) const override { return CutAtGrain(wanted); }

  ByteRange Reach(ByteRange range) const override {
    if (!traits().streamed || range.empty()) return {};
    if (terms_.tallies > 0) return input_->Reach({0, input_->size()});
    ByteRange hull;
    tiler_
        .Cover(range,
               [&](const Tiler::Tile& tile) {
                 hull = Hull(hull, HullOf(tile.input, terms_.input));
                 return absl::OkStatus();
               })
        .IgnoreError();
    return input_->Reach(hull);
  }

 private:
  static Traits TraitsOf(const TiledPass& pass, const Node& input) {
    const TensorSpec& output = pass.output();
    Traits traits = Above(input, ElementCount(output.shape) * ItemSize(output.dtype));
    const Tiler tiler(pass, input.traits().resident);
    traits.grain = tiler.Grain();
    traits.scratch_bytes += Buffer::Footprint(std::min(tiler.most_input_bytes(), input.size())) +
                            Buffer::Footprint(std::min(TiledPass::kTileBytes, traits.size)) +
                            pass.terms().scratch_bytes;
    return traits;
  }

  // `buffer` comes to hold it, unless the input is in memory.
  absl::StatusOr<InputPatch> Load(const Region& region, Buffer& buffer, const Run& run) const {
    const int64_t width = ItemSize(terms_.input.dtype);
    const ByteRange hull = HullOf(region, terms_.input);
    if (!hull.empty() && hull.size() <= TiledPass::kMostSpanBytes && input_->traits().resident) {
      ASSIGN_OR_RETURN(const Resident resident, input_->Pin(run));
      const int64_t offset = hull.begin - resident.offset;
      return InputPatch{region, resident.data + offset, StridesOf(terms_.input.shape)};
    }
    const Cuboid packed = CuboidOf(region);
    if (region.elements() > 0) {
      ASSIGN_OR_RETURN(buffer, Buffer::Allocate(region.elements() * width, run.buffers));
      Run of_box = run;
      of_box.by_boxes = true;
      RETURN_IF_ERROR(AsRuns(terms_.input, packed, [&](const Runs& runs) {
        return input_->ReadRuns(runs, buffer.data(), of_box);
      }));
    }
    return InputPatch{region, buffer.data(), DestinationSteps(packed)};
  }

  absl::Status SurveyPart(Cuboid part, std::vector<int64_t>& tallies, const Run& run) const {
    RETURN_IF_ERROR(run.CheckStop());
    if (part.count() * ItemSize(terms_.input.dtype) > TiledPass::kTileBytes) {
      Cuboid rest = part.SplitInHalf();
      RETURN_IF_ERROR(SurveyPart(std::move(part), tallies, run));
      return SurveyPart(std::move(rest), tallies, run);
    }
    Buffer buffer;
    ASSIGN_OR_RETURN(const InputPatch patch, Load(RegionAround(part), buffer, run));
    pass_->Survey(patch, absl::MakeSpan(tallies));
    return absl::OkStatus();
  }

  // For an input that is read in parts. It is surveyed once.
  absl::StatusOr<std::vector<int64_t>> Tallies(const Run& run) const {
    const LockAside lock(mutex_);
    if (!tallies_) {
      std::vector<int64_t> tallies(terms_.tallies);
      const absl::Status status = SurveyPart(CuboidOf(WholeOf(terms_.input.shape)), tallies, run);
      tallies_.emplace(status.ok() ? absl::StatusOr<std::vector<int64_t>>(std::move(tallies))
                                   : status);
    }
    return *tallies_;
  }

  absl::Status Compute(const Tiler::Tile& tile, std::byte* out, const Run& run) const {
    const bool sees_all = tile.input.elements() * ItemSize(terms_.input.dtype) == input_->size();
    std::vector<int64_t> tallies(terms_.tallies);
    if (terms_.tallies > 0 && !sees_all) {
      ASSIGN_OR_RETURN(tallies, Tallies(run));
    }
    Buffer loaded;
    ASSIGN_OR_RETURN(const InputPatch input, Load(tile.input, loaded, run));
    if (terms_.tallies > 0 && sees_all) pass_->Survey(input, absl::MakeSpan(tallies));
    Buffer scratch;
    if (terms_.scratch_bytes > 0) {
      ASSIGN_OR_RETURN(scratch, Buffer::Allocate(terms_.scratch_bytes, run.buffers));
    }
    if (std::optional<Strides> strides = StridesInPlace(tile)) {
      pass_->Compute({input,
                      {tile.output, out + (tile.wanted.dst * width_), *std::move(strides)},
                      tallies,
                      scratch.data()});
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Buffer made,
                     Buffer::Allocate(tile.output.elements() * width_, run.buffers));
    const Strides strides = DestinationSteps(CuboidOf(tile.output));
    pass_->Compute({input, {tile.output, made.data(), strides}, tallies, scratch.data()});
    const int64_t channel = terms_.whole_pixels ? tile.wanted.sides.back().first : 0;
    CopyCuboid(tile.wanted, width_, made.data() + (channel * width_), strides, out);
    return absl::OkStatus();
  }

  // Absent unless the destination is laid out as a patch must be.
  std::optional<Strides> StridesInPlace(const Tiler::Tile& tile) const {
    if (tile.wanted.count() != tile.output.elements()) return std::nullopt;
    Strides strides(tile.wanted.sides.size());
    int64_t dense = 1;
    bool must_be_dense = true;
    for (size_t axis = strides.size(); axis-- > 0;) {
      const Side& side = tile.wanted.sides[axis];
      strides[axis] = side.count > 1 ? side.dst_step : dense;
      if (must_be_dense ? strides[axis] != dense : strides[axis] < dense) return std::nullopt;
      dense = strides[axis] * side.count;
      must_be_dense = side.count == terms_.output.shape[axis];
    }
    return strides;
  }

  const std::shared_ptr<const TiledPass> pass_;
  const TiledPass::Terms& terms_;
  const Tiler tiler_;
  const NodePtr input_;
  const int64_t width_;
  mutable Mutex mutex_;
  mutable std::optional<absl::StatusOr<std::vector<int64_t>>> tallies_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

int64_t Region::elements() const { return ElementCount(count); }

int64_t TiledPass::memory_bytes() const {
  constexpr int64_t kBytesOfPassAndNode = 512;
  return kBytesOfPassAndNode + terms_.memory_bytes + (terms_.tallies * int64_t{sizeof(int64_t)});
}

// Takes all reads to be like one in the middle of the range, and that to be like its middle tile.
Pass::Estimate TiledPass::Meet(const Demand& demand, Input input) const {
  if (demand.range.empty() || demand.reads == 0) return {};
  const Tiler tiler(*this, input.at_hand && input.backing == Backing::kMemory);
  const int64_t width = ItemSize(terms_.input.dtype);
  Demand needed;
  const auto widen = [&](const Tiler::Tile& tile) {
    needed.range = Hull(needed.range, HullOf(tile.input, terms_.input));
    return absl::OkStatus();
  };
  tiler.Cover(demand.range, widen).IgnoreError();

  const auto length = static_cast<int64_t>(
      std::clamp(demand.bytes / demand.reads, 1.0, static_cast<double>(demand.range.size())));
  const int64_t begin = demand.range.begin + ((demand.range.size() - length) / 2);
  const auto sample = [&](Tiler::Tile part) {
    const double elements = demand.reads * static_cast<double>(part.wanted.count());
    const Tiler::Tile tile = tiler.Typical(std::move(part));
    const double tiles = elements / static_cast<double>(tile.wanted.count());
    const int64_t bytes = tile.input.elements() * width;
    needed.bytes += tiles * static_cast<double>(bytes);
    // Above blocks, nodes take a box in one read.
    const bool in_rows =
        input.backing != Backing::kBlocks && bytes < HullOf(tile.input, terms_.input).size();
    needed.reads += tiles * static_cast<double>(in_rows ? tile.input.count[0] : 1);
    return absl::OkStatus();
  };
  tiler.Cover({begin, begin + length}, sample).IgnoreError();

  const int64_t all = ElementCount(terms_.input.shape) * width;
  if (terms_.tallies > 0 && (all > kTileBytes || needed.bytes < static_cast<double>(all))) {
    needed += {{0, all}, 1, static_cast<double>(all)};
  }
  return {input.at_hand ? Demand() : needed, demand.bytes + needed.cost()};
}

absl::StatusOr<NodePtr> TiledPass::MakeNode(NodePtr input, const Wiring& /*wiring*/) const {
  return std::make_shared<TiledNode>(std::shared_ptr<const TiledPass>(shared_from_this(), this),
                                     std::move(input));
}

std::string TiledPass::Describe() const {
  return absl::StrFormat("%s -> %s\n  %s\n", ToString(terms_.input), ToString(terms_.output),
                         terms_.description);
}

}  // namespace restride::internal
