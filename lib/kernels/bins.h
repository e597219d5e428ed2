#ifndef RESTRIDE_KERNELS_BINS_H_
#define RESTRIDE_KERNELS_BINS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "restride/dtype.h"

namespace restride::internal {

// Bins of equal width, with the edges of numpy.histogram. Immutable, so thread-safe.
class Bins {
 public:
  // The edges are rounded to `precision`, a floating dtype. Absent unless they are then finite and
  // all differ.
  static std::optional<Bins> Create(int64_t count, double low, double high, Dtype precision);

  int64_t count() const { return std::ssize(edges_) - 1; }

  // Writes the bin of each of `size` values, which are float32 or float64 and need no alignment.
  // It is count() for one that is in none.
  void Find(Dtype dtype, const std::byte* values, int64_t size, int32_t* bins) const;

 private:
  explicit Bins(std::vector<double> edges);

  template <typename Float>
  void FindAs(const std::byte* values, int64_t size, int32_t* bins) const;

  std::vector<double> edges_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_BINS_H_
