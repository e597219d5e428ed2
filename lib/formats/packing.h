// The attributes by which the CF conventions pack numbers, as xarray reads them.
#ifndef RESTRIDE_FORMATS_PACKING_H_
#define RESTRIDE_FORMATS_PACKING_H_

#include <memory>

#include "restride/stored.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

// Null if `attributes` is, or has none of those. In a format that `has_single_attributes`, a number
// that float32 can hold is taken to be one.
std::shared_ptr<const Packing> PackingOf(const Attributes* attributes, Dtype dtype,
                                         bool has_single_attributes);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_PACKING_H_
