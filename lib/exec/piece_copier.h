#ifndef RESTRIDE_EXEC_PIECE_COPIER_H_
#define RESTRIDE_EXEC_PIECE_COPIER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/types/span.h"
#include "base/byte_range.h"
#include "kernels/copier.h"
#include "plan/stage.h"

namespace restride::internal {

// The loops as a copy of `width`-byte elements that reads along one coordinate.
Dims ToDims(absl::Span<const Loop> loops, int64_t width, int64_t Coord::* source = &Coord::src);

// Copies the elements of a nest of loops from the input, following the stage's tables on the way.
// Prepared once and run at many origins. Immutable, so thread-safe.
class PieceCopier {
 public:
  // `loops` are those of `piece` or of a tile of it. The stage must outlive the copier.
  PieceCopier(const Stage& stage, const Piece& piece, Loops loops, int64_t item_size,
              bool bypass_cache);

  // `dst` is where the element at `origin` goes; `input` is the element whose src is 0.
  void Run(std::byte* dst, const std::byte* input, Coord origin) const;

  std::string Describe() const;

 private:
  bool has_picks() const { return offsets_.positions != nullptr; }
  bool ChoosePicks(absl::Span<const Loop> around_run);
  void ChooseFetchOfItems(const Piece& item);
  void ChooseAlongTime(bool bypass_cache);
  void ChooseAcrossRows(bool bypass_cache);
  void RunFrom(size_t depth, std::byte* dst, const std::byte* input, const Coord& at) const;
  void CopyShortSequences(std::byte* dst, const std::byte* input, const Coord& at) const;
  void StreamAlongTime(std::byte* dst, const std::byte* input, const Coord& at) const;
  void CopyAlongTime(std::byte* dst, const std::byte* input, const Coord& at) const;
  template <int kWidth>
  void CopyAcrossRows(std::byte* dst, const std::byte* input, const Coord& at) const;
  void CopyPickedBlocks(std::byte* dst, const std::byte* input, const Coord& at) const;
  void CopyPicked(std::byte* dst, const std::byte* input, const Coord& at) const;
  void CopyRunsAcrossRows(std::byte* dst, const std::byte* input, const Coord& at) const;
  const std::byte* Source(const std::byte* input, const Coord& at) const;

  using Leaf = void (PieceCopier::*)(std::byte*, const std::byte*, const Coord&) const;

  int64_t item_size_;
  int64_t time_stride_;
  absl::Span<const int64_t> lengths_;
  Offsets::Table offsets_;  // without positions unless the piece picks
  Loops outer_;
  // Inside `outer_` comes a block that no table affects,
  std::shared_ptr<const Copier> block_;
  // or one more loop with a routine of its own, or that loop around the block.
  Loop inner_{};
  Loop rows_{};        // around it, for CopyShortSequences
  int64_t width_ = 0;  // the bytes that one step of it copies
  Leaf leaf_ = nullptr;
  RunKernel write_ = nullptr;  // for the routines that move whole runs
  Picks picks_;
  PickKernel pick_kernel_ = nullptr;
  ByteRange item_;  // the input of a picked block, counted from its first element
  std::optional<RowCopier> reversed_;
  std::optional<RowCopier> straight_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_PIECE_COPIER_H_
