#include <algorithm>

#include "absl/strings/ascii.h"
#include "codecs/picture.h"

namespace restride::internal {
namespace {

using std::string_view_literals::operator""sv;

bool HasSignature(std::string_view start, size_t offset,
                  std::initializer_list<std::string_view> any) {
  start.remove_prefix(std::min(offset, start.size()));
  return std::ranges::any_of(any,
                             [start](std::string_view text) { return start.starts_with(text); });
}

// Two letters say little, so the length of one of the known headers must follow.
bool StartsAsBmp(std::string_view start) {
  return start.starts_with("BM") && HasSignature(start, 15, {"\0\0\0"sv}) &&
         "\x0C\x28\x34\x38\x40\x6C\x7C"sv.find(start[14]) != std::string_view::npos;
}

// A list of brands follows "ftyp", and AVIF and HEIC may both start it with a general one.
bool StartsAsAvif(std::string_view start) {
  for (size_t offset = 8; offset < kPictureSignatureBytes; offset += 4) {
    if (HasSignature(start, offset, {"avif", "avis"})) return HasSignature(start, 4, {"ftyp"});
  }
  return false;
}

// After two letters, a PPM or PGM has a line of comment, or its width and height.
bool GoesOnAsNetpbm(std::string_view start) {
  if (HasSignature(start, 2, {"\n# ", "\r\n# "})) return true;
  start.remove_prefix(2);
  for (const auto is_next :
       {absl::ascii_isspace, absl::ascii_isdigit, absl::ascii_isspace, absl::ascii_isdigit}) {
    const size_t count = std::ranges::find_if_not(start, is_next) - start.begin();
    if (count == 0) return false;
    start.remove_prefix(count);
  }
  return true;
}

struct PictureKind {
  PictureFormat format;
  std::string_view name;
  bool (*starts)(std::string_view start);
};

constexpr PictureKind kPictureKinds[] = {
    {PictureFormat::kJpeg, "JPEG",
     [](std::string_view s) { return s.starts_with("\xFF\xD8\xFF"); }},
    {PictureFormat::kPng, "PNG",
     [](std::string_view s) { return s.starts_with("\x89PNG\r\n\x1A\n"); }},
    {PictureFormat::kWebp, "WebP",
     [](std::string_view s) { return s.starts_with("RIFF") && HasSignature(s, 8, {"WEBP"}); }},
    {PictureFormat::kGif, "GIF",
     [](std::string_view s) { return HasSignature(s, 0, {"GIF87a", "GIF89a"}); }},
    {PictureFormat::kBmp, "BMP", StartsAsBmp},
    {PictureFormat::kTiff, "TIFF",
     [](std::string_view s) {
       return HasSignature(s, 0, {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv});
     }},
    {PictureFormat::kAvif, "AVIF", StartsAsAvif},
    {PictureFormat::kHeic, "HEIC",
     [](std::string_view s) {
       return HasSignature(s, 4, {"ftyphei", "ftyphev", "ftypmif1", "ftypmsf1"});
     }},
    {PictureFormat::kPpm, "PPM",
     [](std::string_view s) { return HasSignature(s, 0, {"P3", "P6"}) && GoesOnAsNetpbm(s); }},
    {PictureFormat::kPgm, "PGM",
     [](std::string_view s) { return HasSignature(s, 0, {"P2", "P5"}) && GoesOnAsNetpbm(s); }},
};

}  // namespace

std::optional<PictureFormat> RecognizePicture(std::string_view start) {
  for (const PictureKind& kind : kPictureKinds) {
    if (kind.starts(start.substr(0, kPictureSignatureBytes))) return kind.format;
  }
  return std::nullopt;
}

std::string_view PictureFormatName(PictureFormat format) {
  return std::ranges::find(kPictureKinds, format, &PictureKind::format)->name;
}

}  // namespace restride::internal
