#include "plan/remap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "tensor/extents.h"

namespace restride::internal {
namespace {

// Bounds the search for the positions that a step keeps, most of which may find nothing.
constexpr int64_t kMaxTrials = 16 * kMaxPieces;

// Appends the parts of `line` whose dst is a multiple of `modulus`.
//
// Take dst = 5i + j (i < 4, j < 5), and a modulus of 2. The remainder repeats with every second i,
// so even and odd i go apart: 10k + j and 5 + 10k + j (k < 2). In each, only j is left to change
// the remainder, and every second j is kept: 10k + {0, 2, 4}, and 5 + 10k + {1, 3}.
bool KeepMultiples(const Piece& line, int64_t modulus, int64_t& trials, std::vector<Piece>& kept) {
  const auto drifts = [modulus](const Loop& loop) {
    return loop.extent > 1 && loop.step.dst % modulus != 0;
  };
  const auto* const found = std::ranges::find_if(line.loops, drifts);
  if (found == line.loops.end()) {
    if (line.origin.dst % modulus == 0) kept.push_back(line);
    return true;
  }
  const size_t index = found - line.loops.begin();
  const Loop loop = *found;
  const int64_t period = modulus / std::gcd(modulus, loop.step.dst);
  int64_t first = 0;
  int64_t end = std::min(period, loop.extent);
  if (loop.step.dst == 1) {  // the innermost loop, so only one residue can work
    first = (modulus - (line.origin.dst % modulus)) % modulus;
    end = std::min(end, first + 1);
  }
  for (; first < end; ++first) {
    if (++trials > kMaxTrials) return false;
    Piece residue = Narrowed(line, index, first, CeilDiv(loop.extent - first, period));
    if (residue.loops[index].extent > 1) residue.loops[index].step = loop.step * period;
    if (!KeepMultiples(residue, modulus, trials, kept)) return false;
  }
  return true;
}

// Mirrors dst about `pivot`. Each loop then runs from its other end, so its dst still rises.
void Mirror(Piece& line, int64_t pivot) {
  for (Loop& loop : line.loops) {
    line.origin = line.origin + loop.step * (loop.extent - 1);
    loop.step = loop.step * -1;
    loop.step.dst = -loop.step.dst;
  }
  line.origin.dst = pivot - line.origin.dst;
}

// A line is a piece cut down to the loops of one axis, with dst as the position on that axis.
// Appends the parts of `line` that `segment` shows, at their new positions.
bool RemapLine(const Piece& line, const Segment& segment, int64_t& trials,
               std::vector<Piece>& parts) {
  const int64_t step = segment.count > 1 ? segment.step : 1;
  const int64_t last = segment.src_start + ((segment.count - 1) * step);
  const int64_t low = std::min(segment.src_start, last);
  bool fits = true;
  Clip(line, low, std::max(segment.src_start, last) + 1, [&](Piece clipped) {
    clipped.origin.dst -= low;
    fits = fits && KeepMultiples(clipped, std::abs(step), trials, parts);
  });
  for (Piece& part : parts) {
    part.origin.dst /= std::abs(step);
    for (Loop& loop : part.loops) loop.step.dst /= std::abs(step);
    if (step < 0) Mirror(part, segment.count - 1);
    part.origin.dst += segment.dst_start;
    if (segment.repeats > 1) part.loops.push_back({segment.repeats, {.dst = segment.period}});
  }
  return fits;
}

}  // namespace

FlatAxis::FlatAxis(const Shape& shape, int axis)
    : stride(ElementCount(absl::MakeConstSpan(shape).subspan(axis + 1))), extent(shape[axis]) {}

bool Isolate(std::vector<Piece>& pieces, const FlatAxis& axis) {
  return Align(pieces, axis.outer_stride()) && Align(pieces, axis.stride);
}

bool Remap(std::vector<Piece>& pieces, const FlatAxis& axis, int64_t new_extent,
           absl::Span<const Segment> segments) {
  if (!Isolate(pieces, axis)) return false;
  // The new flat index, less what the axis itself adds.
  const auto off_axis = [&](int64_t dst) {
    return (dst / axis.outer_stride() * new_extent * axis.stride) + (dst % axis.stride);
  };
  int64_t trials = 0;
  for (Piece& line : std::exchange(pieces, {})) {
    const int64_t base = off_axis(line.origin.dst);
    line.origin.dst = axis.IndexOf(line.origin.dst);
    const Loops all = line.loops;
    line.loops.clear();
    Loops others;
    for (Loop loop : all) {
      const int64_t along = axis.IndexOf(loop.step.dst);
      loop.step.dst = along != 0 ? along : off_axis(loop.step.dst);
      (along != 0 ? line.loops : others).push_back(loop);
    }
    for (const Segment& segment : segments) {
      if (segment.count == 0 || segment.repeats == 0) continue;
      std::vector<Piece> parts;
      if (!RemapLine(line, segment, trials, parts)) return false;
      for (Piece& part : parts) {
        part.origin.dst = base + (part.origin.dst * axis.stride);
        for (Loop& loop : part.loops) loop.step.dst *= axis.stride;
        part.loops.insert(part.loops.end(), others.begin(), others.end());
        Simplify(part);
        pieces.push_back(std::move(part));
      }
      if (pieces.size() > kMaxPieces) return false;
    }
  }
  return true;
}

}  // namespace restride::internal
