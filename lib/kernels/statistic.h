#ifndef RESTRIDE_KERNELS_STATISTIC_H_
#define RESTRIDE_KERNELS_STATISTIC_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/accumulate.h"
#include "kernels/convert.h"

namespace restride::internal {

// The arithmetic of one statistic: how values go into cells, cells into other cells, and what a
// cell comes to in the end. Immutable, so thread-safe.
class StatisticKernel {
 public:
  enum class Goal : uint8_t { kSum, kMean, kVar, kStd, kMin, kMax };

  struct Terms {
    Goal goal;
    Dtype dtype;    // of the tensor; not complex
    int64_t count;  // of the values of one result
    bool skip_nan;
    double ddof;
  };

  explicit StatisticKernel(const Terms& terms);

  // What the tensor must be cast to first.
  Dtype values() const { return values_; }
  Dtype result() const { return result_; }

  int planes() const { return PlanesOf(kind_); }
  int64_t cell_bytes() const { return kind_ == CellKind::kGreatestKey ? ItemSize(values_) : 8; }

  void AddValues(Sheets sheets) const;
  void AddCells(const Sheets& sheets) const { add_cells_(sheets); }

  // Writes the results of neighbouring cells, whose planes are `plane_bytes` apart.
  void Finish(const std::byte* cells, int64_t plane_bytes, int64_t count, std::byte* out) const;

 private:
  // Gives elements of finished_.
  void FinishUncast(const std::byte* cells, int64_t plane_bytes, int64_t count,
                    std::byte* out) const;

  Terms terms_;
  CellKind kind_;
  Dtype values_;
  Dtype finished_;
  Dtype result_;
  KeyRule keys_;
  SheetKernel add_values_;
  SheetKernel add_cells_;
  absl::InlinedVector<Conversion, 2> casts_;  // from finished_ to result_
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_STATISTIC_H_
