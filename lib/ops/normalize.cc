#include <algorithm>
#include <cstring>

#include "ops/apply.h"

namespace restride::internal {
namespace {

// `count` elements of type Float; a single value repeats.
template <typename Float>
std::vector<std::byte> Rounded(const std::vector<double>& values, size_t count) {
  std::vector<std::byte> bytes(count * sizeof(Float));
  for (size_t i = 0; i < count; ++i) {
    const auto value = static_cast<Float>(values[values.size() == 1 ? 0 : i]);
    std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
  }
  return bytes;
}

absl::Status CheckCount(std::string_view field, int64_t count, std::optional<int> axis,
                        const Shape& shape) {
  if (count == 1 || (axis && count == shape[*axis])) return absl::OkStatus();
  if (!axis) return Invalid("%s has %d values; without an axis it must have 1", field, count);
  return Invalid("%s has %d values; axis %d of shape %s needs 1 or %d", field, count, *axis,
                 ToString(shape), shape[*axis]);
}

}  // namespace

absl::Status Apply(const ops::Normalize& op, Builder& builder) {
  const bool single = builder.dtype() == Dtype::kFloat32;
  if (!single && builder.dtype() != Dtype::kFloat64) {
    return Invalid("the input is %s; cast it to float32 or float64 first",
                   DtypeName(builder.dtype()));
  }
  std::optional<int> axis;
  if (op.axis) {
    ASSIGN_OR_RETURN(axis, CanonicalAxis(*op.axis, builder.rank()));
  }
  RETURN_IF_ERROR(CheckCount("mean", std::ssize(op.mean), axis, builder.shape()));
  RETURN_IF_ERROR(CheckCount("stddev", std::ssize(op.stddev), axis, builder.shape()));
  if (op.mean.empty() || op.stddev.empty()) return absl::OkStatus();  // so is the tensor

  const size_t channels = std::max(op.mean.size(), op.stddev.size());
  const auto rounded = single ? Rounded<float> : Rounded<double>;
  const FloatKernels& kernels = GetFloatKernels();
  return builder.AddStep(
      {.description =
           channels > 1 ? absl::StrFormat("normalize %d channels", channels) : "normalize",
       .result = builder.dtype(),
       .normalize = single ? kernels.normalize_float32 : kernels.normalize_float64,
       .mean = rounded(op.mean, channels),
       .stddev = rounded(op.stddev, channels),
       .per_channel = channels > 1},
      channels > 1 ? axis : std::nullopt);
}

}  // namespace restride::internal
