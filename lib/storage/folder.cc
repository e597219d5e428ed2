// Listing a folder of storage that can only scan one.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "storage/header_cache.h"
#include "storage/storage.h"

namespace restride::internal {
namespace {

constexpr int64_t kMinRunBytes = 128 << 10;
constexpr int64_t kMostExaminedAtOnce = 1024;

struct ScannedName {
  std::string text;
  bool is_file;
};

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
    RETURN_IF_ERROR(storage.Scan(path, [&](std::string_view name, bool is_file) {
      if (name <= after || (run->last_ && name > *run->last_)) return absl::OkStatus();
      run->bytes_ += BytesOf(run->names_.emplace_back(ScannedName{std::string(name), is_file}));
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

  absl::Span<const ScannedName> NamesAfter(const std::string& after) const {
    return absl::MakeSpan(names_).subspan(
        std::ranges::upper_bound(names_, after, {}, &ScannedName::text) - names_.begin());
  }

 private:
  static int64_t BytesOf(const ScannedName& name) { return std::ssize(name.text) + 56; }

  void SortAndTrim(int64_t max_bytes) {
    std::ranges::sort(names_, {}, &ScannedName::text);
    if (bytes_ <= max_bytes) return;
    for (; bytes_ > max_bytes; names_.pop_back()) bytes_ -= BytesOf(names_.back());
    last_ = names_.back().text;
  }

  std::string after_;
  std::optional<std::string> last_;
  std::vector<ScannedName> names_;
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
absl::StatusOr<std::optional<FolderEntry>> Examine(const Storage& storage, const FolderPage& page,
                                                   const ScannedName& scanned) {
  using Kind = FolderEntry::Kind;
  const std::string& name = scanned.text;
  if (!IsUtf8(name)) return FolderEntry{name, Kind::kUnusable};
  if (scanned.is_file && !page.needs_sizes) return FolderEntry{name, Kind::kFile};
  const absl::StatusOr<FileState> state = storage.Stat(JoinPath(page.path, name));
  if (IsInterruption(state.status())) return state.status();
  if (absl::IsPermissionDenied(state.status())) return FolderEntry{name, Kind::kOutsideLink};
  if (!state.ok()) return FolderEntry{name, Kind::kUnusable};
  if (state->kind == FileState::Kind::kSpecial) return std::nullopt;
  if (state->kind == FileState::Kind::kFolder) return FolderEntry{name, Kind::kFolder};
  return FolderEntry{name, Kind::kFile, page.needs_sizes ? state->size : 0};
}

// Goes through a tree, depth first.
class TreeLister {
 public:
  TreeLister(const Storage& storage, const FolderPage& top, Storage::EntryVisitor visit)
      : storage_(storage), top_(top), visit_(visit) {}

  // `folder` is a path from the top, and `after` one from there. The folders above hold
  // `held_bytes`. Without `after`, the folder itself is shown first.
  absl::Status List(const std::string& folder, const std::optional<std::string>& after,
                    int64_t held_bytes) {
    const std::string path = folder.empty() ? top_.path : JoinPath(top_.path, folder);
    const absl::StatusOr<FileState> state = storage_.Stat(path);
    if (IsInterruption(state.status())) return state.status();
    if (!state.ok() || state->kind != FileState::Kind::kFolder ||
        std::ranges::count(above_, state->identity) > 0) {
      return absl::OkStatus();
    }
    if (std::ssize(above_) > kMaxLevels) {
      return Error(Reason::kLimitExceeded, "%s lies deeper than the limit of %d folders",
                   Quoted(folder), kMaxLevels);
    }
    if (!after) goes_on_ = visit_({folder, FolderEntry::Kind::kFolder});
    above_.push_back(state->identity);
    const absl::Cleanup leave = [this] { above_.pop_back(); };
    const std::pair<std::string, std::string> last =
        absl::StrSplit(after.value_or(""), absl::MaxSplits('/', 1));
    if (!last.first.empty())
      RETURN_IF_ERROR(List(JoinPath(folder, last.first), last.second, held_bytes));
    if (!goes_on_) return absl::OkStatus();

    int64_t own_bytes = 0;
    const Cover cover = [&](int64_t bytes) { return top_.cover(held_bytes + (own_bytes = bytes)); };
    absl::Status below;
    const absl::Status status = storage_.List(
        {path, last.first, top_.expected_entries, top_.cache, cover, top_.needs_sizes},
        [&](FolderEntry entry) {
          entry.name = JoinPath(folder, entry.name);
          if (entry.kind != FolderEntry::Kind::kFolder) return goes_on_ = visit_(entry);
          below = List(entry.name, std::nullopt, held_bytes + own_bytes);
          return below.ok() && goes_on_;
        });
    return !below.ok() ? below : folder.empty() ? status : Annotate(status, Quoted(folder));
  }

 private:
  static constexpr int kMaxLevels = 64;

  const Storage& storage_;
  const FolderPage& top_;
  const Storage::EntryVisitor visit_;
  std::vector<std::pair<uint64_t, uint64_t>> above_;
  bool goes_on_ = true;
};

}  // namespace

absl::Status Storage::ListAllLevels(const FolderPage& page, EntryVisitor visit) const {
  if (!page.after.empty() && !IsPlainPath(page.after)) {
    return Invalid("page_token is not one that a listing gave");
  }
  return TreeLister(*this, page, visit).List("", page.after, 0);
}

absl::Status Storage::List(const FolderPage& page, EntryVisitor visit) const {
  const size_t at_once = std::min(page.expected_entries, kMostExaminedAtOnce);
  for (std::string after = page.after;;) {
    ASSIGN_OR_RETURN(const auto run, FindRun(*this, page.cache, page.cover, page.path, after));
    for (absl::Span<const ScannedName> names = run->NamesAfter(after); !names.empty();) {
      std::vector<std::optional<FolderEntry>> entries(std::min(names.size(), at_once));
      RETURN_IF_ERROR(ForEach(std::ssize(entries), [&](int64_t i) {
        ASSIGN_OR_RETURN(entries[i], Examine(*this, page, names[i]));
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
