#include "storage/storage.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/mutex.h"
#include "base/utf8.h"

namespace restride::internal {
namespace {

class MemoryFile final : public StorageFile {
 public:
  explicit MemoryFile(absl::Span<const std::byte> bytes)
      : data_(bytes.data()), state_{.size = std::ssize(bytes)} {}

  const FileState& state() const override { return state_; }
  bool Holds(ByteRange /*range*/) const override { return true; }

  absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override {
    std::copy_n(data_ + offset, out.size(), out.data());
    return absl::OkStatus();
  }

 private:
  const std::byte* const data_;
  const FileState state_;
};

class FilePart final : public StorageFile {
 public:
  FilePart(std::shared_ptr<const StorageFile> whole, ByteRange range)
      : whole_(std::move(whole)), start_(range.begin), state_(whole_->state()) {
    state_.size = range.size();
    // Two parts of one size are not the same file.
    absl::StrAppendFormat(&state_.version, "@%x", range.begin);
  }

  const FileState& state() const override { return state_; }
  bool Holds(ByteRange range) const override { return whole_->Holds(range + start_); }

  absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override {
    return whole_->ReadAt(start_ + offset, out);
  }

  Pending<absl::Status> BeginRead(int64_t offset, absl::Span<std::byte> out) const override {
    return whole_->BeginRead(start_ + offset, out);
  }

 private:
  const std::shared_ptr<const StorageFile> whole_;
  const int64_t start_;
  FileState state_;
};

}  // namespace

std::shared_ptr<const StorageFile> FileInMemory(absl::Span<const std::byte> bytes) {
  return std::make_shared<MemoryFile>(bytes);
}

std::shared_ptr<const StorageFile> PartOfFile(std::shared_ptr<const StorageFile> whole,
                                              ByteRange range) {
  return std::make_shared<FilePart>(std::move(whole), range);
}

Pending<absl::Status> StorageFile::BeginRead(int64_t offset, absl::Span<std::byte> out) const {
  return [this, offset, out] { return ReadAt(offset, out); };
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): other storage keeps it
Pending<OpenResult> Storage::BeginOpen(const std::string& path, FirstRead /*first*/) const {
  return [this, path] { return Open(path, nullptr); };
}

absl::Status Storage::BeginEach(int64_t count,
                                absl::FunctionRef<Pending<absl::Status>(int64_t)> begin) const {
  if (!profile().overlaps) return ForEach(count, [&](int64_t i) { return begin(i)(); });
  std::vector<Pending<absl::Status>> begun(count);
  for (int64_t i = 0; i < count; ++i) begun[i] = begin(i);
  return ForEach(count, [&](int64_t i) { return std::exchange(begun[i], nullptr)(); });
}

absl::Status Storage::ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) const {
  const auto needs_threads = [this, stalls = profile().stalls] {
    const Profile now = profile();
    return now.overlaps ? now.stalls > stalls : now.waits;
  };
  int64_t done = 0;
  while (done < count && (done + 1 == count || !needs_threads())) RETURN_IF_ERROR(task(done++));
  if (done == count) return absl::OkStatus();

  std::atomic<int64_t> next = done;
  Mutex mutex;
  std::pair<int64_t, absl::Status> first_error(count, absl::OkStatus());
  const int64_t helpers = std::min<int64_t>(count - done, profile().reads_in_flight) - 1;
  waiter().Together(static_cast<int>(helpers), [&] {
    for (int64_t index = next++; index < count; index = next++) {
      absl::Status status;
      try {
        status = task(index);
      } catch (const std::bad_alloc&) {
        status = Waiter::OutOfMemory();
      }
      if (status.ok()) continue;
      next = count;
      const Lock lock(mutex);
      if (index < first_error.first) first_error = {index, std::move(status)};
    }
  });
  return first_error.second;
}

bool SameContent(const FileState& before, const FileState& now) {
  // Only `touched` shows a write whose time was set back, so it is excused only with a cause.
  return now.identity == before.identity && now.size == before.size &&
         now.version == before.version &&
         (now.touched == before.touched || now.attributes != before.attributes);
}

absl::Status ChangedWhileRead() {
  return Error(Reason::kSourceChanged, "the file was changed or replaced while it was read");
}

absl::Status CheckRegular(const FileState& state) {
  if (state.kind == FileState::Kind::kFile) return absl::OkStatus();
  return Error(Reason::kFileUnreadable, "it is %s; only regular files can be read",
               state.kind == FileState::Kind::kFolder ? "a directory" : "a pipe, socket or device");
}

absl::StatusOr<std::string> StorageFile::ReadString(int64_t offset, int64_t count) const {
  std::string text(count, '\0');
  RETURN_IF_ERROR(ReadAt(offset, {reinterpret_cast<std::byte*>(text.data()), text.size()}));
  return text;
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  if (folder.empty() || name.starts_with('/')) return std::string(name);
  return std::string(folder).append(folder.ends_with('/') ? "" : "/").append(name);
}

bool IsPlainPath(const std::string& path) {
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  return std::ranges::none_of(parts, [](const std::string& part) {
    return part.empty() || part == "." || part == ".." || part.find('\0') != std::string::npos;
  });
}

bool IsUtf8(const std::string& name) { return Utf8PrefixBytes(name) == name.size(); }

}  // namespace restride::internal
