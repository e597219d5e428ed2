#ifndef RESTRIDE_FORMATS_SAFETENSORS_SAFETENSORS_H_
#define RESTRIDE_FORMATS_SAFETENSORS_SAFETENSORS_H_

#include <string>

#include "formats/file_format.h"

namespace restride::internal {

extern const FileFormat kSafetensorsFormat;

// One tensor, as List would show it. `header` is of this format.
absl::StatusOr<TensorSummary> DescribeSafetensor(const Header& header, const Store& store,
                                                 const std::string& name);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_SAFETENSORS_SAFETENSORS_H_
