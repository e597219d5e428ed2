// Storage formats, and torch_npu's rules for inferring them. docs/formats.md states each rule.
// Every function here is thread-safe, and reports a bad argument as INVALID_ARGUMENT.
#ifndef RESTRIDE_FORMAT_H_
#define RESTRIDE_FORMAT_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "restride/shape.h"

namespace restride {

// The numbers are those of the enum restride.v1.Format, not ACL's ids.
enum class Format : uint8_t {
  kNd = 1,
  kNchw,
  kNhwc,
  kNc1hwc0,
  kFractalZ,
  kFractalNz,
  kNcdhw,
  kNdhwc,
  kNdc1hwc0,
  kFractalZ3d,
  kFractalNzBlock2,  // FRACTAL_NZ_C0_2, and so on
  kFractalNzBlock4,
  kFractalNzBlock8,
  kFractalNzBlock16,
  kFractalNzBlock32,
  // MNN's layouts. Tensors convert to and from them, but no inference rule takes them.
  kNc4hw4,
  kC4nhw4,
};

// "NC1HWC0", "FRACTAL_NZ_C0_16" and so on.
std::string_view FormatName(Format format);

// Takes those names in any letter case.
absl::StatusOr<Format> ParseFormat(std::string_view name);

struct FormatPair {
  Format base;
  Format storage;
};

struct InferredFormat {
  FormatPair formats;
  Shape storage_shape;
};

// What a new tensor would record if it were created in the `requested` format.
absl::StatusOr<InferredFormat> InferFormat(const TensorSpec& spec, Format requested);

// The single rules.
Format BaseFormat(const Shape& shape);
absl::StatusOr<FormatPair> FormatUnit(const Shape& shape, Format format);
absl::StatusOr<Format> StorageFormat(const Shape& shape, Format requested);
absl::StatusOr<Shape> StorageShape(const TensorSpec& spec, Format format);
absl::StatusOr<Shape> StorageShapeForConversion(const TensorSpec& spec, Format current);
Format FormatWhenContiguous(Format origin, const Shape& base_shape, const Shape& view_shape,
                            bool has_data);
// True if the tensor has to return to its base format before it can take the new shape.
absl::StatusOr<bool> DefiniteAfterReshape(Format format, const Shape& new_shape);

}  // namespace restride

#endif  // RESTRIDE_FORMAT_H_
