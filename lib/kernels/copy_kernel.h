// The shape that every copy loop has: rows by columns of opaque elements.
#ifndef RESTRIDE_KERNELS_COPY_KERNEL_H_
#define RESTRIDE_KERNELS_COPY_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace restride::internal {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int kVectorBytes = 16;
inline constexpr int kWideVectorBytes = 64;
inline constexpr int kMaxShuffleLoads = 8;
// About what is in flight between memory and a core, and so how far ahead the input is fetched.
inline constexpr int64_t kPrefetchBytes = 4096;
// A store has to fetch its line first, so kernels prefetch their output too, this far ahead.
inline constexpr int64_t kLeadBytes = 2048;

// One loop of a copy. Strides are in bytes.
struct Dim {
  int64_t extent = 1;
  int64_t dst = 0;
  int64_t src = 0;

  bool operator==(const Dim&) const = default;
};

// How to assemble one vector of output, which holds `cols` whole columns, from a few loads.
struct Shuffle {
  int cols;
  // A vector may load and store a little past its own columns. It stays inside the row while
  // this many columns remain. Wide kernels mask those bytes off instead.
  int reach;
  int loads;
  std::array<int64_t, kMaxShuffleLoads> load_offsets;
  // Where in each load each byte of the vector lies; 0x80 for nowhere.
  std::array<std::array<uint8_t, kWideVectorBytes>, kMaxShuffleLoads> masks;
  std::array<uint64_t, kMaxShuffleLoads> needed;   // a bit for each byte of a load that is used
  std::array<int64_t, kVectorBytes> byte_offsets;  // the source of each byte of one column
};

struct CopyParams {
  int64_t width = 0;  // bytes in an element
  Dim row;
  Dim col;
  int64_t prefetch_step = 0;         // for each column
  int64_t output_lead = kLeadBytes;  // how far ahead of its stores a kernel prefetches
  bool streams = false;              // a wide kernel writes past the cache by itself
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

// Dense rows, whose first `lengths[r * length_step]` elements are read backwards.
struct Sequences {
  std::byte* dst;
  const std::byte* src;  // the start of the first row
  Dim rows;
  int64_t width;  // a power of two, up to a wide vector
  int64_t first;  // the elements of each row that are wanted
  int64_t count;
  const int64_t* lengths;
  int64_t length_step;
  int64_t prefetch;
  bool streams;  // as in CopyParams
};

// Here and in Prefetch, the address need not be valid.
inline const void* AddressAt(const std::byte* base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): as a pointer, it could not leave its object.
  return reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset);
}

// GCC may drop a call that only prefetches, unless it is inlined first.
[[gnu::always_inline]] inline void Prefetch(const std::byte* base, int64_t offset) {
  __builtin_prefetch(AddressAt(base, offset));
}

// A distance to prefetch. It may wrap, as in the plan for a tensor that no memory holds.
inline int64_t Ahead(int64_t steps, int64_t stride) {
  return static_cast<int64_t>(static_cast<uint64_t>(steps) * static_cast<uint64_t>(stride));
}

// `unit` is a power of two.
inline int64_t BytesToBoundary(const std::byte* address, int64_t unit) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) & (unit - 1));
}

inline int64_t BytesPastBoundary(const std::byte* address, int64_t unit) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) & (unit - 1));
}

// By number of loads, less one. Columns are adjacent in the output.
using ShuffleKernels = std::array<CopyKernel, kMaxShuffleLoads>;

// Moves one element at a time, so it takes any width and any strides.
CopyKernel ElementKernel(const CopyParams& params);

// Three loops of a gather, outermost first. Each pick lies at an offset from a table.
struct Picks {
  int64_t width = 0;      // bytes in an element
  int64_t item_size = 0;  // bytes in the unit of the offsets
  Dim row;
  Dim pick;  // its `src` is its step through the table
  Dim col;
};
// `start`, in bytes, is added to each offset. By itself it may lead outside the input.
using PickKernel = void (*)(const Picks& picks, std::byte* dst, const std::byte* src, int64_t start,
                            const int64_t* offsets);
PickKernel ChoosePickKernel(const Picks& picks);

// Vector kernels for the best instruction set of this CPU. The arrays hold nulls if it has no
// vectors.
struct VectorKernels {
  const char* instruction_set;
  ShuffleKernels shuffle;
  // By log2 of the width. Rows are adjacent in the input and columns in the output, and both
  // fill a vector at least once.
  std::array<CopyKernel, 4> transpose;
  RunKernel copy;
  // Its stores bypass the cache, which saves reading each line before it is written.
  RunKernel stream;
  // Both are null unless the CPU can shuffle wide vectors.
  const ShuffleKernels* wide_shuffle = nullptr;
  void (*reverse_sequences)(const Sequences&) = nullptr;
};
const VectorKernels& GetVectorKernels();

// Other threads may not see what `stream` has written until its thread has called this.
void FlushStreams();

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_COPY_KERNEL_H_
