#include "formats/file_set.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "formats/foreign.h"
#include "formats/raw.h"
#include "formats/table.h"

namespace restride::internal {
namespace {

// Of a file that is too large to hold, this much nearly always has the header.
constexpr int64_t kHeadBytes = 32 << 10;
constexpr int64_t kSmallParsingBytes = 256 << 10;

absl::StatusOr<std::string> ReadStart(const StorageFile& file) {
  return file.ReadString(0, std::min(file.size(), HeaderInput::kStartBytes));
}

// A file can have two names, and with them two formats. Raw data has neither format nor header.
struct CachedHeader final : Cacheable {
  CachedHeader(const FileFormat* of, std::shared_ptr<const Header> parsed)
      : format(of), header(std::move(parsed)) {}

  int64_t memory_bytes() const override {
    return header ? header->memory_bytes() : HeaderCache::kMinItemBytes;
  }

  const FileFormat* format;
  std::shared_ptr<const Header> header;
};

}  // namespace

FileSet::FileSet(const Storage& storage, HeaderCache* cache, Cover cover, Spare spare)
    : storage_(storage), cache_(cache), cover_(std::move(cover)), spare_(std::move(spare)) {}

absl::StatusOr<OpenTensor> FileSet::Open(const std::string& path, const TensorChoice& choice,
                                         const std::string& required_version) {
  const auto open = [&]() -> absl::StatusOr<OpenTensor> {
    ASSIGN_OR_RETURN(OpenTensor opened,
                     choice.raw_shape ? OpenByShape(path, choice) : OpenByHeader(path, choice));
    if (const Dtype dtype = opened.tensor.spec.dtype; choice.dtype.value_or(dtype) != dtype) {
      return Invalid("dtype is %s, but the file holds %s; leave it out, and cast if need be",
                     DtypeName(*choice.dtype), DtypeName(dtype));
    }
    const PictureMode mode = choice.picture.mode;
    const bool converts = mode != PictureMode::kRgb && mode != PictureMode::kUnchanged;
    if ((converts || !choice.picture.orient) && !opened.is_picture) {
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
  Lock lock(mutex_);
  const std::vector<std::shared_ptr<const SourceFile>> files = files_;
  lock.unlock();
  return storage_.ForEach(std::ssize(files), [&](int64_t i) { return files[i]->CheckUnchanged(); });
}

void FileSet::DropHeaders() {
  const Lock lock(mutex_);
  members_.clear();
  header_bytes_ = covered_bytes_ = 0;
}

bool FileSet::Has(const FileState& state) const {
  const Lock lock(mutex_);
  return std::ranges::any_of(
      files_, [&](const auto& file) { return file->state().identity == state.identity; });
}

absl::StatusOr<ParsedFile> FileSet::Parse(const std::string& path) {
  ASSIGN_OR_RETURN(std::shared_ptr<const SourceFile> file, Find(path));
  Member& member = MemberAt(file->path());
  const Lock lock(member.mutex);
  if (!member.parsed) member.parsed = ReadHeader(std::move(file));
  return *member.parsed;
}

absl::Status FileSet::Hold(int64_t bytes) {
  const Lock lock(mutex_);
  header_bytes_ += bytes;
  if (!cover_ || bytes <= 0 || header_bytes_ <= covered_bytes_) return absl::OkStatus();
  // With room to grow, so that a thousand small headers do not ask a thousand times.
  const int64_t wanted = header_bytes_ + ((header_bytes_ - bytes) / 4);
  RETURN_IF_ERROR(cover_(wanted));
  covered_bytes_ = wanted;
  return absl::OkStatus();
}

FileSet::Member& FileSet::MemberAt(const std::string& path) {
  const Lock lock(mutex_);
  return members_[path];
}

absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::Find(const std::string& path) {
  Member& member = MemberAt(path);
  const Lock lock(member.mutex);
  if (!member.file) member.file = OpenPath(path);
  return *member.file;
}

absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::OpenPath(const std::string& path) {
  absl::StatusOr<std::unique_ptr<StorageFile>> found = storage_.Open(path, nullptr);
  if (absl::IsFailedPrecondition(found.status())) {
    ASSIGN_OR_RETURN(const FileState state, storage_.Stat(path));
    if (state.kind == FileState::Kind::kFolder) return FindInFolder(path);
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> opened, std::move(found));
  Buffer head;
  if (const Storage::Profile profile = storage_.profile(); profile.waits && spare_) {
    int64_t size = opened->size();
    if (size > profile.read_bytes || !spare_(size)) {
      size = size > kHeadBytes && spare_(kHeadBytes) ? kHeadBytes : 0;
    }
    ASSIGN_OR_RETURN(head, Buffer::Allocate(size));
    RETURN_IF_ERROR(opened->ReadAt(0, head.span()));
  }
  auto file = std::make_shared<const SourceFile>(storage_, kept_, path, opened, std::move(head));
  const Lock lock(mutex_);
  return files_.emplace_back(std::move(file));
}

absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::FindInFolder(const std::string& folder) {
  std::string tried;
  for (const FileFormat* format : FileFormats()) {
    const std::string_view name = format->name_in_folder;
    if (name.empty()) continue;
    const std::string path = JoinPath(folder, name);
    const absl::StatusOr<FileState> state = storage_.Stat(path);
    if (state.ok()) RETURN_IF_ERROR(Annotate(CheckRegular(*state), name));
    if (state.ok()) return AnnotateResult(Find(path), name);
    if (!absl::IsNotFound(state.status())) return Annotate(state.status(), name);
    tried.append(tried.empty() ? "" : " or ").append(name);
  }
  return Error(Reason::kFileUnreadable, "it is a directory without %s; name a file in it", tried);
}

absl::StatusOr<ParsedFile> FileSet::ReadHeader(std::shared_ptr<const SourceFile> file) {
  const absl::Time read_at = absl::Now();
  ASSIGN_OR_RETURN(const std::string start, ReadStart(*file));
  ASSIGN_OR_RETURN(const FileFormat* const format, FindFormat(file->path(), *file, start));
  if (format == nullptr) return RefuseUnrecognised(file->path(), start);
  if (const auto cached = cache_ != nullptr ? cache_->Find(file->state()) : nullptr) {
    const auto& item = static_cast<const CachedHeader&>(*cached);
    if (item.format == format) return ParsedFile{std::move(file), format, item.header};
  }
  int64_t parsing_bytes = 0;
  std::unique_lock turn(large_header_, std::defer_lock);
  const Cover cover = [&](int64_t bytes) {
    if (bytes > kSmallParsingBytes && !turn) turn.lock();
    return Hold(bytes - std::exchange(parsing_bytes, bytes));
  };
  const absl::StatusOr<std::shared_ptr<const Header>> header = format->read({*file, start, cover});
  {
    const Lock lock(mutex_);
    header_bytes_ += (header.ok() ? (*header)->memory_bytes() : 0) - parsing_bytes;
  }
  RETURN_IF_ERROR(header.status());
  if (cache_ != nullptr) {
    cache_->Offer(file->state(), read_at, std::make_shared<CachedHeader>(format, *header));
  }
  return ParsedFile{std::move(file), format, *header};
}

// The voxels of a pair have no signature, so the file beside them has to tell.
absl::Status FileSet::RefuseUnrecognised(const std::string& path, std::string_view start) const {
  const auto start_of = [this](const std::string& other) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const std::unique_ptr<StorageFile> file, storage_.Open(other, nullptr));
    return ReadStart(*file);
  };
  if (const std::optional<std::string> header = HeaderOfPair(path)) {
    const absl::StatusOr<std::string> beside = start_of(*header);
    if (IsInterruption(beside.status())) return beside.status();
    RETURN_IF_ERROR(CheckNotVoxelsOf(beside.value_or("")));
  }
  return Unrecognised(start, path);
}

absl::StatusOr<OpenTensor> FileSet::OpenByHeader(const std::string& path,
                                                 const TensorChoice& choice) {
  // Some writers leave the top of a Zarr store without metadata. Its arrays still open by name.
  if (choice.name && IsPlainPath(*choice.name) && absl::IsFailedPrecondition(Find(path).status())) {
    const absl::StatusOr<ParsedFile> inner = Parse(JoinPath(path, *choice.name));
    if (IsInterruption(inner.status())) return inner.status();
    if (inner.ok() && inner->format->recognise == nullptr) {
      return inner->header->Open({*this, inner->file}, {.name = "", .dtype = choice.dtype});
    }
  }
  ASSIGN_OR_RETURN(const ParsedFile parsed, Parse(path));
  return parsed.header->Open({*this, parsed.file}, choice);
}

absl::StatusOr<OpenTensor> FileSet::OpenByShape(const std::string& path,
                                                const TensorChoice& choice) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const SourceFile> file, Find(path));
  if (file->path() != path) return CheckRegular({.kind = FileState::Kind::kFolder});
  RETURN_IF_ERROR(CheckRawChoice(choice));
  ASSIGN_OR_RETURN(const FileFormat* const format, CertainFormatOf(*file, choice.raw_offset == 0));
  if (format == nullptr) return OpenRaw(file, choice);
  return OpenRawOverHeader(file, choice, *format,
                           [&](const TensorChoice& own) { return OpenByHeader(path, own); });
}

// Fails for a hidden file. A read that skips the start of the file takes it to have no format.
absl::StatusOr<const FileFormat*> FileSet::CertainFormatOf(const SourceFile& file, bool at_start) {
  Member& member = MemberAt(file.path());
  const Lock lock(member.mutex);
  if (!member.visible) RETURN_IF_ERROR(storage_.CheckNotHidden(file.path(), file.state()));
  member.visible = true;
  if (!at_start) return nullptr;
  if (member.certain_format) return *member.certain_format;
  // To find that a large file has no format takes many reads.
  const auto cached = cache_ != nullptr ? cache_->Find(file.state()) : nullptr;
  if (cached && static_cast<const CachedHeader&>(*cached).format == nullptr) return nullptr;
  const absl::Time read_at = absl::Now();
  ASSIGN_OR_RETURN(const std::string start, ReadStart(file));
  ASSIGN_OR_RETURN(member.certain_format, FindCertainFormat(file.path(), file, start));
  if (cache_ != nullptr && *member.certain_format == nullptr && !file.is_in_memory()) {
    cache_->Offer(file.state(), read_at, std::make_shared<CachedHeader>(nullptr, nullptr));
  }
  return *member.certain_format;
}

}  // namespace restride::internal
