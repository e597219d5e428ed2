// Highway compiles this file once for each instruction set.
#include <algorithm>
#include <cstring>

#include "kernels/copy_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector_kernels.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "hwy/cache_control.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

const VectorKernels* Kernels() {
  static constexpr VectorKernels kNone{};
  return &kNone;
}

#else

namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::Full128<uint8_t>;

HWY_INLINE hn::Vec<Bytes> LoadBytes(const void* from) {
  return hn::LoadU(Bytes(), static_cast<const uint8_t*>(from));
}

HWY_INLINE void StoreBytes(hn::Vec<Bytes> bytes, void* to) {
  hn::StoreU(bytes, Bytes(), static_cast<uint8_t*>(to));
}

template <int kLoads>
HWY_INLINE hn::Vec<Bytes> Assemble(const std::byte* src, const int64_t* offsets,
                                   const hn::Vec<Bytes>* masks) {
  auto bytes = hn::TableLookupBytesOr0(LoadBytes(src + offsets[0]), masks[0]);
  for (int i = 1; i < kLoads; ++i) {
    bytes = hn::Or(bytes, hn::TableLookupBytesOr0(LoadBytes(src + offsets[i]), masks[i]));
  }
  return bytes;
}

template <int kLoads>
void ShuffleRows(const CopyParams& params, std::byte* dst, const std::byte* src, int64_t rows,
                 int64_t cols) {
  const Shuffle& shuffle = params.shuffle;
  hn::Vec<Bytes> masks[kLoads];
  int64_t offsets[kLoads];
  for (int i = 0; i < kLoads; ++i) {
    masks[i] = LoadBytes(shuffle.masks[i].data());
    offsets[i] = shuffle.load_offsets[i];
  }
  const Dim row = params.row;
  const Dim col = params.col;
  const int64_t step = shuffle.cols;
  const int64_t last = cols - shuffle.reach;  // the last column at which a vector may start

  for (int64_t r = 0; r < rows; ++r) {
    std::byte* to = dst + (r * row.dst);
    const std::byte* from = src + (r * row.src);
    int64_t c = 0;
    if (last >= 0) {
      for (; c < last; c += step) {
        StoreBytes(Assemble<kLoads>(from + (c * col.src), offsets, masks), to + (c * col.dst));
      }
      // This one overlaps its predecessor, which leaves few columns or none for the loop below.
      StoreBytes(Assemble<kLoads>(from + (last * col.src), offsets, masks), to + (last * col.dst));
      c = last + step;
    }
    for (; c < cols; ++c) {
      for (int64_t b = 0; b < col.dst; ++b) {
        to[(c * col.dst) + b] = from[(c * col.src) + shuffle.byte_offsets[b]];
      }
    }
  }
}

// Transposes a square with one vector to a side. Each round is a perfect shuffle, which rotates
// the bits of an element's index by one.
template <typename Word>
HWY_INLINE void TransposeSquare(std::byte* dst, int64_t dst_stride, const std::byte* src,
                                int64_t src_stride) {
  constexpr int kSide = kVectorBytes / sizeof(Word);
  const hn::Full128<Word> words;
  hn::Vec<decltype(words)> lines[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) lines[i] = hn::BitCast(words, LoadBytes(src + (i * src_stride)));
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<decltype(words)> mixed[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide; i += 2) {
      mixed[i] = hn::InterleaveLower(words, lines[i / 2], lines[(i + kSide) / 2]);
      mixed[i + 1] = hn::InterleaveUpper(words, lines[i / 2], lines[(i + kSide) / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i)
    StoreBytes(hn::BitCast(Bytes(), lines[i]), dst + (i * dst_stride));
}

// Walks along the input's lines. Squares at the far edges overlap their neighbours.
template <typename Word>
void TransposeBlock(std::byte* dst, int64_t dst_stride, const std::byte* src, int64_t src_stride,
                    int64_t rows, int64_t cols) {
  constexpr int64_t kWidth = sizeof(Word);
  constexpr int64_t kSide = kVectorBytes / kWidth;
  for (int64_t next_col = 0; next_col < cols; next_col += kSide) {
    const int64_t c = std::min(next_col, cols - kSide);
    for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
      const int64_t r = std::min(next_row, rows - kSide);
      TransposeSquare<Word>(dst + (r * dst_stride) + (c * kWidth), dst_stride,
                            src + (c * src_stride) + (r * kWidth), src_stride);
    }
  }
}

template <typename Word>
void Transpose(const CopyParams& params, std::byte* dst, const std::byte* src, int64_t rows,
               int64_t cols) {
  TransposeBlock<Word>(dst, params.row.dst, src, params.col.src, rows, cols);
}

const VectorKernels* Kernels() {
  static constexpr VectorKernels kKernels = {
      .shuffle = {ShuffleRows<1>, ShuffleRows<2>, ShuffleRows<3>, ShuffleRows<4>, ShuffleRows<5>,
                  ShuffleRows<6>, ShuffleRows<7>, ShuffleRows<8>},
      .transpose = {Transpose<uint8_t>, Transpose<uint16_t>, Transpose<uint32_t>,
                    Transpose<uint64_t>},
  };
  return &kKernels;
}

#endif  // HWY_TARGET == HWY_SCALAR

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(Kernels);

const VectorKernels& GetVectorKernels() { return *HWY_DYNAMIC_DISPATCH(Kernels)(); }

}  // namespace restride::internal
#endif
