// Highway compiles this file once for each instruction set.
#include <algorithm>
#include <cstring>

#include "kernels/copy_kernel.h"
#include "kernels/staged_tiles.h"
#include "kernels/wide_kernels.h"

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

void Copy(std::byte* dst, const std::byte* src, int64_t size, Lead /*lead*/) {
  std::memcpy(dst, src, size);
}

const VectorKernels* Kernels() {
  static constexpr VectorKernels kKernels = {.instruction_set = "no vectors",
                                             .shuffle = {},
                                             .transpose = {},
                                             .copy = Copy,
                                             .stream = Copy};
  return &kKernels;
}

RelayKernel Relay() { return nullptr; }

#else

namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::Full128<uint8_t>;

HWY_INLINE hn::Vec<Bytes> LoadBytes(const void* from) {
  return hn::LoadU(Bytes(), static_cast<const uint8_t*>(from));
}

HWY_INLINE void StoreBytes(hn::Vec<Bytes> bytes, void* to) {
  hn::StoreU(bytes, Bytes(), static_cast<uint8_t*>(to));
}

// Shuffles work within 16 bytes, so a wider register does two vectors at once.
using Pair = hn::CappedTag<uint8_t, 2 * kVectorBytes>;

template <int kLoads>
struct Assembler {
  HWY_INLINE explicit Assembler(const Shuffle& shuffle) {
    for (int i = 0; i < kLoads; ++i) {
      masks[i] = hn::LoadDup128(Pair(), shuffle.masks[i].data());
      offsets[i] = shuffle.load_offsets[i];
    }
  }

  HWY_INLINE void One(std::byte* dst, const std::byte* src) const {
    auto bytes = hn::Zero(Bytes());
    for (int i = 0; i < kLoads; ++i) {
#if HWY_MAX_BYTES > 16
      const auto mask = hn::LowerHalf(Bytes(), masks[i]);
#else
      const auto mask = masks[i];
#endif
      bytes = hn::Or(bytes, hn::TableLookupBytesOr0(LoadBytes(src + offsets[i]), mask));
    }
    StoreBytes(bytes, dst);
  }

  HWY_INLINE void Two(std::byte* dst, int64_t dst_step, const std::byte* src,
                      int64_t src_step) const {
#if HWY_MAX_BYTES > 16
    if constexpr (kLoads > 1) {
      auto bytes = hn::Zero(Pair());
      for (int i = 0; i < kLoads; ++i) {
        const auto loaded = hn::Combine(Pair(), LoadBytes(src + src_step + offsets[i]),
                                        LoadBytes(src + offsets[i]));
        bytes = hn::Or(bytes, hn::TableLookupBytesOr0(loaded, masks[i]));
      }
      StoreBytes(hn::LowerHalf(Bytes(), bytes), dst);
      StoreBytes(hn::UpperHalf(Bytes(), bytes), dst + dst_step);
      return;
    }
#endif
    One(dst, src);
    One(dst + dst_step, src + src_step);
  }

  hn::Vec<Pair> masks[kLoads];
  int64_t offsets[kLoads];
};

template <int kLoads>
void ShuffleRows(const CopyParams& params, const Block& block) {
  const auto [dst, src, rows, cols, prefetch] = block;
  const Shuffle& shuffle = params.shuffle;
  const Assembler<kLoads> assemble(shuffle);
  const Dim row = params.row;
  const Dim col = params.col;
  const int64_t step = shuffle.cols;
  const int64_t prefetch_step = params.prefetch_step;
  const int64_t output_lead = params.output_lead;
  const int64_t line_step = 4 * step * prefetch_step / kLoads;
  const int64_t last = cols - shuffle.reach;  // the last column at which a vector may start

  for (int64_t r = 0; r < rows; ++r) {
    std::byte* to = dst + (r * row.dst);
    const std::byte* from = src + (r * row.src);
    int64_t c = 0;
    if (last >= 0) {
      for (; c + (3 * step) <= last; c += 4 * step) {
        // Four vectors take about a line of input for each load.
        for (int i = 0; i < kLoads; ++i) {
          Prefetch(from, prefetch + (c * prefetch_step) + (i * line_step));
        }
        Prefetch(to, (c * col.dst) + output_lead);
        for (const int64_t at : {c, c + (2 * step)}) {
          assemble.Two(to + (at * col.dst), step * col.dst, from + (at * col.src), step * col.src);
        }
      }
      Prefetch(to, (c * col.dst) + output_lead);
      for (; c < last; c += step) {
        Prefetch(from, prefetch + (c * prefetch_step));
        assemble.One(to + (c * col.dst), from + (c * col.src));
      }
      // This one overlaps its predecessor, which leaves few columns or none for the loop below.
      if (c < last + step) assemble.One(to + (last * col.dst), from + (last * col.src));
      c = last + step;
    }
    for (; c < cols; ++c) {
      for (int64_t b = 0; b < col.dst; ++b) {
        to[(c * col.dst) + b] = from[(c * col.src) + shuffle.byte_offsets[b]];
      }
    }
  }
}

// Fills each 16 bytes of a register from its own place.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadApart(Tag tag, const std::byte* from, int64_t distance) {
  if constexpr (hn::MaxLanes(tag) == kVectorBytes) {
    return LoadBytes(from);
  } else {
    const hn::Half<Tag> half;
    const int64_t upper = distance * static_cast<int64_t>(hn::MaxLanes(half) / kVectorBytes);
    return hn::Combine(tag, LoadApart(half, from + upper, distance),
                       LoadApart(half, from, distance));
  }
}

// Transposes squares with 16 bytes to a side, as many as lie side by side in a register. Each round
// is a perfect shuffle, which rotates the bits of an element's index by one.
template <typename Word, typename Tag>
HWY_INLINE void TransposeSquares(std::byte* dst, int64_t dst_stride, const std::byte* src,
                                 int64_t src_stride) {
  constexpr int kSide = kVectorBytes / sizeof(Word);
  const hn::Repartition<Word, Tag> words;
  hn::Vec<decltype(words)> lines[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i)
    lines[i] = hn::BitCast(words, LoadApart(Tag(), src + (i * src_stride), kSide * src_stride));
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
  for (int i = 0; i < kSide; ++i) {
    hn::StoreU(hn::BitCast(Tag(), lines[i]), Tag(),
               reinterpret_cast<uint8_t*>(dst + (i * dst_stride)));
  }
}

// Walks along the input's lines. Squares at the far edges overlap their neighbours.
template <typename Word, typename Tag>
void TransposeWith(const CopyParams& params, const Block& block) {
  constexpr int64_t kWidth = sizeof(Word);
  constexpr int64_t kRows = kVectorBytes / kWidth;
  constexpr int64_t kCols = hn::MaxLanes(Tag()) / kWidth;
  constexpr int64_t kPerLine = kCacheLine / kWidth;
  const auto [dst, src, rows, cols, prefetch] = block;
  const int64_t dst_stride = params.row.dst;
  const int64_t src_stride = params.col.src;
  const int64_t output_lead = params.output_lead;
  for (int64_t next_col = 0; next_col < cols; next_col += kCols) {
    const int64_t c = std::min(next_col, cols - kCols);
    std::byte* const to = dst + (c * kWidth);
    const std::byte* const from = src + (c * src_stride);
    const bool fetches_output = output_lead != 0 && next_col % kPerLine == 0;
    for (int64_t first = 0; first < rows; first += kPerLine) {
      for (int64_t i = 0; i < kCols; ++i)
        Prefetch(from, prefetch + (i * src_stride) + (first * kWidth));
      for (int64_t next_row = first; next_row < std::min(first + kPerLine, rows);
           next_row += kRows) {
        const int64_t r = std::min(next_row, rows - kRows);
        for (int64_t i = 0; fetches_output && i < kRows; ++i)
          Prefetch(to, ((r + i) * dst_stride) + output_lead);
        TransposeSquares<Word, Tag>(to + (r * dst_stride), dst_stride, from + (r * kWidth),
                                    src_stride);
      }
    }
  }
}

using Widest = hn::CappedTag<uint8_t, kCacheLine>;

// With the widest register that a row fills.
template <typename Word, typename Tag = Widest>
void Transpose(const CopyParams& params, const Block& block) {
  if constexpr (hn::MaxLanes(Tag()) > kVectorBytes) {
    if (block.cols * sizeof(Word) < hn::MaxLanes(Tag())) {
      return Transpose<Word, hn::Half<Tag> >(params, block);
    }
  }
  TransposeWith<Word, Tag>(params, block);
}

HWY_INLINE void CopyLine(std::byte* dst, const std::byte* src) {
  for (size_t i = 0; i < kCacheLine; i += hn::Lanes(Widest())) {
    hn::StoreU(hn::LoadU(Widest(), reinterpret_cast<const uint8_t*>(src) + i), Widest(),
               reinterpret_cast<uint8_t*>(dst) + i);
  }
}

HWY_INLINE void StreamLine(std::byte* dst, const std::byte* src) {
  for (size_t i = 0; i < kCacheLine; i += hn::Lanes(Widest())) {
    hn::Stream(hn::LoadU(Widest(), reinterpret_cast<const uint8_t*>(src) + i), Widest(),
               reinterpret_cast<uint8_t*>(dst) + i);
  }
}

// A load waits for an earlier store to the same place in another page. Where the output lies just
// ahead of the input in that way, a line at a time goes at half the speed.
constexpr int64_t kBurstBytes = 4 * kCacheLine;

HWY_INLINE void StreamBurst(std::byte* dst, const std::byte* src) {
  constexpr size_t kSize = hn::MaxLanes(Widest());
  hn::Vec<Widest> held[kBurstBytes / kSize];
#pragma GCC unroll 16
  for (size_t i = 0; i < std::size(held); ++i)
    held[i] = hn::LoadU(Widest(), reinterpret_cast<const uint8_t*>(src) + (i * kSize));
#pragma GCC unroll 16
  for (size_t i = 0; i < std::size(held); ++i)
    hn::Stream(held[i], Widest(), reinterpret_cast<uint8_t*>(dst) + (i * kSize));
}

// For sizes like ours glibc uses `rep movsb`, which on some CPUs is slow unless the two addresses
// are aligned alike.
void Copy(std::byte* dst, const std::byte* src, int64_t size, Lead lead) {
  if (size < kCacheLine) return static_cast<void>(std::memcpy(dst, src, size));
  const int64_t last = size - kCacheLine;
  const int64_t head = BytesToBoundary(dst, kCacheLine);
  if (head > 0) CopyLine(dst, src);
  for (int64_t at = head; at < last; at += kCacheLine) {
    Prefetch(src, at + lead.src);
    Prefetch(dst, at + lead.dst);
    CopyLine(dst + at, src + at);
  }
  Prefetch(src, last + lead.src);
  Prefetch(dst, last + lead.dst);
  CopyLine(dst + last, src + last);
}

void Stream(std::byte* dst, const std::byte* src, int64_t size, Lead lead) {
  // The two kinds of store must not meet in one line. Edges on a vector's boundary can bypass the
  // cache too, and the CPU joins them to what the next call writes.
  const bool aligned = BytesToBoundary(dst, kVectorBytes) == 0 && size % kVectorBytes == 0;
  const int64_t head = std::min(BytesToBoundary(dst, kCacheLine), size);
  const int64_t end = size - ((size - head) % kCacheLine);
  const auto edge = [&](int64_t from, int64_t to) HWY_ATTR {
    if (!aligned) return static_cast<void>(std::memcpy(dst + from, src + from, to - from));
    for (int64_t at = from; at < to; at += kVectorBytes) {
      hn::Stream(LoadBytes(src + at), Bytes(), reinterpret_cast<uint8_t*>(dst + at));
    }
  };
  Prefetch(src, lead.src);  // a later run's edges may lie on lines of their own
  edge(0, head);
  int64_t at = head;
  for (; at + kBurstBytes <= end; at += kBurstBytes) {
    for (int64_t i = 0; i < kBurstBytes; i += kCacheLine) Prefetch(src, at + i + lead.src);
    StreamBurst(dst + at, src + at);
  }
  for (; at < end; at += kCacheLine) {
    Prefetch(src, at + lead.src);
    StreamLine(dst + at, src + at);
  }
  Prefetch(src, end + lead.src);
  Prefetch(src, size - 1 + lead.src);
  edge(end, size);
}

void RelayStrip(const Strip& strip, Intake& intake, int64_t lines) {
  constexpr int64_t kBufferLead = 8 * kCacheLine;  // it is in the second cache
  // Copies, because a store of bytes could alias them and force reloads.
  const auto [dst, src, rows, size, starts_rows, ends_rows] = strip;
  auto [to, from, runs, run_size, prefetch, done] = intake;
  for (int64_t r = 0; r < rows.extent; ++r) {
    for (int64_t line = 0; line < lines && runs.extent > 0; ++line) {
      const int64_t at = std::min(done, run_size - kCacheLine);
      Prefetch(from, at + prefetch);
      Prefetch(to, at + kBufferLead);
      CopyLine(to + at, from + at);
      done += kCacheLine;
      if (done < run_size || --runs.extent == 0) continue;
      done = 0;
      to += runs.dst;
      from += runs.src;
    }
    std::byte* const row_dst = dst + (r * rows.dst);
    const std::byte* const row_src = src + (r * rows.src);
    const int64_t begin = starts_rows ? 0 : -BytesPastBoundary(row_dst, kCacheLine);
    const int64_t end = ends_rows ? size : size - BytesPastBoundary(row_dst + size, kCacheLine);
    if (starts_rows || ends_rows) {
      Stream(row_dst + begin, row_src + begin, end - begin, {});
      continue;
    }
    for (int64_t at = begin; at < end; at += kCacheLine) StreamLine(row_dst + at, row_src + at);
  }
  intake.dst = to;
  intake.src = from;
  intake.runs.extent = runs.extent;
  intake.done = done;
}

RelayKernel Relay() { return RelayStrip; }

const VectorKernels* Kernels() {
  static const VectorKernels kKernels = {
      .instruction_set = hwy::TargetName(HWY_TARGET),
      .shuffle = {ShuffleRows<1>, ShuffleRows<2>, ShuffleRows<3>, ShuffleRows<4>, ShuffleRows<5>,
                  ShuffleRows<6>, ShuffleRows<7>, ShuffleRows<8>},
      .transpose = {Transpose<uint8_t>, Transpose<uint16_t>, Transpose<uint32_t>,
                    Transpose<uint64_t>},
      .copy = Copy,
      .stream = Stream,
#if HWY_TARGET == HWY_AVX3_DL && defined(__x86_64__)
      .wide_shuffle = &kWideShuffles,
      .reverse_sequences = ReverseSequencesWide,
#endif
  };
  return &kKernels;
}

#endif  // HWY_TARGET == HWY_SCALAR

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(Kernels);
HWY_EXPORT(Relay);

const VectorKernels& GetVectorKernels() { return *HWY_DYNAMIC_DISPATCH(Kernels)(); }

RelayKernel GetRelayKernel() { return HWY_DYNAMIC_DISPATCH(Relay)(); }

void FlushStreams() { hwy::FlushStream(); }

}  // namespace restride::internal
#endif
