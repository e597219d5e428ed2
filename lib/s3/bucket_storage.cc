#include "s3/bucket_storage.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "s3/keys.h"

namespace restride::internal::s3 {
namespace {

using Need = Session::Need;

constexpr size_t kMaxKeyBytes = 1024;
// One connection brings this much in about the time that a reply takes to begin.
constexpr int64_t kPartBytes = 2 << 20;
// For one of many reads, which keep enough connections busy.
constexpr int64_t kLongPartBytes = 8 << 20;
constexpr size_t kMostObjectsRemembered = 28 << 10;  // which take half a MiB
// For a page of usual keys: its text, as it grows and in the parser, and the names from it.
constexpr int64_t kBytesForPage = 2 << 20;

std::array<uint64_t, 4> DigestWords(const std::string& text) {
  static const EVP_MD* const kind = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::array<uint64_t, 4> digest{};
  if (EVP_Digest(text.data(), text.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                 kind, nullptr) != 1) {
    throw std::bad_alloc();
  }
  return digest;
}

// One version of an object, and what came of it when it was opened.
class ObjectFile final : public StorageFile {
 public:
  ObjectFile(const Session& session, std::string key, FileState state, int64_t held_offset = 0,
             Buffer held = {})
      : session_(session),
        key_(std::move(key)),
        state_(std::move(state)),
        held_(std::move(held)),
        held_range_(ByteRange{0, held_.size()} + held_offset) {}

  const FileState& state() const override { return state_; }

  bool Holds(ByteRange range) const override {
    return Overlap(range, held_range_).size() == range.size();
  }

  absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override {
    ReadHeld(offset, out);
    return out.empty() ? absl::OkStatus() : Begin(offset, out, Need::kNow)();
  }

  Pending<absl::Status> BeginRead(int64_t offset, absl::Span<std::byte> out) const override {
    ReadHeld(offset, out);
    return Begin(offset, out, Need::kLater);
  }

 private:
  // Takes off the front of `out` what is at hand.
  void ReadHeld(int64_t& offset, absl::Span<std::byte>& out) const {
    if (offset < held_range_.begin || offset >= held_range_.end) return;
    const absl::Span<const std::byte> held =
        held_.span().subspan(offset - held_range_.begin, out.size());
    std::ranges::copy(held, out.begin());
    offset += std::ssize(held);
    out.remove_prefix(held.size());
  }

  Pending<absl::Status> Begin(int64_t offset, absl::Span<std::byte> out, Need need) const {
    const int64_t size = std::ssize(out);
    const int64_t count = need == Need::kNow ? size / kPartBytes : CeilDiv(size, kLongPartBytes);
    const int64_t part_bytes = CeilDiv(size, std::max<int64_t>(count, 1));
    std::vector<Pending<absl::StatusOr<Transfer::Result>>> parts;
    for (int64_t at = 0; at < size; at += part_bytes) {
      parts.push_back(
          session_.Begin(std::make_shared<Transfer>(key_, ObjectVersion{state_.pin, state_.size},
                                                    offset + at, out.subspan(at, part_bytes)),
                         need));
    }
    return [parts = std::move(parts)]() mutable {
      // After an error, the rest must not write any more.
      for (auto& part : std::exchange(parts, {})) RETURN_IF_ERROR(part().status());
      return absl::OkStatus();
    };
  }

  const Session& session_;
  const std::string key_;
  const FileState state_;
  const Buffer held_;
  const ByteRange held_range_;
};

}  // namespace

Storage::Profile BucketStorage::profile() const {
  return {.waits = true,
          .overlaps = true,
          .flat = true,
          .stalls = session_.stalls(),
          .reads_in_flight = Dispatcher::kMostInFlightForCall,
          .gap_bytes = 128 << 10,
          .read_bytes = kPartBytes,
          .long_read_bytes = kLongPartBytes};
}

absl::StatusOr<std::string> BucketStorage::KeyOf(const std::string& path) const {
  ASSIGN_OR_RETURN(std::string key, prefix_);
  ASSIGN_OR_RETURN(const std::string plain, PlainPathOf(path));
  if (key.append(plain).size() <= kMaxKeyBytes) return key;
  return Error(Reason::kFileUnreadable,
               "File name too long: with the data root's prefix, a key has at most %d bytes",
               kMaxKeyBytes);
}

absl::StatusOr<std::string> BucketStorage::PrefixOf(const std::string& path) const {
  ASSIGN_OR_RETURN(const std::string key, KeyOf(path));
  return key == *prefix_ ? key : key + "/";
}

BucketStorage::Identity BucketStorage::IdentityOf(const std::string& key) const {
  const std::array<uint64_t, 4> digest = DigestWords(bucket_ + "/" + key);
  return {digest[0], digest[1]};
}

absl::StatusOr<KeyPage> BucketStorage::AskForKeys(const KeyQuery& query) const {
  if (query.prefix.size() > kMaxKeyBytes) return KeyPage();
  ASSIGN_OR_RETURN(const Transfer::Result result,
                   session_.Begin(std::make_shared<Transfer>(query.Encoded()), Need::kNow)());
  return KeyPage::Parse(result.page, query);
}

absl::Status BucketStorage::Check() const {
  ASSIGN_OR_RETURN(const std::string prefix, prefix_);
  const auto source = [this](const KeyQuery& query) { return AskForKeys(query); };
  ASSIGN_OR_RETURN(const bool has_keys, HasKeys(source, prefix));
  if (has_keys || prefix.empty()) return absl::OkStatus();
  return Error(Reason::kFileNotFound, "the bucket has no object under this prefix");
}

absl::StatusOr<FileState> BucketStorage::Stat(const std::string& path) const {
  ASSIGN_OR_RETURN(const std::string prefix, PrefixOf(path));
  if (!NamesFolder(path)) {
    const OpenResult file = Open(path, nullptr);
    if (file.ok()) return (*file)->state();
    if (!absl::IsNotFound(file.status())) return file.status();
  }
  if (prefix != *prefix_) {
    const auto source = [this](const KeyQuery& query) { return AskForKeys(query); };
    ASSIGN_OR_RETURN(const bool exists, HasKeys(source, prefix));
    if (!exists) return ObjectAbsent();
  }
  return FileState{.kind = FileState::Kind::kFolder, .identity = IdentityOf(prefix)};
}

OpenResult BucketStorage::Open(const std::string& path, const FileState* earlier) const {
  if (earlier == nullptr) return Begin(path, {}, Need::kNow)();
  // Its reads will find out whether that version is still there.
  ASSIGN_OR_RETURN(std::string key, KeyOf(path));
  return std::make_unique<ObjectFile>(session_, std::move(key), *earlier);
}

Pending<OpenResult> BucketStorage::BeginOpen(const std::string& path, FirstRead first) const {
  const Need need = first.is_awaited ? Need::kNow : Need::kLater;
  return Begin(path, std::move(first), need);
}

Pending<OpenResult> BucketStorage::Begin(const std::string& path, FirstRead first,
                                         Need need) const {
  absl::StatusOr<std::string> key = KeyOf(path);
  if (key.ok() && NamesFolder(path)) key = CheckRegular({.kind = FileState::Kind::kFolder});
  if (!key.ok()) return [error = key.status()] { return error; };
  auto opening = session_.Begin(std::make_shared<Transfer>(*key, std::move(first)), need);
  return [this, key = *std::move(key), opening = std::move(opening)]() mutable -> OpenResult {
    absl::StatusOr<Transfer::Result> result = opening();
    if (!result.ok() && !absl::IsNotFound(result.status())) return result.status();
    const Identity identity = IdentityOf(key);
    RETURN_IF_ERROR(CheckAsBefore(identity, result.ok() ? result->object.etag : ""));
    RETURN_IF_ERROR(result.status());
    auto& [etag, size] = result->object;
    FileState state{.identity = identity,
                    .size = size,
                    .version = absl::StrFormat("%x.%016x", size, DigestWords(etag)[0]),
                    .pin = std::move(etag)};
    return std::make_unique<ObjectFile>(session_, std::move(key), std::move(state), result->offset,
                                        std::move(result->held));
  };
}

absl::Status BucketStorage::CheckAsBefore(Identity identity, const std::string& etag) const {
  const uint64_t version = std::hash<std::string>()(etag);
  const Lock lock(mutex_);
  if (const auto found = opened_.find(identity.first); found != opened_.end()) {
    return found->second == version ? absl::OkStatus() : ChangedWhileRead();
  }
  if (!etag.empty() && opened_.size() < kMostObjectsRemembered) opened_[identity.first] = version;
  return absl::OkStatus();
}

absl::Status BucketStorage::CheckNotHidden(const std::string& path,
                                           const FileState& /*file*/) const {
  ASSIGN_OR_RETURN(const std::string plain, PlainPathOf(path));
  if (("/" + plain).find("/.") == std::string::npos) return absl::OkStatus();
  return Error(Reason::kOutsideDataRoot,
               "it is hidden: its name or a folder's starts with a dot; such a file opens by its "
               "header only, without a shape");
}

absl::Status BucketStorage::Scan(const std::string& path, NameVisitor visit) const {
  ASSIGN_OR_RETURN(std::string prefix, PrefixOf(path));
  absl::Status visited;
  RETURN_IF_ERROR(ListKeys([this](const KeyQuery& query) { return AskForKeys(query); },
                           {std::move(prefix)},
                           [&](const FolderEntry& entry) {
                             if (entry.kind == FolderEntry::Kind::kUnusable) return true;
                             visited = visit(entry.name, entry.kind == FolderEntry::Kind::kFile);
                             return visited.ok();
                           }));
  return visited;
}

absl::Status BucketStorage::List(const FolderPage& page, EntryVisitor visit) const {
  return ListPage(page, false, visit);
}

absl::Status BucketStorage::ListAllLevels(const FolderPage& page, EntryVisitor visit) const {
  if (!page.after.empty() && !IsPlainPath(page.after)) {
    return Invalid("page_token is not one that a listing gave");
  }
  return ListPage(page, true, visit);
}

absl::Status BucketStorage::ListPage(const FolderPage& page, bool all_levels,
                                     EntryVisitor visit) const {
  ASSIGN_OR_RETURN(std::string prefix, PrefixOf(page.path));
  RETURN_IF_ERROR(page.cover(kBytesForPage));
  return ListKeys([this](const KeyQuery& query) { return AskForKeys(query); },
                  {std::move(prefix), all_levels, page.after, page.expected_entries},
                  [&](FolderEntry entry) {
                    if (!page.needs_sizes) entry.bytes = 0;
                    return visit(entry);
                  });
}

}  // namespace restride::internal::s3
