// The table of formats.
#ifndef RESTRIDE_FORMATS_TABLE_H_
#define RESTRIDE_FORMATS_TABLE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/file_format.h"

namespace restride::internal {

// In the order in which they are tried, on files and on folders.
absl::Span<const FileFormat* const> FileFormats();

// A guess, which decides no format.
bool IsNamedAsPicture(std::string_view path);

// Whether it ends with a format's `name_in_folder`.
bool StandsForFolder(std::string_view path);

// The format of a file that starts so, or null.
absl::StatusOr<const FileFormat*> FindFormat(std::string_view path, const StorageFile& file,
                                             std::string_view start);

// The same for a file that is said to be raw data, so null too if it may start so by chance.
absl::StatusOr<const FileFormat*> FindCertainFormat(std::string_view path, const StorageFile& file,
                                                    std::string_view start);

// The same for a member of a tar. Fails if it has none, or one that leads to other files.
absl::StatusOr<const FileFormat*> FindMemberFormat(std::string_view path, const StorageFile& file,
                                                   std::string_view start);

// The error for a file of no format.
absl::Status Unrecognised(std::string_view start, std::string_view path = "");

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_TABLE_H_
