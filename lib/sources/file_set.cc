#include "sources/file_set.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "sources/foreign_formats.h"
#include "sources/formats.h"
#include "sources/raw.h"

namespace restride::internal {
namespace {

absl::StatusOr<std::string> ReadStart(const StorageFile& file) {
  return file.ReadString(0, std::min(file.size(), HeaderInput::kStartBytes));
}

// A file can have two names, and with them two formats.
struct CachedHeader final : Cacheable {
  CachedHeader(const FileFormat* of, std::shared_ptr<const Header> parsed)
      : format(of), header(std::move(parsed)) {}

  int64_t memory_bytes() const override { return header->memory_bytes(); }

  const FileFormat* format;
  std::shared_ptr<const Header> header;
};

}  // namespace

FileSet::FileSet(const Storage& storage, HeaderCache* cache, Cover cover)
    : storage_(storage), cache_(cache), cover_(std::move(cover)) {}

absl::StatusOr<OpenTensor> FileSet::Open(const std::string& path, const TensorChoice& choice,
                                         const std::string& required_version) {
  const auto open = [&]() -> absl::StatusOr<OpenTensor> {
    ASSIGN_OR_RETURN(OpenTensor opened,
                     choice.raw_shape ? OpenByShape(path, choice) : OpenByHeader(path, choice));
    if (const Dtype dtype = opened.tensor.spec.dtype; choice.dtype.value_or(dtype) != dtype) {
      return Invalid("dtype is %s, but the file holds %s; leave it out, and cast if need be",
                     DtypeName(*choice.dtype), DtypeName(dtype));
    }
    if ((choice.picture.mode != PictureMode::kRgb || !choice.picture.orient) &&
        !opened.is_picture) {
      return Invalid("mode and orient are for a JPEG or PNG, and this is not read as one");
    }
    RETURN_IF_ERROR(CheckVersion(opened.version, required_version));
    return opened;
  };
  absl::StatusOr<OpenTensor> opened = open();
  if (!opened.ok()) return Annotate(opened.status(), Quoted(path));
  return opened;
}

absl::Status FileSet::List(const std::string& path, const std::optional<std::string>& after,
                           TensorVisitor visit) {
  ASSIGN_OR_ANNOTATE(const ParsedFile parsed, Parse(path), Quoted(path));
  return Annotate(parsed.header->List({*this, parsed.file}, after, visit), Quoted(path));
}

absl::Status FileSet::CheckUnchanged() const {
  for (const Member& member : members_) RETURN_IF_ERROR(member.file->CheckUnchanged());
  return absl::OkStatus();
}

void FileSet::DropHeaders() {
  for (Member& member : members_) member.header.reset();
  header_bytes_ = covered_bytes_ = 0;
}

bool FileSet::Has(const FileState& state) const {
  return std::ranges::any_of(members_, [&](const Member& member) {
    return member.file->state().identity == state.identity;
  });
}

absl::StatusOr<ParsedFile> FileSet::Parse(const std::string& path) {
  ASSIGN_OR_RETURN(Member* const member, Find(path));
  if (!member->header) member->header = ReadHeader(*member);
  ASSIGN_OR_RETURN(std::shared_ptr<const Header> header, *member->header);
  return ParsedFile{member->file, member->format, std::move(header)};
}

absl::Status FileSet::Hold(int64_t bytes) {
  header_bytes_ += bytes;
  return CoverParsing(0);
}

absl::StatusOr<FileSet::Member*> FileSet::Find(const std::string& path) {
  if (const auto known = by_path_.find(path); known != by_path_.end()) return known->second;
  ASSIGN_OR_RETURN(const FileState state, storage_.Stat(path));
  if (state.kind != FileState::Kind::kFolder) return FindFile(path, state);
  ASSIGN_OR_RETURN(Member* const member, FindInFolder(path));
  return by_path_[path] = member;
}

absl::StatusOr<FileSet::Member*> FileSet::FindInFolder(const std::string& folder) {
  std::string tried;
  for (const FileFormat* format : FileFormats()) {
    const std::string_view name = format->name_in_folder;
    if (name.empty()) continue;
    const std::string path = JoinPath(folder, name);
    const absl::StatusOr<FileState> state = storage_.Stat(path);
    if (state.ok()) return AnnotateResult(FindFile(path, *state), name);
    if (!absl::IsNotFound(state.status())) return Annotate(state.status(), name);
    tried.append(tried.empty() ? "" : " or ").append(name);
  }
  return Error(Reason::kFileUnreadable, "it is a directory without %s; name a file in it", tried);
}

absl::StatusOr<FileSet::Member*> FileSet::FindFile(const std::string& path,
                                                   const FileState& state) {
  RETURN_IF_ERROR(CheckRegular(state));
  if (const auto known = by_path_.find(path); known != by_path_.end()) return known->second;
  ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> opened, storage_.Open(path));
  members_.push_back({std::make_shared<SourceFile>(storage_, kept_, path, opened)});
  return by_path_[path] = &members_.back();
}

absl::StatusOr<std::shared_ptr<const Header>> FileSet::ReadHeader(Member& member) {
  const absl::Time read_at = absl::Now();
  const FileState& state = member.file->state();
  ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> file, member.file->Opened());
  ASSIGN_OR_RETURN(const std::string start, ReadStart(*file));
  ASSIGN_OR_RETURN(member.format, FindFormat(member.file->path(), *file, start));
  const FileFormat* const format = member.format;
  if (format == nullptr) return RefuseUnrecognised(member.file->path(), start);
  if (const auto cached = cache_ != nullptr ? cache_->Find(state) : nullptr) {
    const auto& item = static_cast<const CachedHeader&>(*cached);
    if (item.format == format) return item.header;
  }
  const Cover cover = [this](int64_t bytes) { return CoverParsing(bytes); };
  ASSIGN_OR_RETURN(std::shared_ptr<const Header> header, format->read({*file, start, cover}));
  header_bytes_ += header->memory_bytes();
  if (cache_ != nullptr) {
    cache_->Offer(state, read_at, std::make_shared<CachedHeader>(format, header));
  }
  return header;
}

// The voxels of a pair have no signature, so the file beside them has to tell.
absl::Status FileSet::RefuseUnrecognised(const std::string& path, std::string_view start) const {
  const auto start_of = [this](const std::string& other) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const FileState state, storage_.Stat(other));
    RETURN_IF_ERROR(CheckRegular(state));
    ASSIGN_OR_RETURN(const std::unique_ptr<StorageFile> file, storage_.Open(other));
    return ReadStart(*file);
  };
  if (const std::optional<std::string> header = HeaderOfPair(path)) {
    RETURN_IF_ERROR(CheckNotVoxelsOf(start_of(*header).value_or("")));
  }
  return Unrecognised(start, path);
}

absl::StatusOr<OpenTensor> FileSet::OpenByHeader(const std::string& path,
                                                 const TensorChoice& choice) {
  // Some writers leave the top of a Zarr store without metadata. Its arrays still open by name.
  if (choice.name && IsPlainPath(*choice.name) && absl::IsFailedPrecondition(Find(path).status())) {
    const absl::StatusOr<ParsedFile> inner = Parse(JoinPath(path, *choice.name));
    if (inner.ok() && inner->format->recognise == nullptr) {
      return inner->header->Open({*this, inner->file}, {.name = "", .dtype = choice.dtype});
    }
  }
  ASSIGN_OR_RETURN(const ParsedFile parsed, Parse(path));
  return parsed.header->Open({*this, parsed.file}, choice);
}

absl::StatusOr<OpenTensor> FileSet::OpenByShape(const std::string& path,
                                                const TensorChoice& choice) {
  ASSIGN_OR_RETURN(Member* const member, Find(path));
  if (member->file->path() != path) return CheckRegular({.kind = FileState::Kind::kFolder});
  RETURN_IF_ERROR(CheckRawChoice(choice));
  if (!member->visible) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> file, member->file->Opened());
    RETURN_IF_ERROR(storage_.CheckNotHidden(path, *file));
    member->visible = true;
  }
  if (choice.raw_offset != 0) return OpenRaw(member->file, choice);
  if (!member->certain_format) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> file, member->file->Opened());
    ASSIGN_OR_RETURN(const std::string start, ReadStart(*file));
    ASSIGN_OR_RETURN(member->certain_format, FindCertainFormat(path, *file, start));
  }
  const FileFormat* const format = *member->certain_format;
  if (format == nullptr) return OpenRaw(member->file, choice);
  return OpenRawOverHeader(member->file, choice, *format,
                           [&](const TensorChoice& own) { return OpenByHeader(path, own); });
}

absl::Status FileSet::CoverParsing(int64_t bytes) {
  if (!cover_ || header_bytes_ + bytes <= covered_bytes_) return absl::OkStatus();
  // With room to grow, so that a thousand small headers do not ask a thousand times.
  const int64_t wanted = header_bytes_ + (header_bytes_ / 4) + bytes;
  RETURN_IF_ERROR(cover_(wanted));
  covered_bytes_ = wanted;
  return absl::OkStatus();
}

}  // namespace restride::internal
