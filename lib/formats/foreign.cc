#include "formats/foreign.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "formats/nifti.h"
#include "formats/npz.h"

namespace restride::internal {
namespace {

using Parsed = absl::StatusOr<std::unique_ptr<Header>>;

// It has no magic number, but starts with its own size, and names its dtype twice.
bool IsAnalyzeHeader(std::string_view start) {
  constexpr int kSize = 348;
  constexpr std::pair<int, int> kBitsOfDatatype[] = {{1, 1},   {2, 8},   {4, 16},  {8, 32},
                                                     {16, 32}, {32, 64}, {64, 64}, {128, 24}};
  if (start.size() < kSize) return false;
  return std::ranges::any_of(std::array{0, 1}, [&](int low) {
    const auto short_at = [&](int offset) {
      return static_cast<uint8_t>(start[offset + low]) +
             (256 * static_cast<uint8_t>(start[offset + 1 - low]));
    };
    const int rank = short_at(40);
    return short_at(2 * low) == kSize && short_at(2 - (2 * low)) == 0 && rank >= 1 && rank <= 7 &&
           std::ranges::count(kBitsOfDatatype, std::pair(short_at(70), short_at(72))) > 0;
  });
}

absl::Status RefusePair(const char* half, const char* kind) {
  return Error(Reason::kFileUnreadable,
               "the file is the %s of %s pair (.hdr and .img); join them with "
               "nibabel.save(nibabel.load(path), 'volume.nii')",
               half, kind);
}

// An AppleDouble file, or a .DS_Store.
bool IsMacMetadata(std::string_view start) {
  using std::string_view_literals::operator""sv;
  return start.starts_with("\0\5\x16\7\0\2\0\0"sv) || start.starts_with("\0\0\0\1Bud1"sv);
}

// "BZh", the level, and the mark of the first block.
bool IsBzip2(std::string_view start) {
  return start.starts_with("BZh") && start.size() > 4 && start.substr(4).starts_with("1AY&SY");
}

bool IsWav(std::string_view start) {
  return (start.starts_with("RIFF") || start.starts_with("RIFX") || start.starts_with("RF64")) &&
         start.size() > 8 && start.substr(8).starts_with("WAVE");
}

bool IsXz(std::string_view start) { return start.starts_with(std::string_view("\3757zXZ\0", 6)); }

// A frame, whose descriptor has two bits that are always clear. pzstd puts its size before it.
bool IsZstd(std::string_view start) {
  if (start.size() > 12 && start.starts_with("P*M\x18\4")) start.remove_prefix(12);
  return start.starts_with("\x28\xB5\x2F\xFD") && start.size() > 4 &&
         (static_cast<uint8_t>(start[4]) & 0x18U) == 0;
}

bool IsWebPage(std::string_view start) {
  const std::string lower = absl::AsciiStrToLower(std::string(start));
  const absl::string_view text =
      absl::StripLeadingAsciiWhitespace(absl::StripPrefix(lower, "\xEF\xBB\xBF"));
  constexpr std::array kStarts = {"<!doctype", "<html",   "<head", "<body", "<meta",
                                  "<title",    "<script", "<!--",  "<?xml"};
  return std::ranges::any_of(kStarts,
                             [text](const char* tag) { return absl::StartsWith(text, tag); });
}

bool IsNetCdf3(std::string_view start) {
  return start.starts_with("CDF\1") || start.starts_with("CDF\2") || start.starts_with("CDF\5");
}

bool IsOldTorchSave(std::string_view start) {
  return start.starts_with('\x80') &&
         start.substr(0, 32).find("\x8a\x0a\x6c\xfc\x9c\x46\xf9") != std::string_view::npos;
}

constexpr FileFormat kForeignFormats[] = {
    {.name = "a Git LFS pointer",
     .is_text = true,
     .recognise = [](std::string_view start) { return start.starts_with("version http"); },
     .refusal = "a Git LFS pointer; fetch the real file"},
    {.name = "a NetCDF-3 file",
     .recognise = IsNetCdf3,
     .refusal = "NetCDF-3; convert it with nccopy -k netCDF-4 old.nc new.nc"},
    {.name = "a MATLAB 5 file",
     .recognise = [](std::string_view start) { return start.starts_with("MATLAB 5.0 MAT-file"); },
     .refusal = "a MATLAB file from before version 7.3; save it again with -v7.3"},
    {.name = "a file from torch.save",
     .recognise = IsOldTorchSave,
     .read = [](const HeaderInput&) -> Parsed { return RefuseTorchSave(); }},
    {.name = "an Analyze header",
     .recognise = IsAnalyzeHeader,
     .read = [](const HeaderInput&) -> Parsed { return RefusePair("header", "an Analyze"); }},
    {.name = "macOS metadata",
     .recognise = IsMacMetadata,
     .refusal = "metadata that macOS keeps beside the real files (AppleDouble or .DS_Store); leave "
                "out .DS_Store and the names that start with ._"},
    {.name = "a web page",
     .is_text = true,
     .recognise = IsWebPage,
     .refusal = "a web page (HTML or XML), such as a failed download leaves; fetch the real file"},
    {.name = "a bzip2 file",
     .recognise = IsBzip2,
     .refusal = "compressed with bzip2; unpack it with bzip2 -d"},
    {.name = "an xz file",
     .recognise = IsXz,
     .refusal = "compressed with xz; unpack it with xz -d"},
    {.name = "a zstd file",
     .recognise = IsZstd,
     .refusal = "compressed with zstd; unpack it with zstd -d"},
    {.name = "a WAV file",
     .recognise = IsWav,
     .refusal = "WAV sound; give the dtype, shape and offset of its samples, which start 8 bytes "
                "after the word \"data\", often at 44"}};

}  // namespace

const FileFormat* FindForeignFormat(std::string_view start) {
  for (const FileFormat& format : kForeignFormats) {
    if (format.recognise(start)) return &format;
  }
  return nullptr;
}

std::optional<std::string> HeaderOfPair(const std::string& path) {
  if (path.ends_with(".img")) return path.substr(0, path.size() - 3) + "hdr";
  if (path.ends_with(".IMG")) return path.substr(0, path.size() - 3) + "HDR";
  return std::nullopt;
}

absl::Status CheckNotVoxelsOf(std::string_view header) {
  if (kNiftiFormat.recognise(header)) return RefusePair("data", "a NIfTI");
  if (IsAnalyzeHeader(header)) return RefusePair("data", "an Analyze");
  return absl::OkStatus();
}

}  // namespace restride::internal
