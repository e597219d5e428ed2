#include "client/cli/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <random>

#include "base/errors.h"

namespace restride::cli {
namespace {

std::atomic<const char*> file_to_remove = nullptr;

void RemoveFileAndDie(int signal_number) {
  if (const char* path = file_to_remove) unlink(path);
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

void CatchEndingSignals() {
  for (const int signal_number : {SIGHUP, SIGINT, SIGTERM}) {
    // One that was ignored, as under nohup, stays so.
    if (std::signal(signal_number, RemoveFileAndDie) == SIG_IGN)
      std::signal(signal_number, SIG_IGN);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Output>> OutputFile::Create(const std::string& path) {
  std::unique_ptr<OutputFile> file(new OutputFile(path));
  std::error_code error;
  const std::filesystem::path destination = std::filesystem::weakly_canonical(path, error);
  if (error) return file->Failure(error.value());
  file->destination_ = destination;

  struct stat old{};
  file->replaces_ = stat(destination.c_str(), &old) == 0;
  if (file->replaces_ && !S_ISREG(old.st_mode)) {
    return internal::Error(internal::Reason::kFileUnwritable, "%s exists and is not a regular file",
                           internal::Quoted(path));
  }
  if (file->replaces_ && access(destination.c_str(), W_OK) != 0) return file->Failure(errno);

  CatchEndingSignals();
  const std::string temporary =
      destination.parent_path() / absl::StrFormat(".restride-%08x.tmp", std::random_device()());
  const int fd = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (fd < 0) return file->Failure(errno);
  file->descriptor_ = internal::Descriptor(fd);
  file->temporary_ = temporary;
  file_to_remove = file->temporary_.c_str();
  if (file->replaces_) fchmod(fd, old.st_mode & ACCESSPERMS);  // some file systems have no modes
  return file;
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  file_to_remove = nullptr;
}

absl::Status OutputFile::WriteAt(int64_t offset, absl::Span<const std::byte> data) {
  while (!data.empty()) {
    const ssize_t count = pwrite(descriptor_.get(), data.data(), data.size(), offset);
    if (count < 0 && errno != EINTR) return Failure(errno);
    if (count < 0) continue;
    data.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Commit() {
  // Without the sync, a power cut could lose the old content and the new.
  if ((replaces_ && fdatasync(descriptor_.get()) != 0) || close(descriptor_.Release()) != 0 ||
      rename(temporary_.c_str(), destination_.c_str()) != 0) {
    return Failure(errno);
  }
  file_to_remove = nullptr;
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status OutputFile::Failure(int error_number) const {
  return internal::Error(internal::Reason::kFileUnwritable, "cannot write %s: %s",
                         internal::Quoted(path_), std::generic_category().message(error_number));
}

}  // namespace restride::cli
