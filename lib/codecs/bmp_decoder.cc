#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <vector>

#include "base/errors.h"
#include "codecs/decoding.h"

namespace restride::internal {
namespace {

constexpr int64_t kBmpFileHeaderBytes = 14;
constexpr int64_t kBmpPixelsAtOnce = 4096;

using BmpMasks = std::array<uint32_t, 4>;  // of red, green, blue and alpha

struct BmpFile {
  PictureHeader header;
  bool is_top_down = false;
  int64_t depth = 0;  // bits of a pixel
  BmpMasks masks{};
  std::array<Rgba, 256> palette{};
};

absl::Status UnsupportedBmp(std::string_view what) {
  return Error(Reason::kFileUnreadable, "a BMP with %s is not supported; convert this one to PNG",
               what);
}

// One run of at most 8 bits, within the pixel.
bool IsBmpField(uint32_t mask, int64_t depth) {
  if (mask == 0 || (uint64_t{mask} >> depth) != 0) return false;
  const uint32_t most = mask >> std::countr_zero(mask);
  return most <= 255 && std::has_single_bit(most + 1);
}

// They have the same place whether they end the header or follow it.
absl::Status ReadBmpMasks(PictureInput& input, int64_t info_bytes, BmpFile& bmp) {
  const int64_t count = info_bytes >= 56 && bmp.depth == 32 ? 4 : 3;
  ASSIGN_OR_RETURN(const std::string_view bytes, input.At(kBmpFileHeaderBytes + 40, 4 * count));
  bmp.masks = {};
  for (int64_t c = 0; c < count; ++c) bmp.masks[c] = LittleEndian(bytes.substr(4 * c, 4));
  if (bmp.depth == 32 && bmp.masks == BmpMasks{}) bmp.masks = {0xFF0000, 0xFF00, 0xFF, 0xFF000000};
  bmp.header.channels = bmp.masks[3] == 0 ? 3 : 4;
  for (int64_t c = 0; c < bmp.header.channels; ++c) {
    if (bmp.depth <= 8 || !IsBmpField(bmp.masks[c], bmp.depth))
      return UnsupportedBmp("these bit fields");
  }
  return absl::OkStatus();
}

absl::Status ReadBmpPalette(PictureInput& input, int64_t offset, int64_t colors,
                            int64_t entry_bytes, BmpFile& bmp) {
  const int64_t used = std::min<int64_t>(colors, 256);
  ASSIGN_OR_RETURN(const std::string_view bytes, input.At(offset, used * entry_bytes));
  const auto* entry = reinterpret_cast<const uint8_t*>(bytes.data());
  bmp.palette.fill({0, 0, 0, 255});
  bool is_grey = true;  // black and white, or every index its own grey
  for (int64_t i = 0; i < used; ++i, entry += entry_bytes) {
    bmp.palette[i] = {entry[2], entry[1], entry[0], 255};
    const auto grey = static_cast<uint8_t>(colors == 2 ? 255 * i : i);
    is_grey = is_grey && bmp.palette[i] == Rgba{grey, grey, grey, 255};
  }
  for (int64_t i = used; is_grey && i < 256; ++i) std::fill_n(bmp.palette[i].begin(), 3, i);
  bmp.header.channels = 1;
  bmp.header.palette_indices = !is_grey;
  return absl::OkStatus();
}

absl::StatusOr<BmpFile> ReadBmpFile(PictureInput& input) {
  ASSIGN_OR_RETURN(std::string_view bytes, input.At(0, kBmpFileHeaderBytes + 4));
  const auto field = [&bytes](size_t offset, size_t size) {
    return LittleEndian(bytes.substr(offset, size));
  };
  const int64_t info_bytes = field(14, 4);
  const bool is_os2 = info_bytes == 12;
  ASSIGN_OR_RETURN(bytes, input.At(0, kBmpFileHeaderBytes + (is_os2 ? 12 : 40)));
  const int64_t stated_offset = field(10, 4);
  const int64_t width = is_os2 ? field(18, 2) : static_cast<int32_t>(field(18, 4));
  const int64_t height = is_os2 ? field(20, 2) : static_cast<int32_t>(field(22, 4));
  const int64_t depth = field(is_os2 ? 24 : 28, 2);
  const int64_t compression = is_os2 ? 0 : field(30, 4);
  const int64_t stated_colors = is_os2 ? 0 : field(46, 4);

  if (compression == 1 || compression == 2) return UnsupportedBmp("RLE compression");
  if (compression != 0 && compression != 3) {
    return UnsupportedBmp(absl::StrFormat("compression %d", compression));
  }
  if (depth != 1 && depth != 4 && (depth % 8 != 0 || depth == 0 || depth > 32)) {
    return UnsupportedBmp(absl::StrFormat("%d bits a pixel", depth));
  }
  if (width <= 0 || height == 0) {
    return DamagedPicture(PictureFormat::kBmp, "its width or height is out of range");
  }
  BmpFile bmp = {
      .header = {.height = std::abs(height), .width = width, .channels = 3},
      .is_top_down = height < 0,
      .depth = depth,
      .masks = depth == 16 ? BmpMasks{0x7C00, 0x3E0, 0x1F} : BmpMasks{0xFF0000, 0xFF00, 0xFF}};
  const int64_t header_end = kBmpFileHeaderBytes + info_bytes;
  int64_t tables_end = header_end;
  if (compression == 3) {
    RETURN_IF_ERROR(ReadBmpMasks(input, info_bytes, bmp));
    if (info_bytes == 40) tables_end += 12;
  } else if (depth <= 8) {
    const int64_t colors = stated_colors != 0 ? stated_colors : 1 << depth;
    const int64_t entry_bytes = is_os2 ? 3 : 4;
    RETURN_IF_ERROR(ReadBmpPalette(input, header_end, colors, entry_bytes, bmp));
    tables_end += colors * entry_bytes;
  }
  // Some programs leave the offset out, or forget the palette.
  const bool is_stated = stated_offset != 0 && (stated_offset != header_end || depth > 8);
  bmp.header.data_offset = is_stated ? stated_offset : tables_end;
  return bmp;
}

// Gives each of `count` pixels a byte for each channel. The first starts `bit` bits into `src`.
void UnpackBmpPixels(const BmpFile& bmp, std::string_view src, int64_t bit, int64_t count,
                     uint8_t* dst) {
  const int64_t depth = bmp.depth;
  const auto* const bytes = reinterpret_cast<const uint8_t*>(src.data());
  if (depth <= 8) {
    for (int64_t i = 0; i < count; ++i, bit += depth) {
      dst[i] = (bytes[bit / 8] >> (8 - depth - (bit % 8))) & ((1 << depth) - 1);
    }
    return;
  }
  const int64_t step = depth / 8;
  const int64_t channels = bmp.header.channels;
  for (int64_t c = 0; c < channels; ++c) {
    const int shift = std::countr_zero(bmp.masks[c]);
    const int64_t most = bmp.masks[c] >> shift;
    if (most == 255 && shift % 8 == 0) {
      for (int64_t i = 0; i < count; ++i) dst[(i * channels) + c] = bytes[(i * step) + (shift / 8)];
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      dst[(i * channels) + c] =
          ((LittleEndian(src.substr(i * step, step)) >> shift) & most) * 255 / most;
    }
  }
}

}  // namespace

absl::StatusOr<PictureHeader> ReadBmpHeader(PictureInput& input) {
  ASSIGN_OR_RETURN(const BmpFile bmp, ReadBmpFile(input));
  return bmp.header;
}

absl::Status DecodeBmp(PictureInput& input, const PictureHeader& header,
                       const PictureTarget& target, PollStop poll) {
  ASSIGN_OR_RETURN(const BmpFile bmp, ReadBmpFile(input));
  if (!FitsHeader(bmp.header, header)) return ChangedPicture(PictureFormat::kBmp);
  const int64_t row_bits = header.width * bmp.depth;
  const int64_t stride = (row_bits + 31) / 32 * 4;
  // The last row needs no padding.
  if (bmp.header.data_offset + ((header.height - 1) * stride) + ((row_bits + 7) / 8) >
      input.size()) {
    return TruncatedPicture(PictureFormat::kBmp);
  }
  SampleLayout layout = {.kind = SampleLayout::Kind::kIndexed,
                         .channels = bmp.header.channels,
                         .transparent = {},
                         .palette = bmp.palette.data()};
  if (bmp.depth > 8) {
    layout.kind = layout.channels == 3 ? SampleLayout::Kind::kRgb : SampleLayout::Kind::kRgba;
  }
  std::vector<uint8_t> samples(kBmpPixelsAtOnce * layout.channels);
  const PictureBox& box = target.box;
  const int64_t first = bmp.is_top_down ? box.top : header.height - box.top - box.height;
  for (int64_t row = first; row < first + box.height; ++row) {
    for (int64_t x = box.left; x < box.left + box.width; x += kBmpPixelsAtOnce) {
      RETURN_IF_ERROR(poll());
      const int64_t count = std::min(kBmpPixelsAtOnce, box.left + box.width - x);
      const int64_t bit = x * bmp.depth;
      ASSIGN_OR_RETURN(const std::string_view bytes,
                       input.At(bmp.header.data_offset + (row * stride) + (bit / 8),
                                ((bit % 8) + (count * bmp.depth) + 7) / 8));
      UnpackBmpPixels(bmp, bytes, bit % 8, count, samples.data());
      WriteToTarget(layout, header, samples.data(), bmp.is_top_down ? row : header.height - 1 - row,
                    x, count, target);
    }
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
