// Listing a folder of storage that can only scan one.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "storage/header_cache.h"
#include "storage/storage.h"

namespace restride::internal {
namespace {

constexpr int64_t kMinRunBytes = 128 << 10;
constexpr int64_t kMostExaminedAtOnce = 1024;

// A run of a folder's names, in order: all that follow `after`, or the first of them. A run fills
// at most half of the cache, so memory does not follow the folder.
class NameRun final : public Cacheable {
 public:
  static absl::StatusOr<std::shared_ptr<const NameRun>> Read(const Storage& storage,
                                                             const std::string& path,
                                                             const std::string& after,
                                                             int64_t max_bytes,
                                                             const Cover& cover) {
    auto run = std::make_shared<NameRun>();
    run->after_ = after;
    int64_t covered_bytes = 0;
    RETURN_IF_ERROR(storage.Scan(path, [&](std::string_view name) {
      if (name <= after || (run->last_ && name > *run->last_)) return absl::OkStatus();
      run->bytes_ += BytesOf(run->names_.emplace_back(name));
      if (run->bytes_ > 2 * max_bytes) run->SortAndTrim(max_bytes);
      // A vector that grows is briefly there three times.
      return 3 * run->bytes_ > covered_bytes ? cover(covered_bytes = 4 * run->bytes_)
                                             : absl::OkStatus();
    }));
    run->SortAndTrim(max_bytes);
    run->names_.shrink_to_fit();
    return run;
  }

  int64_t memory_bytes() const override { return bytes_; }

  // Absent if the folder ends with this run.
  const std::optional<std::string>& last() const { return last_; }

  bool Continues(const std::string& after) const {
    return after_ <= after && (!last_ || after < *last_);
  }

  absl::Span<const std::string> NamesAfter(const std::string& after) const {
    return absl::MakeSpan(names_).subspan(std::ranges::upper_bound(names_, after) - names_.begin());
  }

 private:
  static int64_t BytesOf(const std::string& name) { return std::ssize(name) + 48; }

  void SortAndTrim(int64_t max_bytes) {
    std::ranges::sort(names_);
    if (bytes_ <= max_bytes) return;
    for (; bytes_ > max_bytes; names_.pop_back()) bytes_ -= BytesOf(names_.back());
    last_ = names_.back();
  }

  std::string after_;
  std::optional<std::string> last_;
  std::vector<std::string> names_;
  int64_t bytes_ = 0;
};

absl::StatusOr<std::shared_ptr<const NameRun>> FindRun(const Storage& storage, HeaderCache& cache,
                                                       const Cover& cover, const std::string& path,
                                                       const std::string& after) {
  const absl::Time read_at = absl::Now();
  ASSIGN_OR_RETURN(const FileState state, storage.Stat(path));
  // A listing starts afresh, since on some mounts a folder's times do not follow its content.
  if (!after.empty() && state.kind == FileState::Kind::kFolder) {
    auto cached = std::static_pointer_cast<const NameRun>(cache.Find(state));
    if (cached && cached->Continues(after)) return cached;
  }
  const int64_t max_bytes = std::max(cache.capacity_bytes() / 2, kMinRunBytes);
  ASSIGN_OR_RETURN(auto run, NameRun::Read(storage, path, after, max_bytes, cover));
  if (state.kind == FileState::Kind::kFolder) cache.Offer(state, read_at, run);
  return run;
}

// Absent for what a listing leaves out.
absl::StatusOr<std::optional<FolderEntry>> Examine(const Storage& storage,
                                                   const std::string& folder,
                                                   const std::string& name) {
  using Kind = FolderEntry::Kind;
  if (!IsUtf8(name)) return std::nullopt;
  const absl::StatusOr<FileState> state = storage.Stat(JoinPath(folder, name));
  if (IsInterruption(state.status())) return state.status();
  if (absl::IsPermissionDenied(state.status())) return FolderEntry{name, Kind::kOutsideLink};
  if (!state.ok() || state->kind == FileState::Kind::kSpecial) return std::nullopt;
  if (state->kind == FileState::Kind::kFolder) return FolderEntry{name, Kind::kFolder};
  return FolderEntry{name, Kind::kFile, state->size};
}

}  // namespace

absl::Status Storage::List(const FolderPage& page,
                           absl::FunctionRef<bool(const FolderEntry&)> visit) const {
  const size_t at_once = std::min(page.expected_entries, kMostExaminedAtOnce);
  for (std::string after = page.after;;) {
    ASSIGN_OR_RETURN(const auto run, FindRun(*this, page.cache, page.cover, page.path, after));
    for (absl::Span<const std::string> names = run->NamesAfter(after); !names.empty();) {
      std::vector<std::optional<FolderEntry>> entries(std::min(names.size(), at_once));
      RETURN_IF_ERROR(ForEach(std::ssize(entries), [&](int64_t i) {
        ASSIGN_OR_RETURN(entries[i], Examine(*this, page.path, names[i]));
        return absl::OkStatus();
      }));
      for (const std::optional<FolderEntry>& entry : entries) {
        if (entry && !visit(*entry)) return absl::OkStatus();
      }
      names.remove_prefix(entries.size());
    }
    if (!run->last()) return absl::OkStatus();
    after = *run->last();
  }
}

}  // namespace restride::internal
