#include "plan/piece.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tensor/extents.h"

namespace restride::internal {
namespace {

// Loops before `depth` have one iteration.
void ClipFrom(const Piece& piece, size_t depth, int64_t begin, int64_t end,
              absl::FunctionRef<void(const Piece&)> emit) {
  const auto [low, high] = RangeOf(piece, &Coord::dst);
  if (high < begin || low >= end) return;
  if (low >= begin && high < end) return emit(piece);

  const int64_t extent = piece.loops[depth].extent;
  const int64_t stride = piece.loops[depth].step.dst;
  const int64_t first_whole = CeilDiv(std::max<int64_t>(begin - low, 0), stride);
  const int64_t end_whole = extent - CeilDiv(std::max<int64_t>(high - end + 1, 0), stride);
  if (first_whole > 0) {
    ClipFrom(Narrowed(piece, depth, first_whole - 1, 1), depth + 1, begin, end, emit);
  }
  if (end_whole > first_whole) emit(Narrowed(piece, depth, first_whole, end_whole - first_whole));
  if (end_whole >= first_whole && end_whole < extent) {
    ClipFrom(Narrowed(piece, depth, end_whole, 1), depth + 1, begin, end, emit);
  }
}

void DropSingleIterations(Loops& loops) {
  loops.erase(std::ranges::remove(loops, 1, &Loop::extent).begin(), loops.end());
}

// Moves `piece` to `done` if it is aligned, and otherwise splits it into `pending`.
//
// Take one loop over dst 2 to 11, and rows of 4. Two whole periods fit, so it becomes
// 2 + 4i + j (i < 2, j < 4) and a rest, 10 and 11, which lies within a row. In the first, j still
// crosses a row's end, so the next round cuts it there: into 2 + 4i + j and 4 + 4i + j, with j < 2.
// In all three pieces, i now changes only the row, and j only the column.
void AlignOnce(Piece piece, int64_t modulus, std::vector<Piece>& done,
               std::vector<Piece>& pending) {
  DropSingleIterations(piece.loops);
  // The low loops are those that change dst % modulus. They must not carry.
  size_t outermost_low = 0;
  int64_t last_remainder = piece.origin.dst % modulus;
  for (size_t i = piece.loops.size(); i-- > 0;) {
    const Loop& loop = piece.loops[i];
    if (loop.step.dst % modulus == 0) continue;
    outermost_low = i;
    last_remainder += (loop.extent - 1) * loop.step.dst;
  }
  if (last_remainder < modulus) return done.push_back(std::move(piece));

  const Loop loop = piece.loops[outermost_low];
  const int64_t period = modulus / std::gcd(modulus, loop.step.dst);
  int64_t taken = 0;
  if (loop.extent >= 2 * period) {
    taken = loop.extent / period * period;
    Piece periods = Narrowed(piece, outermost_low, 0, period);
    periods.loops.insert(periods.loops.begin() + outermost_low,
                         Loop{taken / period, loop.step * period});
    pending.push_back(std::move(periods));
  } else {
    const int64_t fitting = loop.extent - CeilDiv(last_remainder - modulus + 1, loop.step.dst);
    taken = std::max<int64_t>(fitting, 1);
    pending.push_back(Narrowed(piece, outermost_low, 0, taken));
  }
  if (taken < loop.extent) {
    pending.push_back(Narrowed(std::move(piece), outermost_low, taken, loop.extent - taken));
  }
}

}  // namespace

Interval RangeOf(const Piece& piece, int64_t Coord::* coordinate) {
  Interval range{piece.origin.*coordinate, piece.origin.*coordinate};
  for (const Loop& loop : piece.loops) {
    const int64_t span = (loop.extent - 1) * loop.step.*coordinate;
    (span < 0 ? range.low : range.high) += span;
  }
  return range;
}

int64_t ElementCount(const Piece& piece) {
  int64_t count = 1;
  for (const Loop& loop : piece.loops) count *= loop.extent;
  return count;
}

Piece Narrowed(Piece piece, size_t loop, int64_t first, int64_t count) {
  piece.origin = piece.origin + piece.loops[loop].step * first;
  piece.loops[loop].extent = count;
  return piece;
}

void ForEachOrigin(absl::Span<const Loop> loops, const Coord& origin,
                   absl::FunctionRef<void(const Coord&)> visit) {
  if (loops.empty()) return visit(origin);
  Coord at = origin;
  for (int64_t i = 0; i < loops[0].extent; ++i, at = at + loops[0].step) {
    ForEachOrigin(loops.subspan(1), at, visit);
  }
}

void Simplify(Piece& piece) {
  DropSingleIterations(piece.loops);
  std::ranges::sort(piece.loops, std::greater<>(), [](const Loop& loop) { return loop.step.dst; });
  Loops joined;
  for (const Loop& loop : piece.loops) {
    if (!joined.empty() && joined.back().step == loop.step * loop.extent) {
      joined.back() = {joined.back().extent * loop.extent, loop.step};
    } else {
      joined.push_back(loop);
    }
  }
  piece.loops = std::move(joined);
}

void Clip(const Piece& piece, int64_t begin, int64_t end,
          absl::FunctionRef<void(const Piece&)> emit) {
  if (begin < end) ClipFrom(piece, 0, begin, end, emit);
}

bool Align(std::vector<Piece>& pieces, int64_t modulus) {
  std::vector<Piece> pending = std::exchange(pieces, {});
  std::ranges::reverse(pending);
  while (!pending.empty()) {
    if (pieces.size() + pending.size() > kMaxPieces) return false;
    Piece piece = std::move(pending.back());
    pending.pop_back();
    AlignOnce(std::move(piece), modulus, pieces, pending);
  }
  return true;
}

}  // namespace restride::internal
