// Highway compiles this file once for each instruction set. The loops are plain ones, which the
// compiler vectorises.
#include "kernels/offsets.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/offsets.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

std::pair<int64_t, int64_t> ExtremesLoop(absl::Span<const int64_t> values) {
  int64_t least = INT64_MAX;
  int64_t greatest = INT64_MIN;
  for (const int64_t value : values) {
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  return {least, greatest};
}

void AddIndicesLoop(absl::Span<int64_t> offsets, const int64_t* indices, int64_t extent,
                    int64_t stride) {
  for (int64_t& offset : offsets) {
    const int64_t index = *indices++;
    offset += (index < 0 ? index + extent : index) * stride;
  }
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(ExtremesLoop);
HWY_EXPORT(AddIndicesLoop);

std::pair<int64_t, int64_t> ExtremesOf(absl::Span<const int64_t> values) {
  return HWY_DYNAMIC_DISPATCH(ExtremesLoop)(values);
}

void AddIndices(absl::Span<int64_t> offsets, const int64_t* indices, int64_t extent,
                int64_t stride) {
  HWY_DYNAMIC_DISPATCH(AddIndicesLoop)(offsets, indices, extent, stride);
}

}  // namespace restride::internal
#endif
