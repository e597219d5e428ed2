#include "codecs/samples.h"

#include <cstring>

namespace restride::internal {
namespace {

using SampleKind = SampleLayout::Kind;

struct SampleRow {
  const uint8_t* src;
  int64_t src_step;  // bytes
  int64_t count;
  uint8_t* dst;
  int64_t step;  // pixels
};

template <typename Read>
void WritePixels(PictureMode mode, SampleRow row, Read read) {
  const auto each = [&](int64_t channels, auto write) {
    for (int64_t i = 0; i < row.count; ++i) {
      write(row.dst + (i * row.step * channels), read(row.src + (i * row.src_step)));
    }
  };
  if (mode == PictureMode::kGrey) {
    each(1, [](uint8_t* to, Rgba p) {
      *to = ((p[0] * 19595) + (p[1] * 38470) + (p[2] * 7471) + 0x8000) >> 16;
    });
  } else if (mode == PictureMode::kRgb) {
    each(3, [](uint8_t* to, Rgba p) {
      to[0] = p[0];
      to[1] = p[1];
      to[2] = p[2];
    });
  } else if (mode == PictureMode::kRgbOnWhite) {
    each(3, [](uint8_t* to, Rgba p) {
      for (int c = 0; c < 3; ++c) to[c] = 255 - ((((255U - p[c]) * p[3]) + 127) / 255);
    });
  } else {
    each(4, [](uint8_t* to, Rgba p) { std::memcpy(to, p.data(), p.size()); });
  }
}

void CopySamples(const SampleLayout& layout, SampleRow row) {
  const int64_t flip = layout.sample_bytes - 1;  // to little-endian
  const uint8_t invert = layout.kind == SampleKind::kInvertedCmyk ? 255 : 0;
  if (row.step == 1 && flip == 0 && invert == 0) {
    std::memcpy(row.dst, row.src, row.count * row.src_step);
    return;
  }
  for (int64_t i = 0; i < row.count; ++i) {
    for (int64_t j = 0; j < row.src_step; ++j) {
      row.dst[(i * row.step * row.src_step) + j] =
          row.src[(i * row.src_step) + (j ^ flip)] ^ invert;
    }
  }
}

uint8_t RemoveInk(uint8_t inverted_ink, uint8_t inverted_black) {
  const int product = ((255 - inverted_ink) * inverted_black) + 128;
  return inverted_black - (((product >> 8) + product) >> 8);
}

}  // namespace

void ConvertSamples(const SampleLayout& layout, PictureMode mode, const uint8_t* src, int64_t count,
                    std::byte* dst, int64_t step) {
  const int64_t n = layout.sample_bytes;
  const SampleRow row = {src, layout.channels * n, count, reinterpret_cast<uint8_t*>(dst), step};
  const bool same = (layout.kind == SampleKind::kGrey && mode == PictureMode::kGrey) ||
                    (layout.kind == SampleKind::kRgb && mode == PictureMode::kRgb) ||
                    (layout.kind == SampleKind::kRgba && mode == PictureMode::kRgba);
  if (mode == PictureMode::kUnchanged || (same && n == 1)) {
    CopySamples(layout, row);
    return;
  }
  const auto alpha = [n, key = layout.transparent,
                      channels = layout.channels](const uint8_t* p) -> uint8_t {
    if (!key) return 255;
    for (int64_t c = 0; c < channels; ++c, p += n) {
      if ((n == 1 ? p[0] : (p[0] << 8) | p[1]) != (*key)[c]) return 255;
    }
    return 0;
  };
  switch (layout.kind) {
    case SampleKind::kGrey:
      WritePixels(mode, row, [=](const uint8_t* p) { return Rgba{*p, *p, *p, alpha(p)}; });
      break;
    case SampleKind::kGreyAlpha:
      WritePixels(mode, row, [=](const uint8_t* p) { return Rgba{*p, *p, *p, p[n]}; });
      break;
    case SampleKind::kRgb:
      WritePixels(mode, row, [=](const uint8_t* p) { return Rgba{*p, p[n], p[2 * n], alpha(p)}; });
      break;
    case SampleKind::kRgba:
      WritePixels(mode, row, [=](const uint8_t* p) { return Rgba{*p, p[n], p[2 * n], p[3 * n]}; });
      break;
    case SampleKind::kIndexed:
      WritePixels(mode, row, [palette = layout.palette](const uint8_t* p) { return palette[*p]; });
      break;
    case SampleKind::kInvertedCmyk:
      WritePixels(mode, row, [](const uint8_t* p) {
        return Rgba{RemoveInk(p[0], p[3]), RemoveInk(p[1], p[3]), RemoveInk(p[2], p[3]), 255};
      });
      break;
  }
}

}  // namespace restride::internal
