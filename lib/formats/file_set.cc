#include "formats/file_set.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "formats/foreign.h"
#include "formats/raw.h"
#include "formats/store_guess.h"
#include "formats/table.h"
#include "formats/tar.h"

namespace restride::internal {
namespace {

constexpr int64_t kSmallParsingBytes = 256 << 10;

// Storage has refused one thing, and may allow another.
bool IsDenial(const absl::Status& status) {
  return IsInterruption(status) && absl::IsFailedPrecondition(status);
}

absl::StatusOr<std::string> ReadStart(const StorageFile& file) {
  return file.ReadString(0, std::min(file.size(), HeaderInput::kStartBytes));
}

// A read that skips the start of the file takes it to have no format.
absl::StatusOr<OpenTensor> OpenAsRaw(
    const std::shared_ptr<const SourceFile>& file, const TensorChoice& choice,
    absl::FunctionRef<absl::StatusOr<const FileFormat*>()> certain_format,
    OpenByItsHeader by_header) {
  if (choice.raw_offset > 0) return OpenRaw(file, choice);
  ASSIGN_OR_RETURN(const FileFormat* const format, certain_format());
  if (format == nullptr) return OpenRaw(file, choice);
  return OpenRawOverHeader(file, choice, *format, by_header);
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
    : storage_(storage),
      cache_(cache),
      cover_(std::move(cover)),
      opener_(storage, std::move(spare)) {}

void FileSet::Expect(absl::Span<const Expected> tensors) {
  const Storage::Profile profile = storage_.profile();
  if (!profile.overlaps) return;
  std::vector<Opener::Wish> wishes;
  for (const auto& [path, name, member] : tensors) {
    if (member) {
      wishes.push_back({path, ClaimedRecordOf(*member)});
    } else if (const FileFormat* store =
                   profile.flat ? GuessStore(storage_, cache_, path) : nullptr) {
      for (std::string& file : FilesOfStore(path, *store, name))
        wishes.push_back({std::move(file)});
    } else {
      wishes.push_back({path});
    }
  }
  opener_.Begin(std::move(wishes));
}

absl::StatusOr<OpenTensor> FileSet::Open(const std::string& path, const TensorChoice& choice,
                                         const std::string& required_version) {
  const auto open = [&]() -> absl::StatusOr<OpenTensor> {
    ASSIGN_OR_RETURN(OpenTensor opened, OpenChosen(path, choice, required_version));
    if (const Dtype dtype = opened.tensor.spec.dtype; choice.dtype.value_or(dtype) != dtype) {
      return Invalid("dtype is %s, but the file holds %s; leave it out, and cast if need be",
                     DtypeName(*choice.dtype), DtypeName(dtype));
    }
    const PictureMode mode = choice.picture.mode;
    const bool is_default = mode == PictureMode::kRgb && choice.picture.orient;
    if (!is_default && mode != PictureMode::kUnchanged && !opened.is_picture) {
      return Invalid("mode and orient are for a picture, and this is not read as one");
    }
    RETURN_IF_ERROR(CheckVersion(opened.version, required_version));
    return opened;
  };
  absl::StatusOr<OpenTensor> opened = open();
  if (!opened.ok()) return Annotate(opened.status(), Quoted(path));
  return opened;
}

absl::Status FileSet::List(const std::string& path, const std::optional<std::string>& after,
                           TensorVisitor visit, int64_t* left_out) {
  ASSIGN_OR_ANNOTATE(const ParsedFile parsed, Parse(path), Quoted(path));
  return Annotate(parsed.header->List({*this, parsed.file, left_out}, after, visit), Quoted(path));
}

absl::Status FileSet::CheckUnchanged() const {
  Lock lock(mutex_);
  const std::vector<std::shared_ptr<const SourceFile>> files = files_;
  lock.unlock();
  return storage_.ForEach(std::ssize(files), [&](int64_t i) { return files[i]->CheckUnchanged(); });
}

void FileSet::DropHeaders() {
  opener_.End();
  const Lock lock(mutex_);
  known_.clear();
  header_bytes_ = covered_bytes_ = 0;
}

bool FileSet::Has(const FileState& state) const {
  const Lock lock(mutex_);
  return std::ranges::any_of(
      files_, [&](const auto& file) { return file->state().identity == state.identity; });
}

bool FileSet::IsTarOfVersion(const std::string& path, const std::string& version) {
  const absl::StatusOr<std::shared_ptr<const SourceFile>> file = Find(path, Start::kUnwanted);
  return file.ok() && VersionOfTar((*file)->state()) == version;
}

absl::StatusOr<ParsedFile> FileSet::Parse(const std::string& path) {
  ASSIGN_OR_RETURN(std::shared_ptr<const SourceFile> file, Find(path));
  Known& known = KnownAt(file->path());
  const Lock lock(known.mutex);
  if (!known.parsed) known.parsed = ReadHeader(std::move(file));
  return *known.parsed;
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

FileSet::Known& FileSet::KnownAt(const std::string& path) {
  const Lock lock(mutex_);
  return known_[path];
}

absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::Find(const std::string& path,
                                                                Start start) {
  Known& known = KnownAt(path);
  const Lock lock(known.mutex);
  if (!known.file) known.file = OpenPath(path, start);
  return *known.file;
}

absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::OpenPath(const std::string& path,
                                                                    Start start) {
  const bool may_be_unseen_folder = storage_.profile().flat && !StandsForFolder(path);
  if (const FileFormat* guess =
          may_be_unseen_folder ? GuessStore(storage_, cache_, path) : nullptr) {
    const std::string_view name = guess->name_in_folder;
    absl::StatusOr<std::shared_ptr<const SourceFile>> store = Find(JoinPath(path, name));
    if (!IsFaultOfData(store.status()) && !IsDenial(store.status())) {
      return AnnotateResult(std::move(store), name);
    }
  }
  const Opener::Opened found =
      opener_.Open({path, start == Start::kWanted ? std::nullopt : std::optional(ByteRange())});
  if (absl::IsNotFound(found.status()) && may_be_unseen_folder) {
    absl::Status as_folder = storage_.Stat(path + "/").status();
    if (as_folder.ok()) return FindInFolder(path);
    if (IsDenial(as_folder)) {
      absl::StatusOr<std::shared_ptr<const SourceFile>> store = FindInFolder(path);
      if (!IsFaultOfData(store.status())) return store;
    } else if (IsInterruption(as_folder)) {
      return as_folder;
    }
  }
  if (absl::IsFailedPrecondition(found.status()) && IsFaultOfData(found.status())) {
    ASSIGN_OR_RETURN(const FileState state, storage_.Stat(path));
    if (state.kind == FileState::Kind::kFolder) return FindInFolder(path);
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const StorageFile> opened, found);
  ASSIGN_OR_RETURN(Buffer head,
                   opener_.ReadHead(*opened, {0, start == Start::kWanted ? opened->size() : 0}));
  return Add(path, opened, std::move(head));
}

std::shared_ptr<const SourceFile> FileSet::Add(const std::string& path,
                                               const std::shared_ptr<const StorageFile>& opened,
                                               Buffer head) {
  auto file = std::make_shared<const SourceFile>(storage_, kept_, path, opened, std::move(head));
  const Lock lock(mutex_);
  return files_.emplace_back(std::move(file));
}

// If a file comes with its first read, the tar is opened anew for each member, and holds that.
absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::FindTar(const std::string& path,
                                                                   const TarMember& member) {
  if (!storage_.profile().overlaps) return Find(path, Start::kUnwanted);
  const Opener::Opened opened = opener_.Open({path, ClaimedRecordOf(member)});
  if (IsFaultOfData(opened.status()) || (opened.ok() && !(*opened)->state().pinned())) {
    return Find(path, Start::kUnwanted);
  }
  RETURN_IF_ERROR(opened.status());
  Known& known = KnownAt(path);
  const Lock lock(known.mutex);
  if (!known.file) known.file = Add(path, *opened, {});
  ASSIGN_OR_RETURN(const std::shared_ptr<const SourceFile> first, *known.file);
  if (!SameContent(first->state(), (*opened)->state())) return ChangedWhileRead();
  return std::make_shared<const SourceFile>(storage_, kept_, path, *opened, Buffer());
}

absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::FindInFolder(const std::string& folder) {
  std::string tried;
  for (const FileFormat* format : FileFormats()) {
    const std::string_view name = format->name_in_folder;
    if (name.empty()) continue;
    const std::string path = JoinPath(folder, name);
    absl::Status there;
    if (!storage_.profile().flat) {
      const absl::StatusOr<FileState> state = storage_.Stat(path);
      there = state.ok() ? CheckRegular(*state) : state.status();
    }
    absl::StatusOr<std::shared_ptr<const SourceFile>> file = there.ok() ? Find(path) : there;
    if (file.ok() && storage_.profile().flat) RememberStore(storage_, cache_, folder, *format);
    if (!absl::IsNotFound(file.status())) return AnnotateResult(std::move(file), name);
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
  ASSIGN_OR_RETURN(std::shared_ptr<const Header> header, ParseAs(*format, *file, start));
  if (cache_ != nullptr) {
    cache_->Offer(file->state(), read_at, std::make_shared<CachedHeader>(format, header));
  }
  return ParsedFile{std::move(file), format, std::move(header)};
}

absl::StatusOr<std::shared_ptr<const Header>> FileSet::ParseAs(const FileFormat& format,
                                                               const SourceFile& file,
                                                               std::string_view start) {
  if (format.read == nullptr)
    return Error(Reason::kFileUnreadable, "the file is %s", format.refusal);
  int64_t parsing_bytes = 0;
  std::unique_lock turn(large_header_, std::defer_lock);
  const Cover cover = [&](int64_t bytes) {
    if (bytes > kSmallParsingBytes && !turn) turn.lock();
    return Hold(bytes - std::exchange(parsing_bytes, bytes));
  };
  absl::StatusOr<std::shared_ptr<const Header>> header = format.read({file, start, cover});
  const Lock lock(mutex_);
  header_bytes_ += (header.ok() ? (*header)->memory_bytes() : 0) - parsing_bytes;
  return header;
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

// A tar's version is checked first, so that a change is never taken for a bad member.
absl::StatusOr<OpenTensor> FileSet::OpenChosen(const std::string& path, const TensorChoice& choice,
                                               const std::string& required_version) {
  if (choice.member) {
    const absl::StatusOr<std::shared_ptr<const SourceFile>> tar = FindTar(path, *choice.member);
    if (absl::IsNotFound(tar.status()) && !required_version.empty()) {
      return Error(Reason::kSourceChanged, "the file has gone since it was listed");
    }
    RETURN_IF_ERROR(tar.status());
    // Nothing shows that the file is a tar from its start, so this may do no more than a raw read.
    const absl::Status visible = CheckVisible(**tar);
    if (absl::IsPermissionDenied(visible) && IsFaultOfData(visible)) {
      return Reworded(visible,
                      "it is hidden: once links are followed, its name or a folder's starts with a "
                      "dot; such a tar gives a member by its name, but not by its offset");
    }
    RETURN_IF_ERROR(visible);
    RETURN_IF_ERROR(CheckVersion(VersionOfTar((*tar)->state()), required_version));
    return OpenInTar(*tar, choice);
  }
  if (choice.name) {
    if (const absl::StatusOr<ParsedFile> tar = Parse(path);
        tar.ok() && tar->format == &kTarFormat) {
      if (choice.raw_shape) RETURN_IF_ERROR(CheckVisible(*tar->file));
      RETURN_IF_ERROR(CheckVersion(VersionOfTar(tar->file->state()), required_version));
      ASSIGN_OR_RETURN(const TensorChoice found, ChooseTarMember(*tar->header, choice));
      return OpenInTar(tar->file, found);
    }
  }
  return choice.raw_shape ? OpenByShape(path, choice) : OpenByHeader(path, choice);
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
  RETURN_IF_ERROR(CheckVisible(*file));
  return OpenAsRaw(
      file, choice, [&] { return CertainFormatOf(*file); },
      [&](const TensorChoice& own) { return OpenByHeader(path, own); });
}

// A member has the identity of its tar, so nothing of it goes into the cache.
absl::StatusOr<OpenTensor> FileSet::OpenInTar(const std::shared_ptr<const SourceFile>& tar,
                                              const TensorChoice& choice) {
  const std::string name = "member " + Quoted(choice.member->name);
  ASSIGN_OR_ANNOTATE(const std::shared_ptr<const SourceFile> file, FileInTar(tar, *choice.member),
                     name);
  const auto open = [&]() -> absl::StatusOr<OpenTensor> {
    // The size in a listing gives the bytes, even of a picture that has just as many pixels.
    if (choice.dtype == Dtype::kUint8 && choice.raw_shape == Shape{file->size()} &&
        choice.raw_offset == 0 && !choice.name) {
      return OpenRaw(file, choice);
    }
    ASSIGN_OR_RETURN(const std::string start, ReadStart(*file));
    const auto by_header = [&](const TensorChoice& own) -> absl::StatusOr<OpenTensor> {
      ASSIGN_OR_RETURN(const FileFormat* const format,
                       FindMemberFormat(file->path(), *file, start));
      ASSIGN_OR_RETURN(const std::shared_ptr<const Header> header, ParseAs(*format, *file, start));
      absl::StatusOr<OpenTensor> opened = header->Open({*this, file}, own);
      RETURN_IF_ERROR(Hold(-header->memory_bytes()));
      return opened;
    };
    if (!choice.raw_shape) return by_header(choice);
    RETURN_IF_ERROR(CheckRawChoice(choice));
    return OpenAsRaw(
        file, choice, [&] { return FindCertainFormat(file->path(), *file, start); }, by_header);
  };
  ASSIGN_OR_ANNOTATE(OpenTensor opened, open(), name);
  opened.version = VersionOfTar(tar->state());
  opened.member = file;
  return opened;
}

// Where storage is slow, one read takes the member together with the header that vouches for it.
absl::StatusOr<std::shared_ptr<const SourceFile>> FileSet::FileInTar(
    const std::shared_ptr<const SourceFile>& tar, const TarMember& member) const {
  ASSIGN_OR_RETURN(const ByteRange range, RecordOf(member, *tar));
  ASSIGN_OR_RETURN(Buffer head, opener_.ReadHead(*tar, range));
  const auto record = std::make_shared<const SourceFile>(tar, range, "", std::move(head));
  RETURN_IF_ERROR(CheckTarRecord(member, *record));
  return std::make_shared<const SourceFile>(record, ByteRange{kTarBlockBytes, range.size()},
                                            tar->path() + "/" + member.name);
}

absl::Status FileSet::CheckVisible(const SourceFile& file) {
  Known& known = KnownAt(file.path());
  const Lock lock(known.mutex);
  if (!known.visible) RETURN_IF_ERROR(storage_.CheckNotHidden(file.path(), file.state()));
  known.visible = true;
  return absl::OkStatus();
}

absl::StatusOr<const FileFormat*> FileSet::CertainFormatOf(const SourceFile& file) {
  Known& known = KnownAt(file.path());
  const Lock lock(known.mutex);
  if (known.certain_format) return *known.certain_format;
  // To find that a large file has no format takes many reads.
  const auto cached = cache_ != nullptr ? cache_->Find(file.state()) : nullptr;
  if (cached && static_cast<const CachedHeader&>(*cached).format == nullptr) return nullptr;
  const absl::Time read_at = absl::Now();
  ASSIGN_OR_RETURN(const std::string start, ReadStart(file));
  ASSIGN_OR_RETURN(known.certain_format, FindCertainFormat(file.path(), file, start));
  if (cache_ != nullptr && *known.certain_format == nullptr && !file.is_in_memory()) {
    cache_->Offer(file.state(), read_at, std::make_shared<CachedHeader>(nullptr, nullptr));
  }
  return *known.certain_format;
}

}  // namespace restride::internal
