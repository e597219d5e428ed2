// ListTensors.
#include <algorithm>
#include <optional>
#include <string>

#include "base/errors.h"
#include "formats/file_set.h"
#include "restride/v1/service.pb.h"
#include "server/methods/methods.h"
#include "wire/convert.h"
#include "wire/stored.h"

namespace restride::server {
namespace {

constexpr int kDefaultPageSize = 1000;
constexpr int kMaxPageSize = 20'000;
constexpr size_t kMaxPageBytes = 2 << 20;
constexpr int64_t kBytesPerEntry = 384;  // in memory, beside its name

// Takes entries in their order. Add returns false for the first that belongs to the next page.
class Page {
 public:
  explicit Page(int size) : size_(size == 0 ? kDefaultPageSize : std::min(size, kMaxPageSize)) {}

  // A token is a mark and then a cursor, because a tensor's name can be empty.
  static std::optional<std::string> CursorIn(const std::string& token) {
    return token.empty() ? std::nullopt : std::optional(token.substr(1));
  }

  bool Add(const internal::FolderEntry& found) {
    using Kind = internal::FolderEntry::Kind;
    if (found.kind == Kind::kUnusable) {
      AddUnusable(1);
      return true;
    }
    if (found.kind == Kind::kOutsideLink) {
      response_.set_outside_links(response_.outside_links() + 1);
      cursor_ = found.name;
      return true;
    }
    const auto kind = found.kind == Kind::kFile ? v1::ENTRY_KIND_FILE : v1::ENTRY_KIND_DIRECTORY;
    return Begin(found.name, kind, found.bytes) != nullptr;
  }

  bool Add(const internal::TensorSummary& tensor) {
    const auto kind = tensor.offset > 0 ? v1::ENTRY_KIND_FILE : v1::ENTRY_KIND_TENSOR;
    v1::Entry* entry = Begin(tensor.name, kind, tensor.bytes);
    if (entry == nullptr) return false;
    cursor_ = tensor.cursor();
    entry->set_offset(tensor.offset);
    entry->set_content(tensor.content);
    if (tensor.dtype) entry->set_dtype(wire::ToWire(*tensor.dtype));
    *entry->mutable_shape() = wire::ToWire(tensor.shape);
    entry->set_foreign_dtype(tensor.foreign_dtype);
    entry->set_source_version(tensor.version);
    const StoredInfo stored{tensor.chunks, tensor.attributes};
    if (stored.chunks || stored.attributes)
      *entry->mutable_stored() = wire::ToWire(stored, last_stored_);
    last_stored_ = stored;
    return true;
  }

  void AddUnusable(int64_t count) {
    response_.set_unusable_entries(response_.unusable_entries() + count);
  }

  int size() const { return size_; }
  const v1::ListTensorsResponse& response() const { return response_; }

 private:
  // Null if the page is full.
  v1::Entry* Begin(const std::string& name, v1::EntryKind kind, int64_t byte_count) {
    if (!response_.entries().empty()) bytes_ += response_.entries().rbegin()->ByteSizeLong();
    if (response_.entries_size() == size_ || bytes_ > kMaxPageBytes) {
      response_.set_next_page_token(">" + cursor_);
      return nullptr;
    }
    cursor_ = name;
    v1::Entry* entry = response_.add_entries();
    entry->set_name(name);
    entry->set_kind(kind);
    entry->set_byte_count(byte_count);
    return entry;
  }

  const int size_;
  v1::ListTensorsResponse response_;
  size_t bytes_ = 0;
  std::string cursor_;
  StoredInfo last_stored_;
};

}  // namespace

absl::Status ServeListTensors(Call& call) {
  v1::ListTensorsRequest request;
  RETURN_IF_ERROR(call.ReadRequest(request));
  if (request.page_size() < 0) {
    return internal::Invalid("page_size is %d; it must be 0 or more", request.page_size());
  }
  const std::string& path = request.path();
  const std::optional<std::string> after = Page::CursorIn(request.page_token());
  call.account().NoteSource(path);
  ASSIGN_OR_RETURN(const internal::Storage* const storage, call.OpenStorage());
  const internal::Storage& root = *storage;
  internal::HeaderCache& cache = call.runtime().headers;
  const internal::Cover cover = [&call](int64_t bytes) { return call.memory().Grow(0, bytes); };
  Page page(request.page_size());
  absl::Status held;
  const auto add = [&](const auto& entry) {
    held = call.Hold(kBytesPerEntry + (2 * std::ssize(entry.name)));
    return held.ok() && page.Add(entry);
  };

  ASSIGN_OR_ANNOTATE(const internal::FileState state, root.Stat(path), internal::Quoted(path));
  if (state.kind == internal::FileState::Kind::kFolder && !request.tensors()) {
    const internal::FolderPage part{path,  after.value_or(""),      page.size() + 1, cache,
                                    cover, !request.without_sizes()};
    RETURN_IF_ERROR(internal::Annotate(
        request.all_levels() ? root.ListAllLevels(part, add) : root.List(part, add),
        internal::Quoted(path)));
  } else {
    int64_t left_out = 0;
    RETURN_IF_ERROR(internal::FileSet(root, &cache, cover).List(path, after, add, &left_out));
    page.AddUnusable(left_out);
  }
  RETURN_IF_ERROR(held);
  return call.Reply(page.response());
}

}  // namespace restride::server
