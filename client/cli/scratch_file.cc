#include "client/cli/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "base/errors.h"
#include "client/cli/streams.h"

namespace restride::cli {
namespace {

std::string ScratchFolder() {
  const char* folder = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

absl::Status ScratchError(absl::string_view cause) {
  return internal::Error(internal::Reason::kFileUnwritable,
                         "cannot keep a copy in %s: %s; set TMPDIR to a folder with room",
                         internal::Quoted(ScratchFolder()), cause);
}

}  // namespace

absl::StatusOr<ScratchFile> ScratchFile::Create() {
  std::string path = ScratchFolder() + "/restride-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return ScratchError(std::generic_category().message(errno));
  unlink(path.c_str());
  return ScratchFile(internal::Descriptor(descriptor));
}

absl::Status ScratchFile::WriteAt(int64_t offset, std::string_view data) {
  lseek(descriptor_.get(), offset, SEEK_SET);
  const absl::Status status = WriteAll(descriptor_.get(), data);
  return status.ok() ? status : ScratchError(status.message());
}

internal::Descriptor ScratchFile::Finish() && {
  lseek(descriptor_.get(), 0, SEEK_SET);
  return std::move(descriptor_);
}

}  // namespace restride::cli
