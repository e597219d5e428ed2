#ifndef RESTRIDE_STORAGE_FILE_H_
#define RESTRIDE_STORAGE_FILE_H_

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "storage/pace.h"
#include "storage/storage.h"

namespace restride::internal {

// Owns a file descriptor, or holds -1.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// The error for an `errno` from opening or reading. Like those below, it names no path.
absl::Status ReadError(int error_number);

// It may block, unless the descriptor is on a local file system.
absl::StatusOr<FileState> StateOf(const Descriptor& descriptor);

// An open regular file of this machine.
class File final : public StorageFile {
 public:
  // Its reads block the thread that makes them.
  static absl::StatusOr<File> Open(const std::string& path);

  // Its reads go through `pace`. `local` is as in Found.
  File(std::shared_ptr<const Descriptor> descriptor, FileState state,
       std::shared_ptr<const Pace> pace, bool local)
      : descriptor_(std::move(descriptor)),
        state_(std::move(state)),
        pace_(std::move(pace)),
        local_(local) {}

  const FileState& state() const override { return state_; }
  absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override;

 private:
  // Takes off the front of `out` what can be had without blocking.
  absl::Status ReadAtOnce(int64_t& offset, absl::Span<std::byte>& out) const;
  // Counts a read that has to wait. True while so few do that the file is all but in memory.
  bool IsStrayWait() const;

  std::shared_ptr<const Descriptor>
      descriptor_;  // a read that was given up on may outlast the file
  FileState state_;
  std::shared_ptr<const Pace> pace_;  // may be null
  bool local_;
  // Used through atomic_ref, so that a file can be moved.
  mutable int64_t quick_reads_ = 0;
  mutable int64_t waits_ = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_FILE_H_
