#include "base/errors.h"
#include "layouts/format_table.h"
#include "layouts/layout.h"
#include "restride/format.h"

namespace restride {
namespace {

absl::StatusOr<Format> AscendBaseOf(Format format) {
  if (!internal::IsKnown(format))
    return internal::Invalid("%d is not a format", static_cast<int>(format));
  if (const std::optional<Format> base = internal::BaseOf(format)) return *base;
  return internal::Invalid(
      "format %s belongs to MNN and has no inference rules; explain a conversion to it to get its "
      "shape",
      FormatName(format));
}

}  // namespace

Format BaseFormat(const Shape& shape) {
  if (shape.size() == 4) return Format::kNchw;
  return shape.size() == 5 ? Format::kNcdhw : Format::kNd;
}

absl::StatusOr<FormatPair> FormatUnit(const Shape& shape, Format format) {
  ASSIGN_OR_RETURN(const Format base, AscendBaseOf(format));
  if (shape.size() == 4 && (format == Format::kNd || base == Format::kNcdhw)) {
    return FormatPair{Format::kNchw, Format::kNchw};
  }
  return FormatPair{base, format};
}

absl::StatusOr<Format> StorageFormat(const Shape& shape, Format requested) {
  ASSIGN_OR_RETURN(const Format base, AscendBaseOf(requested));
  if (shape.empty() || (requested == Format::kFractalNz && shape.size() == 1)) return Format::kNd;
  if (requested == Format::kNcdhw) return BaseFormat(shape);
  if (requested == Format::kNchw && shape.size() != 4) return Format::kNd;
  if (shape == Shape{1} && base == Format::kNd) return Format::kNd;
  return requested;
}

absl::StatusOr<Shape> StorageShape(const TensorSpec& spec, Format format) {
  RETURN_IF_ERROR(AscendBaseOf(format).status());
  TensorSpec logical = spec;
  if (internal::IsFractalNz(format)) logical.shape = internal::LiftToMatrix(spec.shape);
  ASSIGN_OR_RETURN(const internal::Layout layout,
                   internal::LayoutOf(logical, format, std::nullopt));
  // torch_npu takes an NHWC shape to be channels-last already.
  return format == Format::kNhwc ? spec.shape : layout.storage;
}

absl::StatusOr<Shape> StorageShapeForConversion(const TensorSpec& spec, Format current) {
  if (current != Format::kNd) return StorageShape(spec, current);
  return StorageShape({spec.dtype, internal::LiftToMatrix(spec.shape)}, current);
}

Format FormatWhenContiguous(Format origin, const Shape& base_shape, const Shape& view_shape,
                            bool has_data) {
  if (!has_data) return Format::kNd;
  const bool lost_depth = view_shape.size() <= 4 && view_shape.size() != base_shape.size();
  return origin == Format::kNcdhw && lost_depth ? Format::kNchw : origin;
}

absl::StatusOr<bool> DefiniteAfterReshape(Format format, const Shape& new_shape) {
  ASSIGN_OR_RETURN(const Format base, AscendBaseOf(format));
  return (base == Format::kNchw && new_shape.size() >= 5) ||
         (base == Format::kNcdhw && new_shape.size() != 5);
}

absl::StatusOr<InferredFormat> InferFormat(const TensorSpec& spec, Format requested) {
  ASSIGN_OR_RETURN(const Format adjusted, StorageFormat(spec.shape, requested));
  // torch_npu sizes the buffer at this point, so creation fails if that does.
  RETURN_IF_ERROR(StorageShape(spec, adjusted).status());
  ASSIGN_OR_RETURN(const FormatPair formats, FormatUnit(spec.shape, adjusted));
  ASSIGN_OR_RETURN(Shape storage_shape, StorageShape(spec, formats.storage));
  return InferredFormat{formats, std::move(storage_shape)};
}

}  // namespace restride
