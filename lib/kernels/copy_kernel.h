// The shape that every copy loop has: rows by columns of opaque elements.
#ifndef RESTRIDE_KERNELS_COPY_KERNEL_H_
#define RESTRIDE_KERNELS_COPY_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace restride::internal {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int kVectorBytes = 16;
inline constexpr int kMaxShuffleLoads = 8;
// A store has to fetch its line first, so kernels prefetch their output too, this far ahead.
inline constexpr int64_t kLeadBytes = 2048;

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
  int64_t prefetch_step = 0;         // for each column
  int64_t output_lead = kLeadBytes;  // how far ahead of its stores a kernel prefetches
  Shuffle shuffle;                   // set for shuffle kernels only
};

struct Block {
  std::byte* dst;
  const std::byte* src;
  int64_t rows;
  int64_t cols;
  int64_t prefetch;  // where a row starts to prefetch, in bytes from its first input
};

// Copies a block with the strides of `params`, whose extents it ignores.
using CopyKernel = void (*)(const CopyParams& params, const Block& block);

// How many bytes further on a run prefetches, on each side.
struct Lead {
  int64_t src = 0;
  int64_t dst = kLeadBytes;
};

// A memcpy that prefetches as much as it copies.
using RunKernel = void (*)(std::byte* dst, const std::byte* src, int64_t size, Lead lead);

// The address need not be valid.
inline void Prefetch(const std::byte* base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): as a pointer, it could not leave its object.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

// Moves one element at a time, so it takes any width and any strides.
CopyKernel ElementKernel(const CopyParams& params);

// Vector kernels for the best instruction set of this CPU. The arrays hold nulls if it has no
// vectors.
struct VectorKernels {
  // By number of loads, less one. Columns are adjacent in the output.
  std::array<CopyKernel, kMaxShuffleLoads> shuffle;
  // By log2 of the width. Rows are adjacent in the input and columns in the output, and both
  // fill a vector at least once.
  std::array<CopyKernel, 4> transpose;
  RunKernel copy;
  // Its stores bypass the cache, which saves reading each line before it is written.
  RunKernel stream;
};
const VectorKernels& GetVectorKernels();

// Other threads may not see what `stream` has written until its thread has called this.
void FlushStreams();

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_COPY_KERNEL_H_
