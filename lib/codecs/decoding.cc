#include "codecs/decoding.h"

#include <algorithm>
#include <cstring>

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

bool FitsHeader(const PictureHeader& now, const PictureHeader& header) {
  return now.height == header.height && now.width == header.width &&
         now.decoder_bytes <= header.decoder_bytes &&
         (header.mode != PictureMode::kUnchanged || now.channels == header.channels);
}

absl::Status FillTarget(const SampleLayout& layout, const PictureHeader& header,
                        const uint8_t* samples, const PictureTarget& target, PollStop poll) {
  const int64_t row_bytes = target.box.width * header.channels;
  ConvertSamples(layout, header.mode, samples, 1, target.dst, 1);
  for (int64_t i = header.channels; i < row_bytes; ++i) {
    target.dst[i] = target.dst[i - header.channels];
  }
  for (int64_t y = 1; y < target.box.height; ++y) {
    RETURN_IF_ERROR(poll());
    std::memcpy(target.dst + (y * target.row_stride), target.dst, row_bytes);
  }
  return absl::OkStatus();
}

void WriteToTarget(const SampleLayout& layout, const PictureHeader& header, const uint8_t* samples,
                   int64_t y, int64_t x, int64_t count, const PictureTarget& target) {
  const PictureBox& box = target.box;
  const int64_t begin = std::max(x, box.left);
  const int64_t end = std::min(x + count, box.left + box.width);
  if (y < box.top || y >= box.top + box.height || begin >= end) return;
  ConvertSamples(
      layout, header.mode, samples + ((begin - x) * layout.channels), end - begin,
      target.dst + ((y - box.top) * target.row_stride) + ((begin - box.left) * header.channels), 1);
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
