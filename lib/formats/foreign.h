// Formats that are known only so that they can be refused by name.
#ifndef RESTRIDE_FORMATS_FOREIGN_H_
#define RESTRIDE_FORMATS_FOREIGN_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "formats/file_format.h"

namespace restride::internal {

// That of a file that starts so, or null.
const FileFormat* FindForeignFormat(std::string_view start);

// The path of the .hdr file that would belong to an .img file. Absent for any other name.
std::optional<std::string> HeaderOfPair(const std::string& path);

// The error for that .img file, if the .hdr file starts as that of an Analyze or NIfTI pair.
absl::Status CheckNotVoxelsOf(std::string_view header);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_FOREIGN_H_
