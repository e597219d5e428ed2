#include "formats/zarr/zarr.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "formats/file_set.h"
#include "formats/json_attributes.h"
#include "formats/packing.h"
#include "formats/python_json.h"
#include "formats/zarr/chunks.h"
#include "formats/zarr/metadata.h"
#include "formats/zarr/values.h"
#include "nlohmann/json.hpp"

namespace restride::internal {
namespace {

constexpr int64_t kMaxZarrMetadataBytes = 64 << 20;
// Links can lead to one group by more ways than could ever be listed.
constexpr size_t kMostWaysToGroup = 16;
constexpr int64_t kBytesPerListedName = 96;
constexpr int64_t kBytesPerZarrNode = 2048;

// With its slash, or empty.
std::string FolderOf(const SourceFile& file) {
  return file.path().substr(0, file.path().rfind('/') + 1);
}

std::shared_ptr<const Attributes> WithFillValue(Attributes attributes, const Attribute& fill) {
  attributes[kFillValueAttribute] = fill;
  return std::make_shared<const Attributes>(std::move(attributes));
}

// One file of metadata: of an array, of a group, or just attributes.
class ZarrHeader final : public Header {
 public:
  ZarrHeader(std::optional<ZarrArray> array, std::shared_ptr<const Attributes> attributes,
             std::string_view text)
      : array_(std::move(array)),
        attributes_(std::move(attributes)),
        digest_(Digest(text)),
        // A group's text may repeat that of all its arrays, and is then worth a place in the cache.
        memory_bytes_(kBytesPerZarrNode + std::min<int64_t>(std::ssize(text), 16 << 10) +
                      (attributes_ ? MemoryBytesOf(*attributes_) : 0)) {}

  int64_t memory_bytes() const override { return memory_bytes_; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    std::string name = choice.name.value_or("");
    if (name.starts_with('/')) name.erase(0, 1);
    if (name.ends_with('/')) name.pop_back();
    if (array_ && name.empty()) return OpenArray(store);
    if (!array_ && IsPlainPath(name)) {
      const std::string context = "array " + Quoted(name);
      ASSIGN_OR_ANNOTATE(const std::optional<Member> member, FindMember(store, name), context);
      if (member && member->header->array_) {
        return AnnotateResult(member->header->OpenArray(member->store), context);
      }
    }
    size_t count = 0;
    std::string first;
    RETURN_IF_ERROR(List(store, std::nullopt, [&](const TensorSummary& array) {
      if (count++ == 0) first = array.name;
      return true;
    }));
    if (!choice.name && count == 1) return Open(store, {.name = first});
    return NoneChosen(choice, count, first);
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    if (array_) {
      if (after) return absl::OkStatus();
      ASSIGN_OR_RETURN(const TensorSummary summary, Summary(store, ""));
      visit(summary);
      return absl::OkStatus();
    }
    // A group comes before all that is in it, so taking the least name each time keeps the order.
    Walk walk{.after = after.value_or("")};
    RETURN_IF_ERROR(walk.Enter(store, ""));
    while (!walk.pending.empty()) {
      const std::string name = std::move(walk.pending.extract(walk.pending.begin()).value());
      absl::StatusOr<std::optional<TensorSummary>> array = Examine(store, name, walk);
      // What is damaged, or lies outside, must not hide the arrays beside it.
      if (IsFaultOfData(array.status()) && (absl::IsFailedPrecondition(array.status()) ||
                                            absl::IsPermissionDenied(array.status()))) {
        array = TensorSummary{.name = name, .foreign_dtype = "metadata that cannot be read"};
      }
      RETURN_IF_ERROR(Annotate(array.status(), Quoted(name)));
      if (*array && name > walk.after && !visit(**array)) break;
    }
    return absl::OkStatus();
  }

 private:
  struct Member {
    Store store;
    std::shared_ptr<const ZarrHeader> header;
  };

  // The state of one listing.
  struct Walk {
    // `prefix` is empty, or the group's name and a slash.
    absl::Status Enter(const Store& group, const std::string& prefix) {
      const Storage& storage = group.file->storage();
      const std::string folder = FolderOf(*group.file);
      ASSIGN_OR_RETURN(const FileState state, storage.Stat(folder));
      std::vector<std::string>& ways = entered[state.identity];
      const auto is_above = [&](const std::string& way) { return prefix.starts_with(way); };
      if (ways.size() == kMostWaysToGroup || std::ranges::any_of(ways, is_above)) {
        return absl::OkStatus();
      }
      ways.push_back(prefix);
      return storage.Scan(folder, [&](std::string_view child, bool /*is_file*/) {
        const std::string name = prefix + std::string(child);
        // All that lies in it comes before this, since '0' follows '/'.
        if (name + '0' <= after || !IsUtf8(name)) return absl::OkStatus();
        pending.insert(name);
        return group.files.Hold(kBytesPerListedName + std::ssize(name));
      });
    }

    std::string after;
    std::set<std::string> pending{};
    std::map<std::pair<uint64_t, uint64_t>, std::vector<std::string>> entered{};
  };

  // Nothing if there is no such file.
  static absl::StatusOr<std::optional<Member>> ParseMember(const Store& store,
                                                           const std::string& folder,
                                                           const FileFormat& format) {
    const std::string path = JoinPath(folder, format.name_in_folder);
    const absl::StatusOr<ParsedFile> parsed = store.files.Parse(path);
    if (absl::IsNotFound(parsed.status())) return std::nullopt;
    RETURN_IF_ERROR(Annotate(parsed.status(), format.name_in_folder));
    if (parsed->file->path() != path) return CheckRegular({.kind = FileState::Kind::kFolder});
    const Store inner{store.files, parsed->file};
    return Member{inner, std::static_pointer_cast<const ZarrHeader>(parsed->header)};
  }

  // Nothing if it is neither an array nor a group.
  static absl::StatusOr<std::optional<Member>> FindMember(const Store& group,
                                                          const std::string& name) {
    for (const FileFormat* format : {&kZarr3Format, &kZarr2ArrayFormat, &kZarr2GroupFormat}) {
      ASSIGN_OR_RETURN(std::optional<Member> member,
                       ParseMember(group, FolderOf(*group.file) + name, *format));
      if (member) return member;
    }
    return std::nullopt;
  }

  // The summary of an array. A group is entered instead.
  static absl::StatusOr<std::optional<TensorSummary>> Examine(const Store& top,
                                                              const std::string& name, Walk& walk) {
    ASSIGN_OR_RETURN(const std::optional<Member> member, FindMember(top, name));
    if (!member) return std::nullopt;
    if (member->header->array_) return member->header->Summary(member->store, name);
    RETURN_IF_ERROR(walk.Enter(member->store, name + "/"));
    return std::nullopt;
  }

  absl::StatusOr<TensorSummary> Summary(const Store& store, const std::string& name) const {
    if (!array_->foreign.empty()) {
      return TensorSummary{.name = name,
                           .foreign_dtype = array_->foreign,
                           .shape = array_->chunked.spec.shape,
                           .version = VersionOf(store.file->state(), digest_)};
    }
    ASSIGN_OR_RETURN(const OpenTensor opened, OpenArray(store));
    return Summarise(name, opened);
  }

  absl::StatusOr<OpenTensor> OpenArray(const Store& store) const {
    if (!array_->foreign.empty()) {
      return Error(Reason::kFileUnreadable,
                   "it has %s, which is not supported; read it with zarr, and store it as numbers "
                   "with zarr.create_array(path, data=values)",
                   array_->foreign);
    }
    const std::string folder = FolderOf(*store.file);
    ChunkedArray array = array_->chunked;
    array.locator = MakeZarrLocator(store.file->storage(), folder, *array_);
    array.name = Quoted(folder.empty() ? "." : folder.substr(0, folder.size() - 1));
    ASSIGN_OR_RETURN(OpenTensor opened, OpenChunked(std::move(array)));
    opened.version = VersionOf(store.file->state(), digest_);
    opened.attributes = attributes_;
    if (store.file->path().ends_with(kZarr2ArrayFormat.name_in_folder)) {
      ASSIGN_OR_RETURN(opened.attributes, Zarr2Attributes(store));
    }
    opened.tensor.packing = PackingOf(opened.attributes.get(), opened.tensor.spec.dtype, false);
    return opened;
  }

  absl::StatusOr<std::shared_ptr<const Attributes>> Zarr2Attributes(const Store& store) const {
    ASSIGN_OR_RETURN(const std::optional<Member> beside,
                     ParseMember(store, FolderOf(*store.file), kZarr2AttributesFormat));
    std::shared_ptr<const Attributes> written = beside ? beside->header->attributes_ : nullptr;
    // xarray, which names the dimensions, moves _FillValue to fill_value. For other writers that is
    // mostly a zero, which is a value like any other.
    if (!written || !array_->missing || !written->contains("_ARRAY_DIMENSIONS") ||
        written->contains(kFillValueAttribute)) {
      return written;
    }
    RETURN_IF_ERROR(store.files.Hold(MemoryBytesOf(*written)));
    return WithFillValue(*written, *array_->missing);
  }

  const std::optional<ZarrArray> array_;
  const std::shared_ptr<const Attributes> attributes_;  // or null
  const uint64_t digest_;
  const int64_t memory_bytes_;
};

using ZarrRead = absl::StatusOr<std::unique_ptr<Header>>;

ZarrRead DescribeZarr3(const nlohmann::json& metadata, std::string_view text) {
  if (MemberOf(metadata, "zarr_format") != 3) return MalformedZarr("zarr_format", "3");
  const nlohmann::json& type = MemberOf(metadata, "node_type");
  if (type == "group") return std::make_unique<ZarrHeader>(std::nullopt, nullptr, text);
  if (type != "array") return MalformedZarr("node_type", R"("array" or "group")");
  ASSIGN_OR_RETURN(ZarrArray array, ParseZarr3Array(metadata));
  auto attributes = AttributesFromJson(MemberOf(metadata, "attributes"));
  if (array.missing) attributes = WithFillValue(*attributes, *array.missing);
  return std::make_unique<ZarrHeader>(std::move(array), std::move(attributes), text);
}

ZarrRead DescribeZarr2Array(const nlohmann::json& metadata, std::string_view text) {
  ASSIGN_OR_RETURN(ZarrArray array, ParseZarr2Array(metadata));
  return std::make_unique<ZarrHeader>(std::move(array), nullptr, text);
}

ZarrRead DescribeZarr2Group(const nlohmann::json& metadata, std::string_view text) {
  if (MemberOf(metadata, "zarr_format") != 2) return MalformedZarr("zarr_format", "2");
  return std::make_unique<ZarrHeader>(std::nullopt, nullptr, text);
}

ZarrRead DescribeZarr2Attributes(const nlohmann::json& attributes, std::string_view text) {
  return std::make_unique<ZarrHeader>(std::nullopt, AttributesFromJson(attributes), text);
}

template <ZarrRead (*Describe)(const nlohmann::json&, std::string_view)>
ZarrRead ReadZarr(const HeaderInput& input) {
  if (input.file.size() > kMaxZarrMetadataBytes) {
    return Error(Reason::kFileUnreadable, "the Zarr metadata has %d bytes; the limit is %d",
                 input.file.size(), kMaxZarrMetadataBytes);
  }
  ASSIGN_OR_RETURN(const std::string text, input.Read(input.file.size()));
  ASSIGN_OR_ANNOTATE(const nlohmann::json metadata, ParsePythonJson(text, input.cover),
                     "the Zarr metadata");
  return Describe(metadata, text);
}

}  // namespace

const FileFormat kZarr3Format = {
    .name = "Zarr metadata", .read = ReadZarr<DescribeZarr3>, .name_in_folder = "zarr.json"};
const FileFormat kZarr2ArrayFormat = {
    .name = "Zarr metadata", .read = ReadZarr<DescribeZarr2Array>, .name_in_folder = ".zarray"};
const FileFormat kZarr2GroupFormat = {
    .name = "Zarr metadata", .read = ReadZarr<DescribeZarr2Group>, .name_in_folder = ".zgroup"};
const FileFormat kZarr2AttributesFormat = {.name = "Zarr attributes",
                                           .read = ReadZarr<DescribeZarr2Attributes>,
                                           .name_in_folder = ".zattrs"};

}  // namespace restride::internal
