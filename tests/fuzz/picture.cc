#include "codecs/picture.h"

#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/fuzz/targets.h"

namespace restride::fuzz {
namespace {

using internal::PictureBox;

// Mends a PNG's checksums, or few mutations would get past them.
std::string WithChecksums(std::string file) {
  auto* const bytes = reinterpret_cast<uint8_t*>(file.data());
  for (size_t at = 8; file.starts_with("\x89PNG") && at + 12 <= file.size();) {
    size_t length = 0;
    for (int i = 0; i < 4; ++i) length = (length << 8) | bytes[at + i];
    if (length > file.size() - at - 12) break;
    const uLong sum = crc32(0, bytes + at + 4, length + 4);
    at += 12 + length;
    for (int i = 0; i < 4; ++i) bytes[at - 1 - i] = sum >> (8 * i);
  }
  return file;
}

}  // namespace

// The input's length chooses the mode, the draft of a JPEG, and the crop, which must equal that
// part of the whole.
bool Picture(std::string_view input) {
  const std::string file = WithChecksums(std::string(input));
  const int64_t size = std::ssize(file);
  const auto read = [&](int64_t offset, absl::Span<std::byte> out) {
    if (offset < 0 || offset + std::ssize(out) > size) std::abort();
    file.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
    return absl::OkStatus();
  };
  auto header =
      ReadPictureHeader(read, size, static_cast<internal::PictureMode>(size % 4), 1 << 16);
  if (!header.ok()) return false;
  while (header->format == internal::PictureFormat::kJpeg && header->halvings < size / 4 % 4) {
    header = Halved(*header);
  }
  const int64_t pixel = header->channels * ItemSize(header->dtype);
  // Each starts with other bytes, so that one left unwritten shows.
  const auto decode = [&](const PictureBox& box, uint8_t dirt) {
    std::vector<std::byte> out(box.height * box.width * pixel, std::byte{dirt});
    if (!DecodePicture(read, *header, box, out.data(), box.width * pixel, absl::OkStatus).ok()) {
      out.clear();
    }
    return out;
  };
  PictureBox box = {size / 3 % header->height, size / 5 % header->width};
  box.height = 1 + (size / 7 % (header->height - box.top));
  box.width = 1 + (size / 2 % (header->width - box.left));
  const auto crop = decode(box, 1);
  const auto whole = decode({0, 0, header->height, header->width}, 2);
  if (whole.empty()) return false;
  if (crop.empty()) std::abort();
  for (int64_t y = 0; y < box.height; ++y) {
    const std::byte* const row = &crop[y * box.width * pixel];
    const std::byte* const same = &whole[(((box.top + y) * header->width) + box.left) * pixel];
    if (!std::equal(row, row + (box.width * pixel), same)) std::abort();
  }
  return true;
}

}  // namespace restride::fuzz
