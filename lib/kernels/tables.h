// Tables of bytes, and the counts that some are made from. The bytes are `pixels` times `channels`,
// interleaved. A kernel touches no others, and its input and output must not overlap.
#ifndef RESTRIDE_KERNELS_TABLES_H_
#define RESTRIDE_KERNELS_TABLES_H_

#include <cstdint>

namespace restride::internal {

// The entries of a table or a histogram. Those of several channels lie end to end.
inline constexpr int64_t kLevels = 256;

void LookUp(const uint8_t* in, uint8_t* out, int64_t pixels, int64_t channels,
            const uint8_t* tables);

// Adds to the histograms of 1 or 3 channels, from fewer than 2^32 pixels.
void CountLevels(const uint8_t* in, int64_t pixels, int64_t channels, int64_t* histograms);

// Much quicker: counts only each channel's least and greatest value, once. There is a pixel.
void CountExtremes(const uint8_t* in, int64_t pixels, int64_t channels, int64_t* histograms);

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_TABLES_H_
