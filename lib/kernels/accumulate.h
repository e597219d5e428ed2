// Loops that gather values into cells, of which statistics are made. A cell takes its values one
// after another, and vectors only ever hold neighbouring cells, so the bits are the same on every
// CPU. Nothing needs alignment but the cells.
#ifndef RESTRIDE_KERNELS_ACCUMULATE_H_
#define RESTRIDE_KERNELS_ACCUMULATE_H_

#include <cstddef>
#include <cstdint>

#include "restride/dtype.h"

namespace restride::internal {

// What a cell holds. Each of its numbers lies in a plane of its own, and all bits are 0 at first.
enum class CellKind : uint8_t {
  kWrappingSum,  // uint64
  kSum,          // float64
  kCountedSum,   // float64: the sum of the values that are not NaN, and their count
  kMoments,      // float64: the sum of distances from a pivot, the count, their squares, the pivot
  kGreatestKey,  // unsigned, and as wide as a value
};

enum CellPlane : uint8_t { kSumPlane, kCountPlane, kSquaresPlane, kPivotPlane };

constexpr int PlanesOf(CellKind kind) {
  if (kind == CellKind::kMoments) return 4;
  return kind == CellKind::kCountedSum ? 2 : 1;
}

// A value's key is its bits, with all but the sign inverted if it is a negative float, and then
// those of `flip`.
struct KeyRule {
  uint64_t flip = 0;
  uint64_t of_nan = 0;
};

// Tables of values, or of cells. Each column goes into one cell, from the top down.
struct Sheets {
  int64_t count;
  int64_t rows;
  int64_t columns;  // which are neighbours, as their cells are
  const std::byte* from;
  int64_t from_sheet;  // these steps are in bytes
  int64_t from_row;
  int64_t from_plane;
  std::byte* to;
  int64_t to_sheet;
  int64_t to_plane;
  KeyRule keys;
};

using SheetKernel = void (*)(const Sheets&);

// Rows of this many bytes of cells are quickest, and then those of kFewColumns.
inline constexpr int64_t kStripBytes = 128;
inline constexpr int64_t kFewColumns = 16;
// Long rows are taken this many at a time. Memory serves so many streams faster than one.
inline constexpr int64_t kStreams = 8;

// For the best instruction set of this CPU. Null if the values must first be cast.
SheetKernel AccumulateKernel(CellKind kind, Dtype values, bool skip_nan);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_ACCUMULATE_H_
