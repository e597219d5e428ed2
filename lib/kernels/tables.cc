// Highway compiles this file once for each instruction set.
#include "kernels/tables.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tables.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "kernels/colour-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_AVX3_DL

// Highway 1.0 has no name for VBMI's lookup among 128 bytes.
class VectorTable {
 public:
  explicit VectorTable(const uint8_t* table) {
    for (int64_t i = 0; i < 4; ++i) quarters_[i] = hn::LoadU(ByteTag(), table + (64 * i));
  }

  HWY_INLINE Bytes operator()(Bytes index) const {
    const Bytes low{_mm512_permutex2var_epi8(quarters_[0].raw, index.raw, quarters_[1].raw)};
    const Bytes high{_mm512_permutex2var_epi8(quarters_[2].raw, index.raw, quarters_[3].raw)};
    return hn::IfThenElse(hn::MaskFromVec(index), high, low);
  }

 private:
  Bytes quarters_[4];
};

#elif HWY_TARGET == HWY_AVX2

// A shuffle looks among 16 bytes, and gives 0 for a negative index. So each row of 16 holds how it
// differs from the one before, and an index collects the rows up to its own, in its half.
class VectorTable {
 public:
  explicit VectorTable(const uint8_t* table) {
    for (int64_t i = 0; i < 16; ++i) rows_[i] = hn::LoadDup128(ByteTag(), table + (16 * i));
    for (int i = 15; i > 0; --i) {
      if (i != 8) rows_[i] = hn::Xor(rows_[i], rows_[i - 1]);
    }
  }

  HWY_INLINE Bytes operator()(Bytes index) const {
    Bytes rest = hn::And(index, EveryByte(127));
    Bytes low = EveryByte(0);
    Bytes high = EveryByte(0);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      low = hn::Xor(low, hn::TableLookupBytesOr0(rows_[i], rest));
      high = hn::Xor(high, hn::TableLookupBytesOr0(rows_[8 + i], rest));
      rest = hn::Sub(rest, EveryByte(16));
    }
    return hn::IfThenElse(hn::TestBit(index, EveryByte(128)), high, low);
  }

 private:
  Bytes rows_[16];
};

#endif

// The channels are a constant for the compiler, unless kChannels is 0.
template <int kChannels>
void LookUpEach(const uint8_t* HWY_RESTRICT in, uint8_t* HWY_RESTRICT out, int64_t pixels,
                int64_t given, const uint8_t* HWY_RESTRICT tables) {
  const int64_t channels = kChannels > 0 ? kChannels : given;
  for (int64_t at = 0; at < pixels * channels; at += channels) {
    for (int64_t c = 0; c < channels; ++c) out[at + c] = tables[(c * kLevels) + in[at + c]];
  }
}

void LookUpLoop(const uint8_t* in, uint8_t* out, int64_t pixels, int64_t channels,
                const uint8_t* tables) {
  // Narrower vectors are no quicker than single bytes.
#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_AVX2
  if (channels == 1 && pixels >= kByteLanes) {
    const VectorTable table(tables);
    InVectors(pixels, [&](int64_t at) HWY_ATTR {
      hn::StoreU(table(hn::LoadU(ByteTag(), in + at)), ByteTag(), out + at);
    });
    return;
  }
  if (channels == 3 && pixels >= kByteLanes) {
    const VectorTable red(tables);
    const VectorTable green(tables + kLevels);
    const VectorTable blue(tables + (2 * kLevels));
    InVectors(pixels, [&](int64_t at) HWY_ATTR {
      const RgbBytes old = LoadRgb(in + (3 * at));
      StoreRgb({red(old.r), green(old.g), blue(old.b)}, out + (3 * at));
    });
    return;
  }
#endif
  const auto each = channels == 1 ? LookUpEach<1> : (channels == 3 ? LookUpEach<3> : LookUpEach<0>);
  each(in, out, pixels, channels, tables);
}

void CountExtremesLoop(const uint8_t* in, int64_t pixels, int64_t channels, int64_t* histograms) {
  const hn::ScalableTag<uint8_t> tag;
  constexpr int64_t kLanes = hn::MaxLanes(tag);
  constexpr int64_t kPlaces = 3 * kLanes;  // so that each keeps to one channel
  std::array<uint8_t, kPlaces> least;
  std::array<uint8_t, kPlaces> greatest{};
  least.fill(255);
  const int64_t size = pixels * channels;
  int64_t at = 0;
  for (; at + kPlaces <= size; at += kPlaces) {
    for (int64_t i = 0; i < kPlaces; i += kLanes) {
      const auto bytes = hn::LoadU(tag, in + at + i);
      hn::StoreU(hn::Min(bytes, hn::LoadU(tag, &least[i])), tag, &least[i]);
      hn::StoreU(hn::Max(bytes, hn::LoadU(tag, &greatest[i])), tag, &greatest[i]);
    }
  }
  for (int64_t i = 0; i < size - at; ++i) {
    least[i] = std::min(least[i], in[at + i]);
    greatest[i] = std::max(greatest[i], in[at + i]);
  }
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t i = c + channels; i < kPlaces; i += channels) {
      least[c] = std::min(least[c], least[i]);
      greatest[c] = std::max(greatest[c], greatest[i]);
    }
    ++histograms[(c * kLevels) + least[c]];
    ++histograms[(c * kLevels) + greatest[c]];
  }
}

}  // namespace
}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(LookUpLoop);
HWY_EXPORT(CountExtremesLoop);

void LookUp(const uint8_t* in, uint8_t* out, int64_t pixels, int64_t channels,
            const uint8_t* tables) {
  HWY_DYNAMIC_DISPATCH(LookUpLoop)(in, out, pixels, channels, tables);
}

void CountLevels(const uint8_t* in, int64_t pixels, int64_t channels, int64_t* histograms) {
  // Neighbours are often equal, and would wait for each other at one counter. The padding keeps
  // their counters from lying a multiple of 4 KiB apart, which a CPU takes for the same place.
  constexpr int64_t kPlaces = 12;
  uint32_t counts[kPlaces][kLevels + 16] = {};
  const int64_t size = pixels * channels;
  int64_t at = 0;
  for (; at + kPlaces <= size; at += kPlaces) {
#pragma GCC unroll 12
    for (int64_t i = 0; i < kPlaces; ++i) ++counts[i][in[at + i]];
  }
  for (int64_t i = 0; at + i < size; ++i) ++counts[i][in[at + i]];
  for (int64_t i = 0; i < kPlaces; ++i) {
    int64_t* const histogram = histograms + (i % channels * kLevels);
    for (int64_t level = 0; level < kLevels; ++level) histogram[level] += counts[i][level];
  }
}

void CountExtremes(const uint8_t* in, int64_t pixels, int64_t channels, int64_t* histograms) {
  HWY_DYNAMIC_DISPATCH(CountExtremesLoop)(in, pixels, channels, histograms);
}

}  // namespace restride::internal
#endif
