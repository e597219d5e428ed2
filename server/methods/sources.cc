#include "server/methods/sources.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "formats/picture.h"
#include "graph/budget.h"
#include "recipes/transparency.h"
#include "wire/convert.h"

namespace restride::server {
namespace {

using internal::Annotate;
using internal::Error;
using internal::Invalid;
using internal::Reason;

// What an open source takes up, beside copies of its path.
constexpr int64_t kBytesPerSource = 1280;
// An upload of pictures is admitted as if it were this much larger, about what they decode to, so
// that no more are received than can then be decoded.
constexpr int64_t kDecodedPerEncodedByte = 10;

// The version of a file that did not open. A resumed call fails if it does by then.
constexpr std::string_view kUnopened = "unopened";

absl::Span<const std::byte> BytesOf(const std::string& data) {
  return {reinterpret_cast<const std::byte*>(data.data()), data.size()};
}

std::string NameOf(const v1::FileSource& file) {
  const std::string path = internal::Quoted(file.path());
  return file.has_member() ? path + ": member " + internal::Quoted(file.member().name()) : path;
}

std::optional<std::string> TensorOf(const v1::FileSource& file) {
  return file.has_tensor() ? std::optional(file.tensor()) : std::nullopt;
}

std::optional<internal::TarMember> MemberOf(const v1::FileSource& file) {
  if (!file.has_member()) return std::nullopt;
  const v1::TarMember& member = file.member();
  return internal::TarMember{member.name(), member.offset(), member.byte_count()};
}

int64_t UploadBytesOf(const v1::Source& source) {
  if (!source.has_upload()) return source.picture().upload_bytes();
  const auto spec = wire::SpecFromWire(source.upload().dtype(), source.upload().shape());
  return spec.ok() ? *ByteCount(*spec) : 0;
}

}  // namespace

absl::Status Sources::Add(const v1::Source& source) {
  ASSIGN_OR_RETURN(std::vector<OpenedFile> files, OpenFiles({&source}));
  RETURN_IF_ERROR(Open(source, std::move(files[0])));
  if (files_) files_->DropHeaders();
  return absl::OkStatus();
}

absl::Status Sources::AddAll(const v1::Batch& batch) {
  forgives_ = batch.map().zero_bad_samples();
  transparency_ = recipes::TransparencyOfSources(batch);
  RETURN_IF_ERROR(ReceiveIfPictures(batch));
  const absl::Span<const v1::Source* const> sources(batch.sources().data(), batch.sources_size());
  for (const v1::Source* source : sources) {
    const v1::FileSource& file = source->file();
    const int64_t name_bytes = std::ssize(file.path()) + std::ssize(file.member().name());
    RETURN_IF_ERROR(call_.Hold(kBytesPerSource + (4 * name_bytes)));
  }
  nodes_.resize(sources.size());
  ASSIGN_OR_RETURN(std::vector<OpenedFile> files, OpenFiles(sources));
  for (const v1::Source* source : sources) {
    RETURN_IF_ERROR(call_.stop().Check());
    if (const absl::Status status = Open(*source, std::move(files[inputs_.size()])); !status.ok()) {
      return Annotate(status, absl::StrFormat("sources[%d]", inputs_.size()));
    }
    if (source->has_file()) inputs_.back().name = NameOf(source->file());
  }
  if (files_) files_->DropHeaders();
  return absl::OkStatus();
}

// The shape of a picture is in its data, so nothing can be planned before that has arrived.
absl::Status Sources::ReceiveIfPictures(const v1::Batch& batch) {
  const auto is_uploaded_picture = [](const v1::Source& source) {
    return source.picture().has_upload_bytes();
  };
  if (!stream_ || std::ranges::none_of(batch.sources(), is_uploaded_picture)) {
    return absl::OkStatus();
  }
  for (const v1::Source& source : batch.sources()) {
    const int64_t bytes = UploadBytesOf(source);
    if (bytes < 0 || bytes > internal::kMaxTensorBytes - upload_bytes_) {
      return Invalid("an upload has %d bytes; each must have 0 or more, and all at most 2^60",
                     bytes);
    }
    upload_bytes_ += bytes;
  }
  const int64_t most = call_.runtime().admission.most_for_one_call() / 4;
  const int64_t footprint = internal::Buffer::Footprint(upload_bytes_);
  const absl::Status held = call_.memory().Grow(
      footprint,
      std::clamp<int64_t>(std::min(upload_bytes_, most) * kDecodedPerEncodedByte, 1, most));
  RETURN_IF_ERROR(Annotate(held, "an upload with pictures is held whole"));
  ASSIGN_OR_RETURN(Upload* const upload, BeginUpload(upload_bytes_));
  RETURN_IF_ERROR(upload->Advance({0, upload_bytes_}));
  return upload->Finish();
}

absl::StatusOr<Upload*> Sources::BeginUpload(int64_t window_bytes) {
  if (!stream_) return nullptr;
  if (upload_) return &*upload_;
  ASSIGN_OR_RETURN(internal::Buffer buffer,
                   internal::Buffer::Allocate(window_bytes, call_.runtime().buffers.get()));
  call_.SendInitialMetadata();
  const bool one_tensor = inputs_.size() == 1 && upload_bytes_ > 0;
  return &upload_.emplace(call_, *std::move(stream_), upload_bytes_,
                          one_tensor ? ToString(inputs_[0].tensor.spec) : "the upload",
                          std::move(buffer), window_);
}

absl::Status Sources::Open(const v1::Source& source, OpenedFile file) {
  switch (source.kind_case()) {
    case v1::Source::kTensor:
      return Annotate(OpenInline(source.tensor()), "source.tensor");
    case v1::Source::kFile:
      return AddFile(source.file(), std::move(file));
    case v1::Source::kUpload:
      if (takes_uploads_) return Annotate(AddUpload(source.upload()), "upload");
      return Invalid("source.upload is only for a batch of TransformBatchUpload");
    case v1::Source::kPicture:
      return Annotate(OpenPicture(source.picture()), "source.picture");
    case v1::Source::KIND_NOT_SET:
      break;
  }
  return Invalid("source is empty; set its tensor or its file, or a picture");
}

absl::Status Sources::OpenInline(const v1::Tensor& tensor) {
  ASSIGN_OR_RETURN(TensorSpec spec, wire::SpecFromWire(tensor.dtype(), tensor.shape()));
  const std::string& data = tensor.data();
  if (const int64_t needed = *ByteCount(spec); std::ssize(data) != needed) {
    return Error(Reason::kSizeMismatch, "data has %d bytes; %s needs %d", data.size(),
                 ToString(spec), needed);
  }
  return Push(internal::OpenTensor{{std::move(spec)}, "", internal::MakeMemoryNode(BytesOf(data))});
}

absl::StatusOr<std::vector<Sources::OpenedFile>> Sources::OpenFiles(
    absl::Span<const v1::Source* const> sources) {
  std::vector<OpenedFile> files(sources.size());
  if (std::ranges::none_of(sources, &v1::Source::has_file)) return files;
  ASSIGN_OR_RETURN(const internal::Storage* const storage, call_.OpenStorage());
  files_.emplace(
      *storage, &call_.runtime().headers,
      [this](int64_t bytes) { return call_.memory().Grow(0, bytes); },
      [this](int64_t bytes) { return Spare(bytes); });
  if (storage->profile().overlaps) {
    std::vector<internal::FileSet::Expected> expected;
    for (const v1::Source* source : sources) {
      const v1::FileSource& file = source->file();
      if (!file.path().empty()) expected.push_back({file.path(), TensorOf(file), MemberOf(file)});
    }
    files_->Expect(expected);
  }
  const auto open = [&](int64_t i) {
    if (!sources[i]->has_file()) return absl::OkStatus();
    files[i] = internal::Waiter::OutOfMemory();  // if it throws
    files[i] = OpenFile(sources[i]->file(), i);
    return Forgives(files[i].status(), sources[i]->file()) ? absl::OkStatus() : files[i].status();
  };
  // Each error is kept with its file, so that they are reported in the order of the sources.
  storage->ForEach(std::ssize(sources), open).IgnoreError();
  return files;
}

bool Sources::Spare(int64_t bytes) {
  const internal::Lock lock(mutex_);
  if (bytes < 0) {
    spared_bytes_ += bytes;
    call_.memory().Shrink(-bytes);
    return true;
  }
  if (bytes > unused_bytes_) {
    // In growing amounts, so that a thousand small files do not ask a thousand times.
    const int64_t left =
        internal::Budget(call_.runtime().options.memory_budget).ahead() - spared_bytes_;
    const int64_t more = std::min(bytes + (spared_bytes_ / 4), left);
    if (more < bytes || !call_.memory().TryGrow(more)) return false;
    spared_bytes_ += more;
    unused_bytes_ += more;
  }
  unused_bytes_ -= bytes;
  return true;
}

Sources::OpenedFile Sources::OpenFile(const v1::FileSource& file, size_t place) {
  RETURN_IF_ERROR(call_.stop().Check());
  if (file.path().empty()) {
    return Invalid("source.file.path is empty; name a file under the data root");
  }
  internal::TensorChoice choice{
      .name = TensorOf(file), .dtype = wire::FromWire(file.dtype()), .member = MemberOf(file)};
  if (file.has_raw()) choice.raw_shape = wire::FromWire(file.raw().shape());
  choice.raw_offset = file.raw().offset();
  choice.raw_big_endian = file.raw().big_endian();
  choice.picture = ChoiceOf(file.picture(), place);
  if (file.version() != kUnopened) return files_->Open(file.path(), choice, file.version());
  ASSIGN_OR_RETURN(const internal::OpenTensor opened, files_->Open(file.path(), choice, ""));
  return Annotate(internal::CheckVersion(opened.version, file.version()), NameOf(file));
}

absl::Status Sources::AddFile(const v1::FileSource& source, OpenedFile file) {
  call_.account().NoteSource(source.path());
  if (keeps_stored_ && file.ok() && (file->chunks || file->attributes)) {
    stored_.resize(inputs_.size());
    stored_.push_back({std::move(file->chunks), std::move(file->attributes)});
  }
  RETURN_IF_ERROR(Push(std::move(file), source));
  if (!inputs_.back().error.ok()) versions_.back() = kUnopened;
  return absl::OkStatus();
}

absl::Status Sources::AddUpload(const v1::TensorSpec& message) {
  ASSIGN_OR_RETURN(const TensorSpec spec, wire::SpecFromWire(message.dtype(), message.shape()));
  ASSIGN_OR_RETURN(const internal::ByteRange range, NextUpload(*ByteCount(spec)));
  return Push(
      internal::OpenTensor{{spec}, "", internal::MakeUploadNode(window_, range, spec.dtype)});
}

absl::StatusOr<internal::ByteRange> Sources::NextUpload(int64_t bytes) {
  const internal::ByteRange range{next_upload_, next_upload_ + bytes};
  if (range.end > internal::kMaxTensorBytes)
    return Invalid("the uploads add up to over 2^60 bytes");
  next_upload_ = range.end;
  upload_bytes_ = std::max(upload_bytes_, range.end);
  return range;
}

absl::Status Sources::OpenPicture(const v1::Picture& picture) {
  absl::Span<const std::byte> encoded = BytesOf(picture.data());
  if (picture.has_upload_bytes()) {
    if (!upload_) return Invalid("upload_bytes is only for a batch of TransformBatchUpload");
    ASSIGN_OR_RETURN(const internal::ByteRange range, NextUpload(picture.upload_bytes()));
    encoded = absl::MakeSpan(window_.data + range.begin, range.size());
  }
  return Push(internal::OpenPicture(internal::FileInMemory(encoded),
                                    ChoiceOf(picture.options(), inputs_.size()),
                                    absl::StrFormat("the picture in sources[%d]", inputs_.size())));
}

internal::PictureChoice Sources::ChoiceOf(const v1::PictureOptions& options, size_t place) const {
  // The two enums are in the same order, after the unspecified value.
  return {static_cast<internal::PictureMode>(std::max(options.mode() - 1, 0)),
          !options.has_orient() || options.orient(), call_.runtime().options.max_image_pixels,
          options.draft(),
          transparency_.empty() ? internal::Transparency::kDropped : transparency_[place]};
}

// A file of which a version was asked for has opened before, and some of it may have been sent.
// But a tar's version is known without opening its members, and while it holds, so do their faults.
bool Sources::Forgives(const absl::Status& status, const v1::FileSource& file) {
  const std::string& required = file.version();
  return forgives_ && internal::IsFaultOfData(status) &&
         (required.empty() || required == kUnopened ||
          files_->IsTarOfVersion(file.path(), required));
}

absl::Status Sources::Push(OpenedFile opened, const v1::FileSource& file) {
  if (!opened.ok() && !Forgives(opened.status(), file)) return opened.status();
  internal::Graph::Input& input = inputs_.emplace_back();
  if (!opened.ok()) {
    input.error = opened.status();
    opened.emplace();
    opened->tensor.spec = {Dtype::kUint8, {0}};
    opened->node = internal::MakeMemoryNode({});
  }
  input.tensor = std::move(opened->tensor);
  nodes_[inputs_.size() - 1] = std::move(opened->node);
  if (!opened->drafts.empty()) input.first_draft = std::ssize(nodes_);
  nodes_.insert(nodes_.end(), opened->drafts.begin(), opened->drafts.end());
  versions_.push_back(std::move(opened->version));
  return call_.Hold(kBytesPerSource * (std::ssize(opened->drafts) + (opened->member ? 1 : 0)));
}

}  // namespace restride::server
