#include "exec/run_box.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <optional>

#include "base/errors.h"
#include "exec/piece_copier.h"

namespace restride::internal {
namespace {

constexpr int64_t kTileBytes = 16 << 10;  // a few such buffers stay in the nearest caches
constexpr int64_t kInputRunBytes = 64;    // a tile uses whole cache lines of the input
// Elements. A step's call costs more than shorter runs of output, so the copier writes those.
constexpr int64_t kShortestDirectRun = 32;
// What goes through all the steps at once: the nearest cache holds it with its operands, and its
// stores drain while the next is computed.
constexpr int64_t kPartBytes = 2048;
// In a shorter run, the lines at its two ends, which cannot bypass the cache, count for too much.
constexpr int64_t kShortestStreamedBytes = 512;
constexpr int64_t kWorkBetweenStops = 8 << 20;  // elements times passes: some milliseconds

// How many iterations of each loop go into one tile of at most `capacity` elements.
Shape TileExtents(const Loops& loops, int64_t item_size, int64_t capacity) {
  Shape tile(loops.size(), 1);
  int64_t elements = 1;
  const auto grow = [&](size_t i, int64_t wanted) {
    elements /= tile[i];
    tile[i] = std::max(tile[i], std::min({wanted, loops[i].extent, capacity / elements}));
    elements *= tile[i];
  };
  for (size_t i = 0; i < loops.size(); ++i) {
    const int64_t step_bytes = std::abs(loops[i].step.src) * item_size;
    if (step_bytes != 0) grow(i, kInputRunBytes / step_bytes);
  }
  // Long runs of output come next.
  for (size_t i = loops.size(); i-- > 0;) grow(i, capacity);
  return tile;
}

// Takes tiles of one shape through the steps: gather, change the values, write out.
class TilePipeline {
 public:
  // `loops` are those of a tile.
  TilePipeline(const Stage& stage, const Piece& piece, const Loops& loops, size_t first_step,
               int64_t widest, bool bypass_cache)
      : stage_(stage), first_step_(first_step), dense_(loops) {
    bool input_is_dense = piece.time_stride == 0 && !piece.picks;
    bool output_is_dense = true;
    for (size_t i = loops.size(); i-- > 0;) {
      dense_[i].step.dst = elements_;
      input_is_dense = input_is_dense && loops[i].step.src == elements_;
      output_is_dense = output_is_dense && loops[i].step.dst == elements_;
      scatter_.insert(scatter_.begin(),
                      {loops[i].extent, {.dst = loops[i].step.dst, .src = elements_}});
      elements_ *= loops[i].extent;
      if (!output_is_dense) continue;
      run_ = elements_;
      run_has_one_channel_ = run_has_one_channel_ && loops[i].step.channel == 0;
    }
    if (!input_is_dense) {
      gather_.emplace(stage, piece, dense_, stage.ItemSizeBefore(first_step), false);
    }
    if (run_ < std::min(kShortestDirectRun, elements_)) {
      const int64_t width = ItemSize(stage.output.dtype);
      scatter_copier_ = Copier::Shared(width, ToDims(scatter_, width));
    }
    if (bypass_cache && run_ * ItemSize(stage.output.dtype) >= kShortestStreamedBytes) {
      stream_ = GetVectorKernels().stream;
    }
    part_ = kPartBytes / widest;
    // In short runs, a call of every step for each would cost more than it saves.
    const size_t steps = stage.steps.size();
    first_in_parts_ = scatter_copier_ ? steps : 2 * run_ >= part_ ? first_step : steps - 1;
    buffer_bytes_ = RoundUp(elements_ * widest, kCacheLine);
    const auto combiners = std::ranges::count_if(stage.steps, &Step::combine);
    buffers_ = std::make_unique_for_overwrite<std::byte[]>((buffer_bytes_ * 2 * (1 + combiners)) +
                                                           kCacheLine);
  }

  void Run(std::byte* output, const std::byte* input, const Coord& origin) {
    const std::byte* values = buffer(0);
    if (gather_) {
      gather_->Run(buffer(0), input, origin);
    } else {
      values = input + (origin.src * stage_.ItemSizeBefore(first_step_));
    }
    if (spread_channel_ != origin.channel) SpreadConstants(origin.channel);

    std::byte* const dst = output + (origin.dst * ItemSize(stage_.output.dtype));
    size_t constants = kFirstConstants;
    for (size_t i = first_step_; i < first_in_parts_; ++i) {
      std::byte* const result = buffer(values == buffer(0) ? 1 : 0);
      Apply(stage_.steps[i], result, values, constants, 0, elements_);
      values = result;
    }
    if (scatter_copier_) return scatter_copier_->Run(dst, values);
    FinishRuns(0, dst, values, constants, {});
  }

  std::string Describe() const { return gather_ ? gather_->Describe() : "none but the steps"; }

 private:
  // Two for values, then two for the operands of each step that has any.
  static constexpr size_t kFirstConstants = 2;
  std::byte* buffer(size_t index) const {
    return buffers_.get() + BytesToBoundary(buffers_.get(), kCacheLine) + (index * buffer_bytes_);
  }

  // Lays out each element's operands like the tile, so that one simple loop serves
  // wherever the channels lie. Most tiles can reuse those of the tile before.
  void SpreadConstants(int64_t channel) {
    size_t next = kFirstConstants;
    for (const Step& step : absl::MakeConstSpan(stage_.steps).subspan(first_step_)) {
      if (step.combine == nullptr) continue;
      const int64_t width = ItemSize(step.result);
      const auto spread =
          Copier::Shared(width, step.per_channel ? ToDims(dense_, width, &Coord::channel)
                                                 : Dims{{elements_, width, 0}});
      const int64_t offset = step.per_channel ? channel * width : 0;
      spread->Run(buffer(next++), step.first.data() + offset);
      spread->Run(buffer(next++), step.second.data() + offset);
    }
    spread_channel_ = channel;
  }

  // The operands are those of the tile's elements from `first` on. Moves `constants` past them.
  void Apply(const Step& step, std::byte* dst, const std::byte* values, size_t& constants,
             int64_t first, int64_t count) const {
    if (step.convert != nullptr) return step.convert(dst, values, count);
    const int64_t offset = first * ItemSize(step.result);
    step.combine(dst, values, buffer(constants) + offset, buffer(constants + 1) + offset, count);
    constants += 2;
  }

  // The remaining steps write each dense run of the output themselves.
  void FinishRuns(size_t depth, std::byte* dst, const std::byte* values, size_t constants,
                  const Coord& at) const {
    if (depth < scatter_.size() && scatter_[depth].step.src >= run_) {
      for (int64_t i = 0; i < scatter_[depth].extent; ++i) {
        FinishRuns(depth + 1, dst, values, constants, at + scatter_[depth].step * i);
      }
      return;
    }
    const size_t steps = stage_.steps.size();
    const int64_t width = ItemSize(stage_.output.dtype);
    const int64_t value_width = stage_.ItemSizeBefore(first_in_parts_);
    const int64_t part = stream_ == nullptr && first_in_parts_ + 1 == steps ? run_ : part_;
    alignas(kCacheLine) std::array<std::array<std::byte, kPartBytes>, 2> parts;
    for (int64_t done = 0, count = 0; done < run_; done += count) {
      count = std::min(part, run_ - done);
      std::byte* const to = dst + ((at.dst + done) * width);
      const std::byte* from = values + ((at.src + done) * value_width);
      size_t operands = constants;
      for (size_t i = first_in_parts_; i < steps; ++i) {
        std::byte* const result = i + 1 == steps && stream_ == nullptr ? to : parts[i % 2].data();
        Apply(stage_.steps[i], result, from, operands, at.src + (run_has_one_channel_ ? 0 : done),
              count);
        from = result;
      }
      if (stream_ != nullptr) stream_(to, from, count * width, {});
    }
  }

  const Stage& stage_;
  size_t first_step_;
  Loops dense_;    // from the input to a buffer
  Loops scatter_;  // from a buffer to the output
  int64_t elements_ = 1;
  int64_t run_ = 1;  // elements that are adjacent in the output
  bool run_has_one_channel_ = true;
  int64_t part_ = 0;           // elements
  size_t first_in_parts_ = 0;  // the steps before it take the whole tile
  std::optional<PieceCopier> gather_;
  std::shared_ptr<const Copier> scatter_copier_;
  RunKernel stream_ = nullptr;  // set if the output bypasses the cache
  int64_t buffer_bytes_ = 0;
  std::unique_ptr<std::byte[]> buffers_;
  std::optional<int64_t> spread_channel_;
};

// Visits each shape of tile that a piece has, with the loops that lead from tile to tile.
void ForEachTiling(const Stage& stage, Piece piece, size_t first_step, bool bypass_cache,
                   absl::FunctionRef<void(TilePipeline&, const Loops&, const Coord&)> visit) {
  int64_t widest = 1;
  for (size_t i = first_step; i <= stage.steps.size(); ++i) {
    widest = std::max(widest, stage.ItemSizeBefore(i));
  }
  const Shape tile =
      TileExtents(piece.loops, stage.ItemSizeBefore(first_step), kTileBytes / widest);
  Loops within;
  Loops between;
  for (size_t i = 0; i < tile.size(); ++i) {
    const Loop loop = piece.loops[i];
    if (const int64_t rest = loop.extent % tile[i]; rest != 0) {
      ForEachTiling(stage, Narrowed(piece, i, loop.extent - rest, rest), first_step, bypass_cache,
                    visit);
      piece.loops[i].extent -= rest;
    }
    if (tile[i] > 1) within.push_back({tile[i], loop.step});
    between.push_back({loop.extent / tile[i], loop.step * tile[i]});
  }
  TilePipeline pipeline(stage, piece, within, first_step, widest, bypass_cache);
  visit(pipeline, between, piece.origin);
}

void RunPiece(const Stage& stage, const Piece& piece, std::byte* output, const std::byte* input,
              bool bypass_cache) {
  size_t first_step = 0;
  if (piece.fill >= 0) {
    first_step = stage.fills[piece.fill].first_step;
    input = stage.fills[piece.fill].value.data();
  }
  const auto run_tiles = [&](TilePipeline& pipeline, const Loops& between, const Coord& first) {
    ForEachOrigin(between, first, [&](const Coord& at) { pipeline.Run(output, input, at); });
  };
  if (first_step < stage.steps.size()) {
    return ForEachTiling(stage, piece, first_step, bypass_cache, run_tiles);
  }
  const int64_t width = ItemSize(stage.output.dtype);
  PieceCopier(stage, piece, piece.loops, width, bypass_cache)
      .Run(output + (piece.origin.dst * width), input, piece.origin);
}

}  // namespace

std::string DescribeKernel(const Stage& stage, const Piece& box) {
  if (stage.steps.empty()) {
    return PieceCopier(stage, box, box.loops, ItemSize(stage.output.dtype), false).Describe();
  }
  std::string text;
  // The whole tiles come last.
  ForEachTiling(stage, box, 0, false, [&](TilePipeline& pipeline, const Loops&, const Coord&) {
    text = pipeline.Describe();
  });
  return text;
}

absl::Status RunBox(const Stage& stage, const Piece& box, std::byte* output, const std::byte* input,
                    bool bypass_cache, const Run& run) {
  RETURN_IF_ERROR(run.CheckStop());
  if (run.stop == nullptr ||
      ElementCount(box) <= kWorkBetweenStops / (1 + std::ssize(stage.steps))) {
    RunPiece(stage, box, output, input, bypass_cache);
    return absl::OkStatus();
  }
  const auto* const longest = std::ranges::max_element(box.loops, {}, &Loop::extent);
  const size_t loop = longest - box.loops.begin();
  const int64_t half = longest->extent / 2;
  RETURN_IF_ERROR(RunBox(stage, Narrowed(box, loop, 0, half), output, input, bypass_cache, run));
  return RunBox(stage, Narrowed(box, loop, half, longest->extent - half), output, input,
                bypass_cache, run);
}

}  // namespace restride::internal
