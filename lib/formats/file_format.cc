#include "formats/file_format.h"

#include <utility>

#include "base/errors.h"

namespace restride::internal {
namespace {

constexpr int64_t kParsingBytesPerByte = 8;

}  // namespace

absl::StatusOr<std::string> HeaderInput::Read(int64_t size) const {
  if (size > file.size()) {
    return Error(Reason::kFileUnreadable,
                 "the file is truncated: it has %d bytes, and its header alone takes %d",
                 file.size(), size);
  }
  if (size <= std::ssize(start)) return std::string(start.substr(0, size));
  RETURN_IF_ERROR(cover(kParsingBytesPerByte * size));
  return file.ReadString(0, size);
}

TensorSummary Summarise(std::string name, const OpenTensor& opened) {
  const TensorSpec& spec = opened.tensor.spec;
  return {.name = std::move(name),
          .dtype = spec.dtype,
          .shape = spec.shape,
          .bytes = *ByteCount(spec),
          .version = opened.version,
          .chunks = opened.chunks,
          .attributes = opened.attributes};
}

absl::Status CheckUnnamed(const TensorChoice& choice) {
  if (!choice.name) return absl::OkStatus();
  return Invalid("tensor is %s, but only .safetensors, .npz, HDF5, Zarr and tar have names",
                 Quoted(*choice.name));
}

absl::Status NoneChosen(const TensorChoice& choice, size_t count, std::string_view example) {
  if (count == 0) return Error(Reason::kTensorNotFound, "the file holds no tensors");
  if (!choice.name) {
    return Invalid("the file holds %d tensors; name one as the tensor, such as %s", count,
                   Quoted(example));
  }
  return Error(Reason::kTensorNotFound, "there is no tensor %s among its %d, such as %s",
               Quoted(*choice.name), count, Quoted(example));
}

}  // namespace restride::internal
