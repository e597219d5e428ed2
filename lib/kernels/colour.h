// Pillow's arithmetic on the colours of pictures. Every instruction set gives the same bits. A
// kernel touches only the bytes that it is given, and its input and output must not overlap.
#ifndef RESTRIDE_KERNELS_COLOUR_H_
#define RESTRIDE_KERNELS_COLOUR_H_

#include <algorithm>
#include <cstdint>

namespace restride::internal {

// A larger factor would change nothing, since this one takes a difference of 1 to the limit.
inline constexpr float kLargestBlendFactor = 255;

inline uint8_t BlendValue(int base, int value, float factor) {
  const float blended = static_cast<float>(base) + (factor * static_cast<float>(value - base));
  return static_cast<uint8_t>(std::clamp(static_cast<int>(blended), 0, 255));
}

// `rgb` holds `pixels` times three bytes, as does `out` but for ToGrey.
void ToGrey(const uint8_t* rgb, uint8_t* out, int64_t pixels);
void BlendFromGrey(const uint8_t* rgb, uint8_t* out, int64_t pixels, float factor);

// A whole turn has 255 steps, though their sum wraps at 256.
void ShiftHue(const uint8_t* rgb, uint8_t* out, int64_t pixels, uint8_t steps);

// For 1 or 3 channels.
int64_t SumOfGrey(const uint8_t* picture, int64_t pixels, int64_t channels);

// Blends `count` bytes of a row from their smoothed values. It also reads their eight neighbours,
// which are `across` and `down` bytes away.
void BlendFromSmooth(const uint8_t* row, uint8_t* out, int64_t count, int64_t across, int64_t down,
                     float factor);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_COLOUR_H_
