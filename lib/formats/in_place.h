#ifndef RESTRIDE_FORMATS_IN_PLACE_H_
#define RESTRIDE_FORMATS_IN_PLACE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "formats/file_format.h"

namespace restride::internal {

// A tensor whose bytes lie in `file` as they are. Fails unless the file has all of them.
absl::StatusOr<OpenTensor> OpenInPlace(const std::shared_ptr<const SourceFile>& file,
                                       StoredTensor tensor, uint64_t header_digest);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_IN_PLACE_H_
