#include "formats/table.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "formats/foreign.h"
#include "formats/hdf5/hdf5.h"
#include "formats/nifti.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/picture.h"
#include "formats/safetensors/safetensors.h"
#include "formats/safetensors/shard_index.h"
#include "formats/tar.h"
#include "formats/zarr/zarr.h"

namespace restride::internal {
namespace {

// A tar is first, since it starts with a name, which may look like any signature.
constexpr const FileFormat* kFormats[] = {&kTarFormat,
                                          &kNpyFormat,
                                          &kSafetensorsFormat,
                                          &kShardIndexFormat,
                                          &kNpzFormat,
                                          &kHdf5Format,
                                          &kPictureFormat,
                                          &kNiftiFormat,
                                          &kGzippedNiftiFormat,
                                          &kZarr3Format,
                                          &kZarr2ArrayFormat,
                                          &kZarr2GroupFormat,
                                          &kZarr2AttributesFormat};

bool IsJsonText(std::string_view start) {
  const auto is_binary = [](uint8_t c) { return c < ' ' && !absl::ascii_isspace(c); };
  return kShardIndexFormat.recognise(start) && std::ranges::none_of(start, is_binary);
}

}  // namespace

absl::Span<const FileFormat* const> FileFormats() { return kFormats; }

bool IsNamedAsPicture(std::string_view path) {
  const std::string name = absl::AsciiStrToLower(std::string(path));
  constexpr std::string_view kEndings[] = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp"};
  return std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); });
}

bool StandsForFolder(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return !name.empty() && std::ranges::count(kFormats, name, &FileFormat::name_in_folder) > 0;
}

absl::StatusOr<const FileFormat*> FindFormat(std::string_view path, const StorageFile& file,
                                             std::string_view start) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (const FileFormat* format : kFormats) {
    if (format->recognise == nullptr && name == format->name_in_folder) return format;
  }
  const auto* const match = std::ranges::find_if(kFormats, [start](const FileFormat* format) {
    return format->recognise != nullptr && format->recognise(start);
  });
  const FileFormat* const by_start =
      match == std::end(kFormats) ? FindForeignFormat(start) : *match;
  if (by_start != nullptr && !by_start->is_text) return by_start;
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
  if (format == nullptr || format->is_beyond_chance == nullptr) return format;
  ASSIGN_OR_RETURN(const bool certain, format->is_beyond_chance(file, start));
  return certain ? format : nullptr;
}

absl::StatusOr<const FileFormat*> FindMemberFormat(std::string_view path, const StorageFile& file,
                                                   std::string_view start) {
  ASSIGN_OR_RETURN(const FileFormat* const format, FindFormat(path, file, start));
  if (format == nullptr || format == &kShardIndexFormat) return Unrecognised(start, path);
  if (format->recognise != nullptr && format != &kTarFormat) return format;
  return Error(Reason::kFileUnreadable, "it is %s, which does not open inside a tar; unpack that",
               format->name);
}

absl::Status Unrecognised(std::string_view start, std::string_view path) {
  if (path.ends_with(".tar")) {
    return Error(Reason::kFileUnreadable,
                 "the file does not start with the header of a tar member, so it is empty, cut "
                 "short or no tar");
  }
  if (IsNamedAsPicture(path)) {
    return Error(Reason::kFileUnreadable, "the file is %s, whatever its name says",
                 start.empty() ? "empty, and no picture" : "not a JPEG, PNG, WebP, GIF or BMP");
  }
  constexpr std::string_view kNone =
      "not a .npy or .safetensors file, nor .npz, HDF5, NIfTI or a picture";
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
