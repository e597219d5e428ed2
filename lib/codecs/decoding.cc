#include "codecs/decoding.h"

#include <algorithm>

#include "base/errors.h"

namespace restride::internal {

absl::Status TruncatedPicture(PictureFormat format) {
  return Error(Reason::kFileUnreadable, "the %s is truncated", PictureFormatName(format));
}

absl::Status DamagedPicture(PictureFormat format, std::string_view cause) {
  return Error(Reason::kFileUnreadable, "the %s is damaged: %s", PictureFormatName(format), cause);
}

absl::Status ChangedPicture(PictureFormat format) {
  return Error(Reason::kSourceChanged, "the %s changed while it was read",
               PictureFormatName(format));
}

absl::StatusOr<std::string_view> PictureInput::At(int64_t offset, int64_t count) {
  constexpr int64_t kLeastRead = 4096;
  if (count > size_ - offset) return TruncatedPicture(format_);
  if (count == 0) return std::string_view();
  if (offset < start_ || offset + count > start_ + std::ssize(buffer_)) {
    buffer_.clear();
    buffer_.resize(std::min(std::max(count, kLeastRead), size_ - offset));
    start_ = offset;
    if (absl::Status status =
            read_(offset, {reinterpret_cast<std::byte*>(buffer_.data()), buffer_.size()});
        !status.ok()) {
      buffer_.clear();
      return status;
    }
  }
  return std::string_view(buffer_).substr(offset - start_, count);
}

absl::StatusOr<std::string_view> PictureInput::From(int64_t offset) {
  const int64_t buffered = offset >= start_ ? start_ + std::ssize(buffer_) - offset : 0;
  return At(offset,
            std::clamp<int64_t>(buffered > 0 ? buffered : size_ - offset, 1, kPictureBlockBytes));
}

}  // namespace restride::internal
