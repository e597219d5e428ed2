// What is read of an HDF5 file without libhdf5: where it starts, and whether a writer has it open.
#ifndef RESTRIDE_FORMATS_HDF5_SUPERBLOCK_H_
#define RESTRIDE_FORMATS_HDF5_SUPERBLOCK_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/storage.h"

namespace restride::internal {

inline constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1a\n";

// The start of a superblock that follows a user block, which may hold anything.
absl::StatusOr<std::optional<std::string>> SuperblockAfterUserBlock(const StorageFile& file);

// Fails unless the last writer has closed the file. It takes no lock, which would make writers
// fail.
absl::Status CheckClosedByWriter(std::string_view superblock, const FileState& state);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_HDF5_SUPERBLOCK_H_
