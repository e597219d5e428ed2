// The shape that every copy loop has: rows by columns of opaque elements.
#ifndef RESTRIDE_KERNELS_COPY_KERNEL_H_
#define RESTRIDE_KERNELS_COPY_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace restride::internal {

inline constexpr int kVectorBytes = 16;
inline constexpr int kMaxShuffleLoads = 8;

// One loop of a copy. Strides are in bytes.
struct Dim {
  int64_t extent = 1;
  int64_t dst = 0;
  int64_t src = 0;
};

// How to assemble one vector of output, which holds `cols` whole columns, from a few loads.
struct Shuffle {
  int cols;
  // A vector may load and store a little past its own columns. It stays inside the row while
  // this many columns remain.
  int reach;
  int loads;
  std::array<int64_t, kMaxShuffleLoads> load_offsets;
  std::array<std::array<uint8_t, kVectorBytes>, kMaxShuffleLoads> masks;  // 0x80 selects nothing
  std::array<int64_t, kVectorBytes> byte_offsets;  // the source of each byte of one column
};

struct CopyParams {
  int64_t width = 0;  // bytes in an element
  Dim row;
  Dim col;
  bool bypass_cache = false;  // the output is too large to be read back from cache
  Shuffle shuffle;            // set for shuffle kernels only
};

// Copies `rows` by `cols` elements with the strides of `params`, whose extents it ignores.
using CopyKernel = void (*)(const CopyParams& params, std::byte* dst, const std::byte* src,
                            int64_t rows, int64_t cols);

// Moves one element at a time, so it takes any width and any strides.
CopyKernel ElementKernel(const CopyParams& params);

// Vector kernels for the best instruction set of this CPU. All are null if it has no vectors.
struct VectorKernels {
  // By number of loads, less one. Columns are adjacent in the output.
  std::array<CopyKernel, kMaxShuffleLoads> shuffle;
  // By log2 of the width. Rows are adjacent in the input and columns in the output, and both
  // fill a vector at least once.
  std::array<CopyKernel, 4> transpose;
};
const VectorKernels& GetVectorKernels();

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_COPY_KERNEL_H_
