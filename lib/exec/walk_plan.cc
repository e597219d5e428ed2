#include "exec/walk_plan.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/errors.h"
#include "exec/reduction_pass.h"
#include "exec/round.h"

namespace restride::internal {
namespace {

// For each thread. Threads meet at the end of every window, and a state is quickest in the cache.
constexpr int64_t kAmpleWindowBytes = 4 << 20;
constexpr int64_t kAmpleDecodedBytes = 1 << 20;
constexpr int64_t kAmpleStateBytes = 512 << 10;
// More threads would not make a stream come sooner, and an upload's window is held twice.
constexpr int64_t kAmpleStreamWindowBytes = 2 << 20;
// A stream that is walked in its order goes on from a bookmark, so longer rounds gain nothing.
constexpr int64_t kAmpleStreamBytes = 16 << 20;
// After so many on one axis, further cells are taken to be like the last.
constexpr int kMostProbes = 16 << 10;
// A cuboid may show the same few blocks without end, and so many needs tell enough.
constexpr int kMostNeedsOfProbe = 64 << 10;
constexpr int kNeedsLikeOneProbe = 64;

// Shows each need of a cuboid until `visit` returns false.
void ShowNeeds(const WalkedTensor& tensor, const Cuboid& cuboid,
               absl::FunctionRef<bool(BlockId, const Cuboid& within)> visit) {
  int needs = 0;
  const auto show = [&](const Source* source, int64_t block, const Cuboid& within) {
    return visit({source, block}, within) && ++needs < kMostNeedsOfProbe ? absl::OkStatus()
                                                                         : absl::CancelledError();
  };
  const auto fork = [&needs] {
    return ++needs < kMostNeedsOfProbe ? absl::OkStatus() : absl::CancelledError();
  };
  AsRuns(tensor.spec, cuboid, [&](const Runs& runs) {
    return tensor.node->Needs(runs, {Backing::kBlocks, show, fork});
  }).IgnoreError();
}

class WalkPlanner {
 public:
  WalkPlanner(const ReductionPass& pass, const WalkedTensor& tensor, const WalkLimits& limits,
              Meter meter)
      : pass_(pass), tensor_(tensor), limits_(limits), meter_(meter) {}

  absl::StatusOr<PlannedWalk> Plan(const Cuboid& region) && {
    const std::vector<bool>& reduced = pass_.terms().reduced;
    walk_.region = region;
    for (size_t axis = 0; axis < reduced.size(); ++axis) {
      walk_.axes.push_back({region.sides[axis].count, reduced[axis]});
    }
    if (decodes()) RETURN_IF_ERROR(FindCells());
    // Finishing each result before the next begins takes least state, but a stream must be taken as
    // it comes.
    walk_.order = tensor_.storage_order;
    const bool follows_stream = sequential_ && Excess() == 0;
    if (!follows_stream) walk_.order = pass_.ThriftiestOrder();
    Shrink();
    Grow();
    const bool frugal = follows_stream && !tensor_.node->traits().streamed;
    return PlannedWalk{std::move(walk_), frugal ? std::min(limits_.block_bytes, kAmpleStreamBytes)
                                                : limits_.block_bytes};
  }

 private:
  using Part = WalkedTensor::Part;

  bool decodes() const {
    return limits_.block_bytes > 0 && tensor_.node->traits().backing == Backing::kBlocks;
  }

  // One element. The edges may be padding, which tells nothing.
  Cuboid Middle() const {
    Cuboid middle;
    for (const Walk::Axis& axis : walk_.axes) middle.sides.push_back({(axis.extent - 1) / 2});
    return middle;
  }

  int64_t BlockBytes(const Cuboid& box, Part part, int64_t most) const {
    return tensor_.BlockBytes(walk_.InTensor(box), part, most);
  }

  // The most of a few windows.
  int64_t BlockBytesOfWindow(Part part, int64_t most) const {
    Cuboid inner;
    for (const Walk::Axis& axis : walk_.axes) {
      const int64_t window = (axis.window_count() - 1) / 2;
      inner.sides.push_back(
          {axis.StartOf(window), axis.StartOf(window + 1) - axis.StartOf(window)});
    }
    return std::max(BlockBytes(walk_.WindowAt(0), part, most), BlockBytes(inner, part, most));
  }

  absl::Status FindCells() {
    const std::vector<Walk::Axis> uncut = walk_.axes;
    for (size_t axis = 0; axis < uncut.size(); ++axis) RETURN_IF_ERROR(FindCuts(axis));
    const int64_t room = limits_.block_bytes / 2;
    const int64_t of_cell = BlockBytesOfWindow(Part::kDecoded, kMaxTensorBytes / 2);
    // A stream or a picture can be decoded in parts, and a chunk cannot.
    const bool in_parts =
        of_cell > room && BlockBytes(Middle(), Part::kDecoded, of_cell) < of_cell / 2;
    sequential_ = sequential_ || in_parts;
    // What is one cell stays decoded, however it is walked.
    if (sequential_ || walk_.window_count() == 1) walk_.axes = uncut;
    return absl::OkStatus();
  }

  // A cell ends before the first position that needs one more block than the cell's first does.
  absl::Status FindCuts(size_t number) {
    Walk::Axis& axis = walk_.axes[number];
    Cuboid line = Middle();
    int effort = 0;
    const auto blocks_of = [&](int64_t first, int64_t count, size_t most) {
      effort += kNeedsLikeOneProbe;
      line.sides[number] = {first, count};
      absl::flat_hash_set<BlockId> blocks;
      ShowNeeds(tensor_, walk_.InTensor(line), [&](BlockId id, const Cuboid& /*within*/) {
        ++effort;
        blocks.insert(id);
        return blocks.size() <= most;
      });
      return blocks.size();
    };
    while (effort < kMostProbes * kNeedsLikeOneProbe) {
      RETURN_IF_ERROR(meter_(sizeof(int64_t)));
      const int64_t first = axis.cuts.back();
      const int64_t rest = axis.extent - first;
      const size_t blocks = blocks_of(first, 1, kFewBlocks);
      const auto is_one = [&](int64_t count) {
        return count <= rest && blocks_of(first, count, blocks) <= blocks;
      };
      // Most cells are like the one before.
      int64_t low = axis.period > 1 && is_one(axis.period) ? axis.period : 1;
      int64_t step = 1;
      for (; is_one(low + step); step *= 2) low += step;
      while ((step /= 2) > 0) low += is_one(low + step) ? step : 0;
      axis.period = low;
      axis.longest_cell = std::max(axis.longest_cell, low);
      if (low == rest) break;
      axis.cuts.push_back(first + low);
    }
    return absl::OkStatus();
  }

  // How far the walk is from fitting.
  double Excess() const {
    const auto over = [](int64_t amount, int64_t limit) {
      return amount > limit ? static_cast<double>(amount) / static_cast<double>(limit + 1) : 0;
    };
    return over(pass_.StateBytes(walk_), limits_.state_bytes) +
           over(walk_.most_results_of_band(), limits_.band_results);
  }

  // Cuts cells up until they fit, across the slowest axis that helps.
  void Shrink() {
    const auto halve = [&](int number) {
      const Walk::Axis& axis = walk_.axes[number];
      const int64_t half = CeilDiv(axis.longest_window(), 2);
      return std::exchange(walk_.axes[number], {axis.extent, axis.reduced, {0}, half, half});
    };
    const auto can_halve = [&](int axis) { return walk_.axes[axis].longest_window() > 1; };
    while (const double excess = Excess()) {
      const auto helps = [&](int axis) {
        if (!can_halve(axis)) return false;
        Walk::Axis before = halve(axis);
        if (Excess() <= 0.75 * excess) return true;
        walk_.axes[axis] = std::move(before);
        return false;
      };
      if (std::ranges::any_of(tensor_.storage_order, helps)) continue;
      const auto* const any = std::ranges::find_if(tensor_.storage_order, can_halve);
      if (any == tensor_.storage_order.end()) return;
      halve(*any);
    }
  }

  // Takes more cells into a window, along the fastest axes first, while that is of use.
  void Grow() {
    const int threads = limits_.threads;
    const auto for_each_thread = [threads](int64_t bytes, int64_t most) {
      return bytes > most / threads ? most : bytes * threads;
    };
    const int64_t most_state =
        sequential_ ? limits_.state_bytes
                    : for_each_thread(std::max(pass_.StateBytes(walk_), kAmpleStateBytes),
                                      limits_.state_bytes);
    // On slow storage, the stretches of a plain file are blocks too.
    const bool may_fetch = limits_.block_bytes > 0 && !decodes();
    const int64_t most_bytes =
        sequential_ ? kAmpleStreamWindowBytes
                    : for_each_thread(std::max(WindowBytes(), kAmpleWindowBytes),
                                      may_fetch ? limits_.block_bytes / 4 : kMaxTensorBytes);
    int64_t most_decoded = 0;
    int64_t most_needed = 0;
    if (decodes()) {
      const int64_t least = BlockBytesOfWindow(Part::kDecoded, kMaxTensorBytes / 2);
      most_needed = std::max(BlockBytesOfWindow(Part::kNeeded, least), limits_.block_bytes / 2);
      most_decoded = std::max(
          least, for_each_thread(std::max(least, kAmpleDecodedBytes), limits_.block_bytes / 2));
    }
    const auto is_good = [&] {
      return WindowBytes() <= most_bytes && pass_.StateBytes(walk_) <= most_state &&
             walk_.most_results_of_band() <= limits_.band_results &&
             (!decodes() || (BlockBytesOfWindow(Part::kDecoded, most_decoded) <= most_decoded &&
                             (most_decoded <= most_needed ||
                              BlockBytesOfWindow(Part::kNeeded, most_needed) <= most_needed)));
    };
    for (size_t i = walk_.axes.size(); i-- > 0;) {
      Walk::Axis& axis = walk_.axes[tensor_.storage_order[i]];
      const int64_t all = axis.window_count();
      axis.cells = all;
      if (is_good()) continue;
      for (axis.cells = 2; axis.cells < all && is_good();) axis.cells *= 2;
      axis.cells /= 2;
      if (sequential_) return;
    }
  }

  int64_t WindowBytes() const {
    int64_t bytes = ItemSize(tensor_.spec.dtype);
    for (const Walk::Axis& axis : walk_.axes) bytes *= axis.longest_window();
    return bytes;
  }

  const ReductionPass& pass_;
  const WalkedTensor& tensor_;
  const WalkLimits& limits_;
  const Meter meter_;
  Walk walk_;
  bool sequential_ = tensor_.node->traits().streamed;  // it can be read only from front to back
};

}  // namespace

WalkedTensor::WalkedTensor(NodePtr of, TensorSpec as)
    : node(std::move(of)), spec(std::move(as)), storage_order(spec.shape.size()) {
  std::iota(storage_order.begin(), storage_order.end(), 0);
  // What an upload must hold is known only for ranges.
  if (node->traits().streamed) return;
  Strides steps = StridesOf(spec.shape);
  int64_t middle = 0;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    steps[axis] *= ItemSize(spec.dtype);
    middle += (spec.shape[axis] - 1) / 2 * steps[axis];
  }
  const int64_t origin = node->PlaceOf(middle);
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (spec.shape[axis] == 1) continue;
    const int64_t stored = std::abs(node->PlaceOf(middle + steps[axis]) - origin);
    if (stored > 0) steps[axis] = stored;
  }
  std::ranges::sort(storage_order, {}, [&](int axis) { return std::pair(-steps[axis], axis); });
}

int64_t WalkedTensor::BlockBytes(const Cuboid& cuboid, Part part, int64_t most) const {
  absl::flat_hash_map<BlockId, std::pair<Box, int64_t>> blocks;
  int64_t bytes = 0;
  ShowNeeds(*this, cuboid, [&](BlockId id, const Cuboid& within) {
    const BlockShape& shape = id.first->layout().block;
    const Box box = shape.Around(within);
    auto& [hull, counted] = blocks.try_emplace(id, box, 0).first->second;
    hull = shape.Hull(hull, box);
    const Box taken =
        part == Part::kNeeded ? hull : id.first->EffortFor(hull).decoded.value_or(hull);
    // The plan of a round takes room for each block too.
    const int64_t size = std::max(shape.Bytes(taken), int64_t{1} << 10);
    bytes += size - std::exchange(counted, size);
    return bytes <= most && std::ssize(blocks) <= kFewBlocks;
  });
  return std::ssize(blocks) > kFewBlocks ? std::max(bytes, most + 1) : bytes;
}

absl::StatusOr<PlannedWalk> PlanWalk(const ReductionPass& pass, const WalkedTensor& tensor,
                                     const Cuboid& region, const WalkLimits& limits, Meter meter) {
  return WalkPlanner(pass, tensor, limits, meter).Plan(region);
}

}  // namespace restride::internal
