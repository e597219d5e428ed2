#ifndef RESTRIDE_EXEC_RESAMPLE_PASS_H_
#define RESTRIDE_EXEC_RESAMPLE_PASS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "exec/pass.h"
#include "kernels/resampler.h"

namespace restride::internal {

// Gives an axis that is not empty a new extent of 1 or more. `filter` is for those extents; without
// one, each position shows the nearest. It works in tiles, and holds one for each thread.
std::shared_ptr<const Pass> MakeResamplePass(const TensorSpec& input, int axis, int64_t new_extent,
                                             const std::optional<Resampler>& filter);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_RESAMPLE_PASS_H_
