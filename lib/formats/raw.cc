#include "formats/raw.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "formats/in_place.h"
#include "formats/picture.h"
#include "restride/status.h"

namespace restride::internal {
namespace {

constexpr int64_t kAnyExtent = -1;

// The chosen dtype and shape, with `extent` in place of -1.
TensorSpec WithExtent(const TensorChoice& choice, int64_t extent) {
  TensorSpec spec{*choice.dtype, *choice.raw_shape};
  std::ranges::replace(spec.shape, kAnyExtent, extent);
  return spec;
}

// The same, with the largest extent that fits `bytes`.
TensorSpec Fitted(const TensorChoice& choice, int64_t bytes) {
  return WithExtent(choice, bytes / std::max<int64_t>(*ByteCount(WithExtent(choice, 1)), 1));
}

bool HasElementsOf(const TensorChoice& choice, const StoredTensor& tensor) {
  const int64_t bytes = *ByteCount(tensor.spec);
  const TensorSpec spec = Fitted(choice, bytes);
  return spec.dtype == tensor.spec.dtype && ByteCount(spec).value_or(-1) == bytes;
}

bool IsTurned(const StoredTensor& tensor) {
  return tensor.swapped || !tensor.reversed_axes.empty();
}

bool Describes(const TensorChoice& choice, const StoredTensor& tensor) {
  if (!HasElementsOf(choice, tensor)) return false;
  const TensorSpec spec = Fitted(choice, *ByteCount(tensor.spec));
  if (choice.raw_big_endian && !tensor.big_endian && ItemSize(spec.dtype) > 1) return false;
  if (spec.shape == tensor.spec.shape) return true;
  // Another shape could mean the elements in either order. Grey needs no axis for its channel.
  if (!IsTurned(tensor)) return !tensor.fortran_order;
  return spec.shape == Shape(tensor.spec.shape.begin(), tensor.spec.shape.end() - 1);
}

// The default mode makes RGB of every picture, but a choice may as well describe its own samples.
absl::StatusOr<OpenTensor> OpenOwn(const TensorChoice& choice, const FileFormat& format,
                                   OpenByItsHeader open) {
  absl::StatusOr<OpenTensor> own = open(choice);
  if (IsInterruption(own.status())) return own;
  if (&format != &kPictureFormat || choice.picture.mode != PictureMode::kRgb) return own;
  const Shape& shape = *choice.raw_shape;
  if (own.ok() && !shape.empty() && shape.back() == 3 && Describes(choice, own->tensor)) return own;
  TensorChoice unchanged = choice;
  unchanged.picture.mode = PictureMode::kUnchanged;
  absl::StatusOr<OpenTensor> samples = open(unchanged);
  if (IsInterruption(samples.status())) return samples;
  if (samples.ok() && (!own.ok() || HasElementsOf(choice, samples->tensor))) return samples;
  return own;
}

}  // namespace

absl::Status CheckRawChoice(const TensorChoice& choice) {
  if (!choice.dtype) return Invalid("dtype is missing; a raw file needs one");
  if (choice.raw_offset < 0) {
    return Invalid("offset is %d; it must be 0 or more", choice.raw_offset);
  }
  ASSIGN_OR_RETURN(const int64_t row_bytes, ByteCount(WithExtent(choice, 1)));
  const int64_t unknown = std::ranges::count(*choice.raw_shape, kAnyExtent);
  if (unknown > 1 || (unknown == 1 && row_bytes == 0)) {
    return Invalid("shape is %s; only one extent may be -1, and then no other may be 0",
                   ToString(*choice.raw_shape));
  }
  return absl::OkStatus();
}

absl::StatusOr<OpenTensor> OpenRaw(const std::shared_ptr<const SourceFile>& file,
                                   const TensorChoice& choice) {
  RETURN_IF_ERROR(CheckUnnamed(choice));
  const int64_t bytes = std::max<int64_t>(file->state().size - choice.raw_offset, 0);
  TensorSpec spec = Fitted(choice, bytes);
  if (spec.shape != *choice.raw_shape) {
    const int64_t row_bytes = *ByteCount(WithExtent(choice, 1));
    if (bytes % row_bytes != 0) {
      return Error(Reason::kFileUnreadable,
                   "the file has %d bytes from offset %d, which is %s and %d bytes more; if it is "
                   "still being written, give that shape in place of -1",
                   bytes, choice.raw_offset, ToString(spec), bytes % row_bytes);
    }
  }
  return OpenInPlace(
      file,
      {.spec = std::move(spec), .big_endian = choice.raw_big_endian, .offset = choice.raw_offset},
      Digest(""));
}

absl::StatusOr<OpenTensor> OpenRawOverHeader(const std::shared_ptr<const SourceFile>& file,
                                             const TensorChoice& choice, const FileFormat& format,
                                             OpenByItsHeader open) {
  absl::StatusOr<OpenTensor> own = OpenOwn(choice, format, open);
  const bool as_bytes = choice.dtype == Dtype::kUint8 && !choice.name;
  // Several axes suggest the shape of the data, which must be known before that is ruled out.
  const bool as_flat_bytes = as_bytes && choice.raw_shape->size() == 1;
  if (!own.ok()) {
    // A lack of memory, say, tells nothing about the file, and must not decide what is read.
    const std::string reason = ErrorReason(own.status());
    if (reason != "FILE_UNREADABLE" && reason != "INVALID_REQUEST" && reason != "TENSOR_NOT_FOUND")
      return own;
    if (as_flat_bytes) return OpenRaw(file, choice);
    return Annotate(own.status(), absl::StrFormat("it is %s, not raw data", format.name));
  }
  StoredTensor& tensor = own->tensor;
  if (as_bytes && tensor.spec.dtype == Dtype::kUint8 && *choice.raw_shape == Shape{kAnyExtent}) {
    return Invalid(
        "it is %s that holds %s, so shape -1 could mean that or all its bytes; leave the shape out "
        "for the tensor, or give %d for the bytes",
        format.name, ToString(tensor.spec), file->state().size);
  }
  if (Describes(choice, tensor)) {
    TensorSpec spec = Fitted(choice, *ByteCount(tensor.spec));
    if (spec.shape != tensor.spec.shape) own->chunks.reset();
    tensor.spec = std::move(spec);
    return own;
  }
  // As many bytes as the tensor has elements are meant to be those, unless they are the whole file.
  const bool means_tensor =
      HasElementsOf(choice, tensor) && *ByteCount(tensor.spec) != file->state().size;
  if (tensor.scaling ? as_flat_bytes : as_bytes && !means_tensor) return OpenRaw(file, choice);
  const bool in_place =
      tensor.offset > 0 && !tensor.scaling && own->node->traits().backing != Backing::kBlocks;
  return Invalid(
      "it is %s that holds %s%s%s%s, and its header would be read as data; leave out dtype and "
      "shape%s",
      format.name,
      tensor.big_endian ? "big-endian " : (choice.raw_big_endian ? "little-endian " : ""),
      ToString(tensor.spec), tensor.fortran_order ? " in Fortran order" : "",
      IsTurned(tensor) ? " stored turned" : "",
      in_place ? absl::StrFormat(", or give the offset of the data, %d", tensor.offset) : "");
}

}  // namespace restride::internal
