// Tensors whose dtype and shape come from the request. Each function takes a choice with raw_shape.
#ifndef RESTRIDE_FORMATS_RAW_H_
#define RESTRIDE_FORMATS_RAW_H_

#include <memory>

#include "absl/status/statusor.h"
#include "formats/file_format.h"

namespace restride::internal {

absl::Status CheckRawChoice(const TensorChoice& choice);

absl::StatusOr<OpenTensor> OpenRaw(const std::shared_ptr<const SourceFile>& file,
                                   const TensorChoice& choice);

using OpenByItsHeader = absl::FunctionRef<absl::StatusOr<OpenTensor>(const TensorChoice&)>;

// For offset 0 of a file that has a header after all, which is never taken for numbers. The answer
// is the file's own tensor if the choice describes it, otherwise the file's bytes if the dtype is
// uint8, and otherwise an error.
absl::StatusOr<OpenTensor> OpenRawOverHeader(const std::shared_ptr<const SourceFile>& file,
                                             const TensorChoice& choice, const FileFormat& format,
                                             OpenByItsHeader open);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_RAW_H_
