// What the operations on pictures, sounds and volumes share.
#ifndef RESTRIDE_OPS_SPATIAL_H_
#define RESTRIDE_OPS_SPATIAL_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "plan/element.h"
#include "restride/ops.h"

namespace restride::internal {

// Whether the last axis, which `count` sizes leave over, can be taken for the channels. Only a
// picture is known to have few: the frames of a sound may have any number of features.
bool EndsInChannels(const Shape& shape, size_t count);

// The `count` axes that are meant. The default never takes a batch for one of those.
absl::StatusOr<std::vector<int>> SpatialAxes(const std::vector<int64_t>& given, size_t count,
                                             const Shape& shape);

// Where the middle `kept` of `extent` positions start: halves go to even if they fit, and towards 0
// if they reach outside, as in torchvision.
inline int64_t StartOfMiddle(int64_t extent, int64_t kept) {
  const int64_t spare = extent - kept;
  return (spare / 2) + (spare % 4 == 3 ? 1 : 0);
}

// Refuses the dtypes that have no RealForm. `advice` ends the message.
absl::Status CheckBlendable(Dtype dtype, std::string_view advice = "");

// What goes where a tensor has nothing: one element, or one for each index of an axis.
struct ChannelFill {
  std::vector<Element> values;
  int channel_axis = -1;  // if there are several
};

// For a field `fill`, whose channels are on the last axis that is not among `axes`.
absl::StatusOr<ChannelFill> ToFill(absl::Span<const ops::Scalar> values, const TensorSpec& tensor,
                                   absl::Span<const int> axes);

}  // namespace restride::internal

#endif  // RESTRIDE_OPS_SPATIAL_H_
