#include "formats/hdf5/superblock.h"

#include <sys/sysmacros.h>

#include <cstdint>
#include <fstream>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

constexpr int64_t kSmallestUserBlock = 512;
constexpr int64_t kSuperblockStartBytes = 24;

// From 1.10 on, the library sets this flag when it opens a file to write, and clears it on closing.
// Unlike its lock, that shows in other containers, on other machines, and with locking turned off.
constexpr uint8_t kOpenForWriting = 1;
// Up to 1.6, it gave every file these flags for good.
constexpr uint8_t kFlagsOfOldLibraries = 3;

uint8_t FlagsOf(std::string_view superblock) {
  if (std::ssize(superblock) < kSuperblockStartBytes) return 0;
  const uint8_t version = superblock[kHdf5Signature.size()];
  return superblock[version < 2 ? 20 : 11];
}

bool IsLockedForWriting(const FileState& state) {
  const auto [device, inode] = state.identity;
  const std::string file = absl::StrFormat(" %02x:%02x:%d ", major(device), minor(device), inode);
  std::ifstream locks("/proc/locks");
  for (std::string line; std::getline(locks, line);) {
    if (line.find(file) != std::string::npos && line.find(" WRITE ") != std::string::npos) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<std::optional<std::string>> SuperblockAfterUserBlock(const StorageFile& file) {
  for (int64_t at = kSmallestUserBlock;
       at <= file.size() - kSuperblockStartBytes && at < kMaxTensorBytes; at *= 2) {
    ASSIGN_OR_RETURN(std::string bytes, file.ReadString(at, kSuperblockStartBytes));
    if (bytes.starts_with(kHdf5Signature)) return bytes;
  }
  return std::nullopt;
}

absl::Status CheckClosedByWriter(std::string_view superblock, const FileState& state) {
  const uint8_t flags = FlagsOf(superblock);
  const bool open =
      flags == kFlagsOfOldLibraries ? IsLockedForWriting(state) : (flags & kOpenForWriting) != 0;
  if (!open) return absl::OkStatus();
  return Error(
      Reason::kFileUnreadable,
      "the HDF5 file is being written, or its writer never closed it, so data may be "
      "missing; try again once it is closed, or if no writer is left, run h5clear -s --increment=0 "
      "on it");
}

}  // namespace restride::internal
