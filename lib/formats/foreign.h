// Formats that are known only so that they can be refused by name.
#ifndef RESTRIDE_FORMATS_FOREIGN_H_
#define RESTRIDE_FORMATS_FOREIGN_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "formats/file_format.h"

namespace restride::internal {

extern const FileFormat kAnalyzeFormat;
extern const FileFormat kBzip2Format;
extern const FileFormat kLfsPointerFormat;
extern const FileFormat kMacMetadataFormat;
extern const FileFormat kNetCdf3Format;
extern const FileFormat kOldMatlabFormat;
extern const FileFormat kOldTorchFormat;
extern const FileFormat kWavFormat;
extern const FileFormat kWebPageFormat;
extern const FileFormat kXzFormat;
extern const FileFormat kZstdFormat;

// The path of the .hdr file that would belong to an .img file. Absent for any other name.
std::optional<std::string> HeaderOfPair(const std::string& path);

// The error for that .img file, if the .hdr file starts as that of an Analyze or NIfTI pair.
absl::Status CheckNotVoxelsOf(std::string_view header);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_FOREIGN_H_
