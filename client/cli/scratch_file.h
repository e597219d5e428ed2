#ifndef RESTRIDE_CLIENT_CLI_SCRATCH_FILE_H_
#define RESTRIDE_CLIENT_CLI_SCRATCH_FILE_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "storage/file.h"

namespace restride::cli {

// A file in $TMPDIR. It has no name there, so it goes however the process ends.
class ScratchFile {
 public:
  static absl::StatusOr<ScratchFile> Create();

  absl::Status WriteAt(int64_t offset, std::string_view data);

  // Positioned at the start.
  internal::Descriptor Finish() &&;

 private:
  explicit ScratchFile(internal::Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  internal::Descriptor descriptor_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_SCRATCH_FILE_H_
