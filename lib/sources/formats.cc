#include "sources/formats.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "sources/deflated.h"
#include "sources/foreign_formats.h"
#include "sources/hdf5.h"
#include "sources/nifti.h"
#include "sources/npy.h"
#include "sources/npz.h"
#include "sources/picture.h"
#include "sources/safetensors.h"
#include "sources/shard_index.h"
#include "sources/zarr.h"

namespace restride::internal {
namespace {

constexpr const FileFormat* kFormats[] = {
    &kNpyFormat,          &kSafetensorsFormat, &kShardIndexFormat,     &kNpzFormat,
    &kHdf5Format,         &kLfsPointerFormat,  &kPictureFormat,        &kNiftiFormat,
    &kGzippedNiftiFormat, &kNetCdf3Format,     &kOldMatlabFormat,      &kOldTorchFormat,
    &kAnalyzeFormat,      &kMacMetadataFormat, &kWebPageFormat,        &kZarr3Format,
    &kZarr2ArrayFormat,   &kZarr2GroupFormat,  &kZarr2AttributesFormat};

constexpr const FileFormat* kTextFormats[] = {&kShardIndexFormat, &kLfsPointerFormat,
                                              &kWebPageFormat};

// Whether the first segment of a JPEG ends where another starts.
absl::StatusOr<bool> HasSecondJpegSegment(const StorageFile& file, std::string_view start) {
  const size_t marker = start.find_first_not_of('\xFF', 2);
  if (marker == std::string_view::npos || marker + 3 > start.size()) return false;
  const auto byte = [&](size_t index) -> int64_t {
    return static_cast<uint8_t>(start[marker + index]);
  };
  const int64_t end = static_cast<int64_t>(marker) + 1 + (256 * byte(1)) + byte(2);
  if (byte(0) < 0xC0 || end >= file.size()) return false;
  ASSIGN_OR_RETURN(const std::string next, file.ReadString(end, 1));
  return next == "\xFF";
}

// Three signatures have fewer than four bytes, which is few enough for numbers to start so.
absl::StatusOr<bool> IsBeyondChance(const FileFormat* format, const StorageFile& file,
                                    std::string_view start) {
  if (format == &kShardIndexFormat) return start.find("\"weight_map\"") != std::string_view::npos;
  if (format == &kGzippedNiftiFormat) {
    const absl::Status inflated =
        InflateStart(file, {{0, file.size()}}, HeaderInput::kStartBytes).status();
    if (!inflated.ok() && !absl::IsFailedPrecondition(inflated)) return inflated;
    return inflated.ok();
  }
  if (format == &kPictureFormat && RecognizePicture(start) == PictureFormat::kJpeg) {
    // Cameras write segments of the wrong length, but also their names.
    const std::string_view name = start.substr(std::min<size_t>(start.size(), 6), 4);
    if (name == "JFIF" || name == "Exif") return true;
    return HasSecondJpegSegment(file, start);
  }
  return true;
}

bool IsNamedAsPicture(std::string_view path) {
  const std::string name = absl::AsciiStrToLower(std::string(path));
  return name.ends_with(".jpg") || name.ends_with(".jpeg") || name.ends_with(".png");
}

bool IsJsonText(std::string_view start) {
  const auto is_binary = [](uint8_t c) { return c < ' ' && !absl::ascii_isspace(c); };
  return kShardIndexFormat.recognise(start) && std::ranges::none_of(start, is_binary);
}

}  // namespace

absl::Span<const FileFormat* const> FileFormats() { return kFormats; }

absl::StatusOr<const FileFormat*> FindFormat(std::string_view path, const StorageFile& file,
                                             std::string_view start) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (const FileFormat* format : kFormats) {
    if (format->recognise == nullptr && name == format->name_in_folder) return format;
  }
  const auto* const match = std::ranges::find_if(kFormats, [start](const FileFormat* format) {
    return format->recognise != nullptr && format->recognise(start);
  });
  const FileFormat* const by_start = match == std::end(kFormats) ? nullptr : *match;
  // Text may be only what a file has before its signature.
  if (by_start != nullptr && std::ranges::count(kTextFormats, by_start) == 0) return by_start;
  for (const FileFormat* format : kFormats) {
    if (format->search == nullptr) continue;
    ASSIGN_OR_RETURN(const bool found, format->search(file));
    if (found) return format;
  }
  return by_start;
}

absl::StatusOr<const FileFormat*> FindCertainFormat(std::string_view path, const StorageFile& file,
                                                    std::string_view start) {
  ASSIGN_OR_RETURN(const FileFormat* const format, FindFormat(path, file, start));
  ASSIGN_OR_RETURN(const bool certain, IsBeyondChance(format, file, start));
  return certain ? format : nullptr;
}

absl::Status Unrecognised(std::string_view start, std::string_view path) {
  if (IsNamedAsPicture(path)) {
    return Error(Reason::kFileUnreadable, "the file is %s, whatever its name says",
                 start.empty() ? "empty, and no picture" : "neither a JPEG nor a PNG");
  }
  constexpr std::string_view kNone =
      "not a .npy or .safetensors file, nor .npz, HDF5, NIfTI, JPEG or PNG";
  if (IsJsonText(start)) {
    return Error(Reason::kFileUnreadable, "the file is JSON text, and %s", std::string(kNone));
  }
  return Error(Reason::kFileUnreadable,
               "the file is %s; for raw data, give its dtype and shape, where shape=-1 takes the "
               "length from the file",
               std::string(start.size() <= 8
                               ? "empty or truncated: too short for a .npy or .safetensors header"
                               : kNone));
}

}  // namespace restride::internal
