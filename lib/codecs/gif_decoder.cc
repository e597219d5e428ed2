// The first frame of a GIF. giflib refuses stray bytes and odd extensions that Pillow passes over,
// so it is given only the compressed pixels.
#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/errors.h"
#include "codecs/decoding.h"

namespace restride::internal {
namespace {

constexpr int kMaxGifSteps = 1 << 18;

struct GifFrame {
  PictureHeader header;
  PictureBox box;
  bool is_interlaced = false;
  std::optional<uint8_t> transparent;
  std::array<Rgba, 256> palette{};
};

// Reads the palette that `flags` announce, if any, and returns where it ends. One in which every
// index is its own grey counts as none.
absl::StatusOr<int64_t> ReadGifPalette(PictureInput& input, int64_t offset, int flags,
                                       GifFrame& frame) {
  if ((flags & 0x80) == 0) return offset;
  const int64_t colors = 2 << (flags & 7);
  ASSIGN_OR_RETURN(const std::string_view bytes, input.At(offset, 3 * colors));
  const auto* entry = reinterpret_cast<const uint8_t*>(bytes.data());
  frame.palette.fill({0, 0, 0, 255});
  frame.header.palette_indices = false;
  for (int64_t i = 0; i < colors; ++i, entry += 3) {
    frame.palette[i] = {entry[0], entry[1], entry[2], 255};
    if (entry[0] != i || entry[1] != i || entry[2] != i) frame.header.palette_indices = true;
  }
  return offset + (3 * colors);
}

// `offset` is that of the image descriptor, after its comma.
absl::StatusOr<GifFrame> FinishGifFrame(PictureInput& input, int64_t offset, GifFrame frame) {
  ASSIGN_OR_RETURN(const std::string_view bytes, input.At(offset, 9));
  const auto field = [bytes](size_t at) { return LittleEndian(bytes.substr(at, 2)); };
  const PictureBox box = {.top = field(2), .left = field(0), .height = field(6), .width = field(4)};
  const int flags = static_cast<uint8_t>(bytes[8]);
  if (box.height == 0 || box.width == 0) {
    return DamagedPicture(PictureFormat::kGif, "its first frame is empty");
  }
  frame.box = box;
  frame.is_interlaced = (flags & 0x40) != 0;
  ASSIGN_OR_RETURN(frame.header.data_offset, ReadGifPalette(input, offset + 9, flags, frame));
  // The screen grows to hold the frame.
  frame.header.height = std::max(frame.header.height, box.top + box.height);
  frame.header.width = std::max(frame.header.width, box.left + box.width);
  frame.header.decoder_bytes = box.width;
  for (int i = 0; i < 256 && !frame.header.palette_indices; ++i) {
    const auto grey = static_cast<uint8_t>(i);
    frame.palette[i] = {grey, grey, grey, 255};
  }
  if (frame.transparent) frame.palette[*frame.transparent][3] = 0;
  frame.header.has_transparency = frame.transparent.has_value();
  return frame;
}

absl::StatusOr<GifFrame> ReadGifFrame(PictureInput& input) {
  ASSIGN_OR_RETURN(std::string_view bytes, input.At(0, 13));
  GifFrame frame;
  frame.header = {.height = LittleEndian(bytes.substr(8, 2)),
                  .width = LittleEndian(bytes.substr(6, 2)),
                  .channels = 1,
                  .multipass = true};
  ASSIGN_OR_RETURN(int64_t offset,
                   ReadGifPalette(input, 13, static_cast<uint8_t>(bytes[10]), frame));
  bool in_extension = false;
  for (int step = 0; step < kMaxGifSteps; ++step) {
    ASSIGN_OR_RETURN(bytes, input.At(offset++, 1));
    const auto byte = static_cast<uint8_t>(bytes[0]);
    if (in_extension) {  // a block's length
      offset += byte;
      in_extension = byte != 0;
    } else if (byte == '!') {
      ASSIGN_OR_RETURN(bytes, input.At(offset++, 6));
      const bool is_control = bytes[0] == '\xF9' && static_cast<uint8_t>(bytes[1]) >= 4;
      if (is_control && (bytes[2] & 1) != 0) frame.transparent = static_cast<uint8_t>(bytes[5]);
      in_extension = true;
    } else if (byte == ',') {
      return FinishGifFrame(input, offset, frame);
    } else if (byte == ';') {
      return DamagedPicture(PictureFormat::kGif, "it has no frame");
    }
  }
  return Error(Reason::kLimitExceeded, "the GIF's header has more than %d blocks or stray bytes",
               kMaxGifSteps);
}

// A frame's indices in the order of the file. Not thread-safe.
class GifIndices {
 public:
  GifIndices(PictureInput& input, int64_t offset, PollStop poll)
      : input_(input), offset_(offset), poll_(poll) {}
  GifIndices(const GifIndices&) = delete;
  GifIndices& operator=(const GifIndices&) = delete;
  ~GifIndices() { DGifCloseFile(file_, nullptr); }

  absl::Status Open() {
    int error = 0;
    file_ = DGifOpen(this, Supply, &error);
    if (file_ == nullptr) return Failure(error);
    return DGifGetImageDesc(file_) == GIF_OK ? absl::OkStatus() : Failure(file_->Error);
  }

  absl::Status Read(absl::Span<uint8_t> row) {
    const int result = DGifGetLine(file_, row.data(), static_cast<int>(row.size()));
    return result == GIF_OK ? absl::OkStatus() : Failure(file_->Error);
  }

 private:
  static int Supply(GifFileType* file, GifByteType* out, int count) {
    auto& self = *static_cast<GifIndices*>(file->UserData);
    self.status_.Update(self.Copy(reinterpret_cast<char*>(out), count));
    return self.status_.ok() ? count : 0;
  }

  absl::Status Copy(char* out, int count) {
    if (!preface_.empty()) {
      preface_.remove_prefix(preface_.copy(out, count));
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(poll_());
    ASSIGN_OR_RETURN(const std::string_view bytes, input_.At(offset_, count));
    offset_ += static_cast<int64_t>(bytes.copy(out, count));
    return absl::OkStatus();
  }

  absl::Status Failure(int error) const {
    if (!status_.ok()) return status_;
    const bool ends = error == D_GIF_ERR_EOF_TOO_SOON;
    return DamagedPicture(PictureFormat::kGif,
                          ends ? "its pixels end too soon" : "its pixels cannot be decompressed");
  }

  // A screen, and the largest frame, so that giflib does not look for an end after the last row.
  std::string_view preface_{"GIF89a\1\0\1\0\0\0\0\0\0\0\0\xFF\xFF\xFF\xFF\0", 22};
  PictureInput& input_;
  int64_t offset_;
  PollStop poll_;
  absl::Status status_;
  GifFileType* file_ = nullptr;
};

}  // namespace

absl::StatusOr<PictureHeader> ReadGifHeader(PictureInput& input) {
  ASSIGN_OR_RETURN(const GifFrame frame, ReadGifFrame(input));
  return frame.header;
}

absl::Status DecodeGif(PictureInput& input, const PictureHeader& header,
                       const PictureTarget& target, PollStop poll) {
  ASSIGN_OR_RETURN(const GifFrame frame, ReadGifFrame(input));
  if (!FitsHeader(frame.header, header)) return ChangedPicture(PictureFormat::kGif);
  const SampleLayout layout = {
      .kind = SampleLayout::Kind::kIndexed, .transparent = {}, .palette = frame.palette.data()};
  const PictureBox& box = frame.box;
  if (box.height < header.height || box.width < header.width) {
    const uint8_t around = frame.transparent.value_or(0);
    RETURN_IF_ERROR(FillTarget(layout, header, &around, target, poll));
  }
  GifIndices indices(input, frame.header.data_offset, poll);
  RETURN_IF_ERROR(indices.Open());
  std::vector<uint8_t> row(box.width);
  using Passes = std::vector<std::pair<int, int>>;  // the first row of each, and its step
  for (const auto& [first, step] :
       frame.is_interlaced ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int64_t y = first; y < box.height; y += step) {
      RETURN_IF_ERROR(poll());
      RETURN_IF_ERROR(indices.Read(absl::MakeSpan(row)));
      WriteToTarget(layout, header, row.data(), box.top + y, box.left, box.width, target);
    }
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
