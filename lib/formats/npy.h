// NumPy's .npy format, versions 1 to 3.
#ifndef RESTRIDE_FORMATS_NPY_H_
#define RESTRIDE_FORMATS_NPY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/file_format.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

extern const FileFormat kNpyFormat;

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr int64_t kMaxNpyHeaderBytes = 64 << 10;

// A dtype as NumPy spells it, whatever its byte order. `given` is as for ParseNpyHeader.
absl::StatusOr<Dtype> ParseNumpyDescr(const std::string& descr, std::optional<Dtype> given);

// The size of the whole header, from at least the first 12 bytes of the file.
absl::StatusOr<int64_t> NpyHeaderSize(std::string_view start);

// `header` has that size. `dtype` names what the format cannot (bfloat16 and the float8 types);
// for any other file it must be absent or agree.
absl::StatusOr<StoredTensor> ParseNpyHeader(std::string_view header, std::optional<Dtype> dtype);

// What can be said of a header that ParseNpyHeader refuses: its dtype as written, and its shape.
TensorSummary SummariseForeignNpy(std::string_view header);

// Fails for the dtypes that the format cannot name.
absl::StatusOr<std::string> MakeNpyHeader(const TensorSpec& spec);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_NPY_H_
