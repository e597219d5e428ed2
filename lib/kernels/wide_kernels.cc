#include "kernels/wide_kernels.h"

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <utility>

#define WIDE __attribute__((target("avx512f,avx512bw,avx512vbmi,bmi2")))

namespace restride::internal {
namespace {

WIDE __mmask64 FirstBytes(int64_t count) { return _bzhi_u64(UINT64_MAX, count); }

WIDE __m512i Counting() {
  constexpr int64_t kFirst = 0x0706050403020100;
  constexpr int64_t kNext = 0x0808080808080808;
  return _mm512_set_epi64(kFirst + (7 * kNext), kFirst + (6 * kNext), kFirst + (5 * kNext),
                          kFirst + (4 * kNext), kFirst + (3 * kNext), kFirst + (2 * kNext),
                          kFirst + kNext, kFirst);
}

// A writer takes bytes [skip, size) of a vector whose byte 0 belongs at `to`. The skipped ones are
// those that it was given last.
class CachedWriter {
 public:
  explicit CachedWriter(int64_t lead) : lead_(lead) {}

  void MoveTo(std::byte* /*to*/) {}
  WIDE void Write(std::byte* to, __m512i bytes, int64_t /*skip*/, int64_t size) const {
    Prefetch(to, lead_);
    _mm512_mask_storeu_epi8(to, FirstBytes(size), bytes);
  }
  void Finish() {}

 private:
  const int64_t lead_;
};

// Gathers whole lines in a register, and writes them past the cache.
class StreamingWriter {
 public:
  WIDE explicit StreamingWriter(int64_t /*lead*/) : pending_(_mm512_setzero_si512()) {}

  WIDE void MoveTo(std::byte* to) {
    if (to == AddressAt(line_, filled_)) return;
    Finish();
    foreign_ = filled_ = BytesPastBoundary(to, kCacheLine);
    line_ = static_cast<std::byte*>(const_cast<void*>(AddressAt(to, -filled_)));
  }

  WIDE void Write(std::byte* /*to*/, __m512i bytes, int64_t skip, int64_t size) {
    const __m512i turn =
        _mm512_add_epi8(Counting(), _mm512_set1_epi8(static_cast<char>(skip - filled_)));
    const __m512i turned = _mm512_maskz_permutexvar_epi8(UINT64_MAX, turn, bytes);
    pending_ = _mm512_mask_blend_epi8(FirstBytes(filled_), turned, pending_);
    filled_ += size - skip;
    if (filled_ < kCacheLine) return;
    if (foreign_ == 0) [[likely]] {
      _mm512_stream_si512(reinterpret_cast<__m512i*>(line_), pending_);
    } else {
      _mm512_mask_storeu_epi8(line_, ~FirstBytes(std::exchange(foreign_, 0)), pending_);
    }
    line_ += kCacheLine;
    filled_ -= kCacheLine;
    pending_ = turned;
  }

  WIDE void Finish() const {
    if (filled_ == foreign_) return;
    _mm512_mask_storeu_epi8(line_, FirstBytes(filled_) & ~FirstBytes(foreign_), pending_);
  }

 private:
  __m512i pending_;
  std::byte* line_ = nullptr;
  int64_t filled_ = 0;
  int64_t foreign_ = 0;  // the bytes at the line's start that are not ours
};

template <int kLoads, typename Writer>
WIDE void ShuffleRowsWith(const CopyParams& params, const Block& block) {
  const auto [dst, src, rows, cols, prefetch] = block;
  const Shuffle& shuffle = params.shuffle;
  const Dim row = params.row;
  const Dim col = params.col;
  const int64_t step = shuffle.cols;
  const int64_t size = step * col.dst;
  const int64_t prefetch_step = params.prefetch_step;
  const int64_t last = cols - step;
  __m512i places[kLoads];
  __mmask64 selected[kLoads];
  __mmask64 needed[kLoads];
  int64_t offsets[kLoads];
  for (int i = 0; i < kLoads; ++i) {
    places[i] = _mm512_loadu_si512(shuffle.masks[i].data());
    selected[i] = ~_mm512_movepi8_mask(places[i]);
    needed[i] = shuffle.needed[i];
    offsets[i] = shuffle.load_offsets[i];
  }

  Writer writer(params.output_lead);
  for (int64_t r = 0; r < rows; ++r) {
    std::byte* const to = dst + (r * row.dst);
    const std::byte* const from = src + (r * row.src);
    writer.MoveTo(to);
    const auto shuffle_at = [&](int64_t c, int64_t skip) WIDE {
      __m512i bytes = _mm512_setzero_si512();
      for (int i = 0; i < kLoads; ++i) {
        Prefetch(from, prefetch + (c * prefetch_step) + (offsets[i] - offsets[0]));
        const __m512i loaded =
            _mm512_maskz_loadu_epi8(needed[i], AddressAt(from, (c * col.src) + offsets[i]));
        bytes = _mm512_mask_permutexvar_epi8(bytes, selected[i], places[i], loaded);
      }
      writer.Write(to + (c * col.dst), bytes, skip, size);
    };
    int64_t c = 0;
    for (; c <= last; c += step) shuffle_at(c, 0);
    if (c < cols) shuffle_at(last, (c - last) * col.dst);  // it overlaps the one before
  }
  writer.Finish();
}

template <int kLoads>
void ShuffleRowsWide(const CopyParams& params, const Block& block) {
  if (params.streams) return ShuffleRowsWith<kLoads, StreamingWriter>(params, block);
  ShuffleRowsWith<kLoads, CachedWriter>(params, block);
}

template <typename Writer>
WIDE void ReverseSequencesWith(const Sequences& sequences) {
  const auto [dst, src, rows, width, first, count, lengths, length_step, prefetch, streams] =
      sequences;
  const __m512i mirror =
      _mm512_xor_si512(Counting(), _mm512_set1_epi8(static_cast<char>(kWideVectorBytes - width)));
  const int64_t size = count * width;
  Writer writer(kLeadBytes);
  for (int64_t r = 0; r < rows.extent; ++r) {
    std::byte* const to = dst + (r * rows.dst);
    const std::byte* const from = src + (r * rows.src);
    const int64_t reversed = (lengths[r * length_step] - first) * width;
    writer.MoveTo(to);
    // Masks in place of branches, since no CPU can predict the lengths.
    for (int64_t at = 0; at < size; at += kWideVectorBytes) {
      const int64_t here = std::min<int64_t>(size - at, kWideVectorBytes);
      const int64_t left = std::max<int64_t>(reversed - at, 0);
      const int64_t mirrored = std::min(left, here);
      Prefetch(from, prefetch + (first * width) + at);
      const __m512i straight = _mm512_maskz_loadu_epi8(FirstBytes(here) & ~FirstBytes(mirrored),
                                                       from + (first * width) + at);
      const __m512i backwards = _mm512_maskz_loadu_epi8(~FirstBytes(kWideVectorBytes - mirrored),
                                                        AddressAt(from, left - kWideVectorBytes));
      writer.Write(to + at,
                   _mm512_mask_permutexvar_epi8(straight, FirstBytes(mirrored), mirror, backwards),
                   0, here);
    }
  }
  writer.Finish();
}

}  // namespace

constinit const ShuffleKernels kWideShuffles = {
    ShuffleRowsWide<1>, ShuffleRowsWide<2>, ShuffleRowsWide<3>, ShuffleRowsWide<4>,
    ShuffleRowsWide<5>, ShuffleRowsWide<6>, ShuffleRowsWide<7>, ShuffleRowsWide<8>};

void ReverseSequencesWide(const Sequences& sequences) {
  if (sequences.streams) return ReverseSequencesWith<StreamingWriter>(sequences);
  ReverseSequencesWith<CachedWriter>(sequences);
}

}  // namespace restride::internal

#undef WIDE

#endif  // __x86_64__
