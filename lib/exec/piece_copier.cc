#include "exec/piece_copier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

// Up to here, a run is over before it could fetch a later part of itself.
constexpr int64_t kShortRunBytes = 4096;
// Scattered runs lie on pages of their own. Finding a page takes longer than fetching from it, and
// the CPU looks for only so many at once.
constexpr int64_t kPagesAhead = 16;
// With more elements than this in each picked item, a call of the copier pays for itself.
constexpr int64_t kMostPickedColumns = 32;
// Enough picks to use up the lines of one column before the next is begun.
constexpr int64_t kManyPicks = 1024;

}  // namespace

Dims ToDims(absl::Span<const Loop> loops, int64_t width, int64_t Coord::* source) {
  Dims dims;
  for (const Loop& loop : loops) {
    dims.push_back({loop.extent, loop.step.dst * width, loop.step.*source * width});
  }
  return dims;
}

PieceCopier::PieceCopier(const Stage& stage, const Piece& piece, Loops loops, int64_t item_size,
                         bool bypass_cache)
    : item_size_(item_size),
      time_stride_(piece.time_stride),
      lengths_(stage.lengths),
      offsets_(piece.picks ? stage.offsets.data() : Offsets::Table()),
      outer_(std::move(loops)) {
  const auto moves_table = [this](const Loop& loop) {
    return (time_stride_ != 0 && loop.step.row != 0) || (has_picks() && loop.step.pick != 0);
  };
  const auto is_plain = [&](const Loop& loop) {
    return !moves_table(loop) && (time_stride_ == 0 || loop.step.time == 0);
  };
  Loops block;
  while (!outer_.empty() && is_plain(outer_.back())) {
    block.insert(block.begin(), outer_.back());
    outer_.pop_back();
  }
  absl::Span<const Loop> around_run = block;
  width_ = item_size;
  if (!block.empty() && block.back().step.dst == 1 && block.back().step.src == 1) {
    width_ *= block.back().extent;
    around_run.remove_suffix(1);
  }
  if (has_picks() && time_stride_ == 0 && !outer_.empty() && ChoosePicks(around_run)) return;
  if (outer_.empty() || !around_run.empty()) {
    block_ = Copier::Shared(item_size, ToDims(block, item_size), bypass_cache);
    if (has_picks() && !outer_.empty()) ChooseFetchOfItems({.origin = {}, .loops = block});
    return;
  }
  inner_ = outer_.back();
  outer_.pop_back();
  if (moves_table(inner_)) {
    ChooseAcrossRows(bypass_cache);
  } else {
    ChooseAlongTime(bypass_cache);
  }
}

// For small items, which one kernel takes together with the loops around them.
bool PieceCopier::ChoosePicks(absl::Span<const Loop> around_run) {
  if (width_ >= kWideBytes || around_run.size() > 1) return false;
  const Loop loop = outer_.back();
  Picks picks = {.width = width_,
                 .item_size = item_size_ * offsets_.stride,
                 .row = {},
                 .pick = {loop.extent, loop.step.dst * item_size_, loop.step.pick},
                 .col = around_run.empty() ? Dim{} : ToDims(around_run, item_size_)[0]};
  // If an item has each element on a line of its own, only other picks can use the rest of it.
  const bool by_columns = std::abs(picks.col.src) >= kCacheLine && loop.extent >= kManyPicks &&
                          picks.pick.dst < kWideBytes;
  if (!by_columns && picks.col.extent > kMostPickedColumns) return false;
  outer_.pop_back();
  if (by_columns) {
    std::swap(picks.row, picks.col);
  } else if (!outer_.empty() && outer_.back().step.pick == 0) {
    picks.row = ToDims({outer_.back()}, item_size_)[0];
    outer_.pop_back();
  }
  picks_ = picks;
  pick_kernel_ = ChoosePickKernel(picks);
  leaf_ = &PieceCopier::CopyPicked;
  return true;
}

// The copier cannot know where the next items lie, and a small one is over before its own
// prefetching helps.
void PieceCopier::ChooseFetchOfItems(const Piece& item) {
  const auto [low, high] = RangeOf(item, &Coord::src);
  const ByteRange hull{low * item_size_, (high + 1) * item_size_};
  if (outer_.back().step.pick == 0 || hull.size() > kShortRunBytes ||
      hull.size() / kCacheLine > ElementCount(item)) {
    return;
  }
  item_ = hull;
  inner_ = outer_.back();
  outer_.pop_back();
  leaf_ = &PieceCopier::CopyPickedBlocks;
}

void PieceCopier::ChooseAlongTime(bool bypass_cache) {
  const Coord& step = inner_.step;
  const int64_t row_bytes = inner_.extent * width_;
  const bool short_rows = !outer_.empty() && row_bytes <= kShortRunBytes;
  const bool dense = step.time == 1 && step.src == 0 && time_stride_ * item_size_ == width_ &&
                     step.dst * item_size_ == width_ && width_ <= kWideVectorBytes &&
                     std::has_single_bit(static_cast<uint64_t>(width_));
  const bool rows_are_adjacent = short_rows && step.dst * item_size_ == width_ &&
                                 outer_.back().step.dst * item_size_ == row_bytes;
  if (bypass_cache && rows_are_adjacent) write_ = GetVectorKernels().stream;
  if (GetVectorKernels().reverse_sequences != nullptr && dense && short_rows &&
      outer_.back().step.time == 0 && outer_.back().step.pick == 0) {
    rows_ = outer_.back();
    outer_.pop_back();
    leaf_ = &PieceCopier::CopyShortSequences;
    return;
  }
  const auto copier = [&](int64_t src_step) {
    // A short row fetches the same part of a later row, and a long one a later part of itself.
    const int64_t prefetch =
        short_rows ? Ahead(CeilDiv(kLeadBytes, row_bytes), outer_.back().step.src * item_size_)
                   : Ahead(CeilDiv(kLeadBytes, width_), src_step * item_size_);
    return RowCopier(width_, step.dst * item_size_, src_step * item_size_, prefetch);
  };
  reversed_ = copier(step.src - (step.time * time_stride_));
  straight_ = copier(step.src + (step.time * time_stride_));
  leaf_ = write_ != nullptr ? &PieceCopier::StreamAlongTime : &PieceCopier::CopyAlongTime;
}

void PieceCopier::ChooseAcrossRows(bool bypass_cache) {
  static constexpr std::array<Leaf, 4> kSequences = {
      &PieceCopier::CopyAcrossRows<1>, &PieceCopier::CopyAcrossRows<2>,
      &PieceCopier::CopyAcrossRows<4>, &PieceCopier::CopyAcrossRows<8>};
  const auto width = static_cast<uint64_t>(width_);
  leaf_ = &PieceCopier::CopyRunsAcrossRows;
  if (!has_picks() && width_ > 0 && width <= 8 && std::has_single_bit(width)) {
    leaf_ = kSequences[std::countr_zero(width)];
  }
  const VectorKernels& kernels = GetVectorKernels();
  write_ = bypass_cache && width_ >= kWideBytes ? kernels.stream : kernels.copy;
}

void PieceCopier::Run(std::byte* dst, const std::byte* input, Coord origin) const {
  origin.dst = 0;
  RunFrom(0, dst, input, origin);
}

std::string PieceCopier::Describe() const {
  if (block_) return block_->Describe();
  if (leaf_ == &PieceCopier::CopyShortSequences) {
    return absl::StrFormat("masked shuffles (%s)", GetVectorKernels().instruction_set);
  }
  if (reversed_) return absl::StrFormat("two runs of %d-byte elements for each sequence", width_);
  return absl::StrFormat("a look-up for each %d bytes", width_);
}

void PieceCopier::RunFrom(size_t depth, std::byte* dst, const std::byte* input,
                          const Coord& at) const {
  if (depth < outer_.size()) {
    const Loop& loop = outer_[depth];
    Coord next = at;
    for (int64_t i = 0; i < loop.extent; ++i, next = next + loop.step) {
      RunFrom(depth + 1, dst, input, next);
    }
  } else if (leaf_ == nullptr) {
    block_->Run(dst + (at.dst * item_size_), Source(input, at));
  } else {
    (this->*leaf_)(dst + (at.dst * item_size_), input, at);
  }
}

const std::byte* PieceCopier::Source(const std::byte* input, const Coord& at) const {
  const int64_t src = at.src + (has_picks() ? offsets_[at.pick] : 0);
  if (time_stride_ == 0) return input + (src * item_size_);
  const int64_t length = lengths_[at.row];
  const int64_t time = at.time < length ? length - 1 - at.time : at.time;
  return input + ((src + (time * time_stride_)) * item_size_);
}

void PieceCopier::CopyShortSequences(std::byte* dst, const std::byte* input,
                                     const Coord& at) const {
  const int64_t row_bytes = inner_.extent * width_;
  const int64_t src = at.src + (has_picks() ? offsets_[at.pick] : 0);
  const int64_t row_stride = rows_.step.src * item_size_;
  GetVectorKernels().reverse_sequences(
      {.dst = dst,
       .src = input + (src * item_size_),
       .rows = {rows_.extent, rows_.step.dst * item_size_, row_stride},
       .width = width_,
       .first = at.time,
       .count = inner_.extent,
       .lengths = &lengths_[at.row],
       .length_step = rows_.step.row,
       .prefetch = CeilDiv(kPrefetchBytes, row_bytes) * row_stride,
       .streams = write_ != nullptr});
}

void PieceCopier::StreamAlongTime(std::byte* dst, const std::byte* input, const Coord& at) const {
  std::array<std::byte, kShortRunBytes> row;
  CopyAlongTime(row.data(), input, at);
  write_(dst, row.data(), inner_.extent * width_, {});
}

// Time crosses the row's length at most once, so the loop is two plain runs.
void PieceCopier::CopyAlongTime(std::byte* dst, const std::byte* input, const Coord& at) const {
  const int64_t length = lengths_[at.row];
  const bool rising = inner_.step.time > 0;
  const int64_t distance = std::max<int64_t>(rising ? length - at.time : at.time - length + 1, 0);
  const int64_t step = std::abs(inner_.step.time);
  // On some CPUs a division takes as long as a short row.
  const int64_t first = std::min(inner_.extent, step == 1 ? distance : CeilDiv(distance, step));
  if (first > 0) (rising ? reversed_ : straight_)->Run(dst, Source(input, at), first);
  if (first < inner_.extent) {
    (rising ? straight_ : reversed_)
        ->Run(dst + (first * inner_.step.dst * item_size_), Source(input, at + inner_.step * first),
              inner_.extent - first);
  }
}

void PieceCopier::CopyRunsAcrossRows(std::byte* dst, const std::byte* input,
                                     const Coord& at) const {
  const auto source = [&](int64_t i) {
    return Source(input, at + inner_.step * std::min(i, inner_.extent - 1));
  };
  const int64_t ahead = std::min(CeilDiv(kLeadBytes, width_), kPagesAhead);
  for (int64_t i = 0; i < inner_.extent; ++i) {
    const std::byte* const src = source(i);
    const std::byte* const later = source(i + ahead);
    Prefetch(ahead < kPagesAhead ? source(i + kPagesAhead) : later, 0);
    write_(dst + (i * inner_.step.dst * item_size_), src, width_,
           {width_ > kShortRunBytes ? kLeadBytes : later - src});
  }
}

template <int kWidth>
void PieceCopier::CopyAcrossRows(std::byte* dst, const std::byte* input, const Coord& at) const {
  // Copies, because a store of bytes could alias the members and force reloads.
  const Loop loop = inner_;
  const int64_t size = item_size_;
  const int64_t time_stride = time_stride_;
  const int64_t* const lengths = lengths_.data();
  Coord next = at;
  for (int64_t i = 0; i < loop.extent; ++i, next = next + loop.step) {
    const int64_t mirrored = lengths[next.row] - 1 - next.time;
    const int64_t time = mirrored >= 0 ? mirrored : next.time;
    std::memcpy(dst + (i * loop.step.dst * size),
                input + ((next.src + (time * time_stride)) * size), kWidth);
  }
}

void PieceCopier::CopyPickedBlocks(std::byte* dst, const std::byte* input, const Coord& at) const {
  const int64_t ahead = std::min(CeilDiv(kPrefetchBytes, item_.size()), kPagesAhead);
  Coord next = at;
  for (int64_t i = 0; i < inner_.extent; ++i, next = next + inner_.step) {
    if (i + ahead < inner_.extent) {
      const std::byte* const later = Source(input, next + inner_.step * ahead);
      for (int64_t b = item_.begin; b < item_.end; b += kCacheLine) Prefetch(later, b);
      Prefetch(later, item_.end - 1);
    }
    block_->Run(dst + (i * inner_.step.dst * item_size_), Source(input, next));
  }
}

void PieceCopier::CopyPicked(std::byte* dst, const std::byte* input, const Coord& at) const {
  pick_kernel_(picks_, dst, input, at.src * item_size_, offsets_.positions + at.pick);
}

}  // namespace restride::internal
