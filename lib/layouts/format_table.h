#ifndef RESTRIDE_LAYOUTS_FORMAT_TABLE_H_
#define RESTRIDE_LAYOUTS_FORMAT_TABLE_H_

#include <optional>

#include "restride/format.h"

namespace restride::internal {

// False for a number cast to Format that names none.
bool IsKnown(Format format);

// Absent for the formats that torch_npu does not have.
std::optional<Format> BaseOf(Format format);

}  // namespace restride::internal

#endif  // RESTRIDE_LAYOUTS_FORMAT_TABLE_H_
