#include "server/methods/sources.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "sources/picture.h"
#include "wire/convert.h"

namespace restride::server {
namespace {

using internal::Annotate;
using internal::Error;
using internal::Invalid;
using internal::Reason;

// What an open source takes up, beside copies of its path.
constexpr int64_t kBytesPerSource = 768;
// An upload of pictures is admitted as if it were this much larger, about what they decode to, so
// that no more are received than can then be decoded.
constexpr int64_t kDecodedPerEncodedByte = 10;

internal::NodePtr NodeOf(const std::string& data) {
  return internal::MakeMemoryNode({reinterpret_cast<const std::byte*>(data.data()), data.size()});
}

int64_t UploadBytesOf(const v1::Source& source) {
  if (!source.has_upload()) return source.picture().upload_bytes();
  const auto spec = wire::SpecFromWire(source.upload().dtype(), source.upload().shape());
  return spec.ok() ? *ByteCount(*spec) : 0;
}

}  // namespace

absl::Status Sources::Add(const v1::Source& source) {
  RETURN_IF_ERROR(Open(source));
  if (files_) files_->DropHeaders();
  return absl::OkStatus();
}

absl::Status Sources::AddAll(const v1::Batch& batch) {
  RETURN_IF_ERROR(ReceiveIfPictures(batch));
  for (const v1::Source& source : batch.sources()) {
    const std::string& path = source.file().path();
    RETURN_IF_ERROR(call_.Hold(kBytesPerSource + (3 * std::ssize(path))));
    if (const absl::Status status = Open(source); !status.ok()) {
      return Annotate(status, absl::StrFormat("sources[%d]", inputs_.size()));
    }
    if (source.has_file()) inputs_.back().name = internal::Quoted(path);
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
  const absl::Status held = call_.HoldWhileReceiving(
      footprint, std::min(std::min(upload_bytes_, most) * kDecodedPerEncodedByte, most));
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

absl::Status Sources::Open(const v1::Source& source) {
  switch (source.kind_case()) {
    case v1::Source::kTensor:
      return Annotate(OpenInline(source.tensor()), "source.tensor");
    case v1::Source::kFile:
      return OpenFile(source.file());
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
  Push({std::move(spec)}, NodeOf(data));
  return absl::OkStatus();
}

absl::Status Sources::OpenFile(const v1::FileSource& file) {
  if (file.path().empty()) {
    return Invalid("source.file.path is empty; name a file under the data root");
  }
  internal::TensorChoice choice{.dtype = wire::FromWire(file.dtype())};
  if (file.has_tensor()) choice.name = file.tensor();
  if (file.has_raw()) choice.raw_shape = wire::FromWire(file.raw().shape());
  choice.raw_offset = file.raw().offset();
  choice.raw_big_endian = file.raw().big_endian();
  choice.picture = ChoiceOf(file.picture());

  call_.account().NoteSource(file.path());
  if (!files_) {
    ASSIGN_OR_RETURN(const internal::Storage* const storage, call_.OpenStorage());
    files_.emplace(*storage, &call_.runtime().headers,
                   [this](int64_t bytes) { return call_.CoverParsing(bytes); });
  }
  ASSIGN_OR_RETURN(internal::OpenTensor opened, files_->Open(file.path(), choice, file.version()));
  if (keeps_stored_ && (opened.chunks || opened.attributes)) {
    stored_.resize(inputs_.size());
    stored_.push_back({std::move(opened.chunks), std::move(opened.attributes)});
  }
  Push(std::move(opened.tensor), std::move(opened.node), std::move(opened.version));
  return absl::OkStatus();
}

absl::Status Sources::AddUpload(const v1::TensorSpec& message) {
  ASSIGN_OR_RETURN(const TensorSpec spec, wire::SpecFromWire(message.dtype(), message.shape()));
  ASSIGN_OR_RETURN(internal::NodePtr node, NextUpload(*ByteCount(spec), spec.dtype));
  Push({spec}, std::move(node));
  return absl::OkStatus();
}

absl::StatusOr<internal::NodePtr> Sources::NextUpload(int64_t bytes, Dtype dtype) {
  const internal::ByteRange range{next_upload_, next_upload_ + bytes};
  if (range.end > internal::kMaxTensorBytes)
    return Invalid("the uploads add up to over 2^60 bytes");
  next_upload_ = range.end;
  upload_bytes_ = std::max(upload_bytes_, range.end);
  return internal::MakeUploadNode(window_, range, dtype);
}

absl::Status Sources::OpenPicture(const v1::Picture& picture) {
  internal::NodePtr encoded = NodeOf(picture.data());
  if (picture.has_upload_bytes()) {
    if (!upload_) return Invalid("upload_bytes is only for a batch of TransformBatchUpload");
    ASSIGN_OR_RETURN(encoded, NextUpload(picture.upload_bytes(), Dtype::kUint8));
  }
  ASSIGN_OR_RETURN(
      internal::OpenTensor opened,
      internal::OpenPicture(std::move(encoded), ChoiceOf(picture.options()),
                            absl::StrFormat("the picture in sources[%d]", inputs_.size())));
  Push(std::move(opened.tensor), std::move(opened.node));
  return absl::OkStatus();
}

internal::PictureChoice Sources::ChoiceOf(const v1::PictureOptions& options) const {
  // The two enums are in the same order, after the unspecified value.
  return {static_cast<internal::PictureMode>(std::max(options.mode() - 1, 0)),
          !options.has_orient() || options.orient(), call_.runtime().options.max_image_pixels};
}

void Sources::Push(internal::StoredTensor tensor, internal::NodePtr node, std::string version) {
  inputs_.push_back({std::move(tensor)});
  nodes_.push_back(std::move(node));
  versions_.push_back(std::move(version));
}

}  // namespace restride::server
