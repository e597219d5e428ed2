#include <png.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "codecs/decoding.h"
#include "codecs/guard.h"
#include "codecs/samples.h"

namespace restride::internal {
namespace {

// The rows or the columns of one pass of an interlaced picture.
struct PassAxis {
  int64_t start = 0;
  int64_t step = 1;

  int64_t CountBefore(int64_t end) const { return end > start ? CeilDiv(end - start, step) : 0; }
  int64_t At(int64_t index) const { return start + (index * step); }
};

// Decodes one box. Its private methods run under the guard.
class PngDecoder {
 public:
  PngDecoder(PictureInput& input, const PictureHeader& header, const PngSurvey& survey,
             PollStop poll)
      : input_(input), header_(header), survey_(survey), poll_(poll) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::Status Decode(const PictureTarget& target) {
    return guard_.Run([&] {
      Start();
      if (png_get_interlace_type(png_, info_) == PNG_INTERLACE_NONE) {
        ReadPass({}, {}, true, target);
        return;
      }
      for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; ++pass) {
        ReadPass({PNG_PASS_START_ROW(pass), PNG_PASS_ROW_OFFSET(pass)},
                 {PNG_PASS_START_COL(pass), PNG_PASS_COL_OFFSET(pass)},
                 pass + 1 == PNG_INTERLACE_ADAM7_PASSES, target);
      }
    });
  }

 private:
  static void Fail(png_structp png, const char* text) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->guard_.Check([&] {
      return DamagedPicture(PictureFormat::kPng, text);
    });
  }

  static void Read(png_structp png, png_bytep out, size_t count) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if ((png_get_io_state(png) & PNG_IO_CHUNK_CRC) != 0) {  // the last may be cut off
      std::fill_n(out, count, 0);
      self.offset_ += static_cast<int64_t>(count);
      return;
    }
    self.guard_.Check([&]() -> absl::Status {
      for (size_t done = 0; done < count;) {
        ASSIGN_OR_RETURN(const std::string_view bytes, self.input_.From(self.offset_));
        const size_t copied = bytes.copy(reinterpret_cast<char*>(out + done), count - done);
        self.offset_ += static_cast<int64_t>(copied);
        done += copied;
      }
      return self.poll_();
    });
  }

  void Start() {
    png_ =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, [](png_structp, const char*) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) {
      guard_.Check(
          [] { return Error(Reason::kOutOfMemory, "there is no memory to decode the PNG"); });
    }
    png_set_read_fn(png_, this, Read);
    png_set_crc_action(png_, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);  // see VerifyPngChunks
    // All chunks but the pixels' own are skipped, so their size costs no memory.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_chunk_malloc_max(png_, 0);
    // Some writers declare a smaller window than they use.
    png_set_option(png_, PNG_MAXIMUM_INFLATE_WINDOW, PNG_OPTION_ON);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png_, info_);

    layout_.channels = png_get_channels(png_, info_);
    layout_.sample_bytes = png_get_bit_depth(png_, info_) == 16 ? 2 : 1;
    if (png_get_image_height(png_, info_) != header_.height ||
        png_get_image_width(png_, info_) != header_.width ||
        (header_.mode == PictureMode::kUnchanged &&
         (layout_.channels != header_.channels ||
          layout_.sample_bytes != ItemSize(header_.dtype)))) {
      guard_.Check([] { return ChangedPicture(PictureFormat::kPng); });
    }
    ChooseLayout();
    png_set_packing(png_);
    png_read_update_info(png_, info_);
    row_.resize(png_get_rowbytes(png_, info_));
  }

  // libpng drops a tRNS chunk that is too long or out of place, which Pillow uses.
  std::optional<std::array<uint16_t, 3>> TransparentKey(int depth) const {
    const std::string_view bytes = survey_.transparency;
    if (layout_.channels % 2 == 0 || std::ssize(bytes) < 2 * layout_.channels) return std::nullopt;
    std::array<uint16_t, 3> key{};
    for (int64_t i = 0; i < layout_.channels; ++i) {
      const int64_t value = BigEndian(bytes.substr(2 * i, 2));
      key[i] = depth == 1 && value != 0 ? 255 : value & (depth == 16 ? 0xFFFF : 0xFF);
    }
    return key;
  }

  void ChooseLayout() {
    using enum SampleLayout::Kind;
    const int depth = png_get_bit_depth(png_, info_);
    const auto key = TransparentKey(depth);
    layout_.kind = std::array{kGrey, kGreyAlpha, kRgb, kRgba}[layout_.channels - 1];
    layout_.palette = palette_.data();
    palette_.fill({0, 0, 0, 255});
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) {
      layout_.kind = kIndexed;
      png_colorp colors = nullptr;
      int count = 0;
      png_get_PLTE(png_, info_, &colors, &count);
      for (int i = 0; i < count; ++i) {
        palette_[i] = {colors[i].red, colors[i].green, colors[i].blue, 255};
      }
      for (size_t i = 0; i < survey_.transparency.size(); ++i) {
        palette_[i][3] = survey_.transparency[i];
      }
    } else if (depth < 8) {
      layout_.kind = kIndexed;
      const int white = (1 << depth) - 1;
      for (int i = 0; i <= white; ++i) {
        const auto grey = static_cast<uint8_t>(i * 255 / white);
        const bool clear = key && (*key)[0] == grey;  // Pillow looks among the scaled values
        palette_[i] = {grey, grey, grey, static_cast<uint8_t>(clear ? 0 : 255)};
      }
    } else {
      layout_.transparent = key;
    }
  }

  // Each pass goes straight to its places in the box, so no pass is kept.
  void ReadPass(PassAxis down, PassAxis across, bool last, const PictureTarget& target) {
    if (across.CountBefore(header_.width) == 0) return;
    const PictureBox& box = target.box;
    const int64_t first = across.CountBefore(box.left);
    const int64_t count = across.CountBefore(box.left + box.width) - first;
    const int64_t indent =
        (across.At(first) - box.left) * header_.channels * ItemSize(header_.dtype);
    const int64_t rows =
        down.CountBefore(last && survey_.has_end_marker ? box.top + box.height : header_.height);
    for (int64_t i = 0; i < rows; ++i) {
      guard_.Check(poll_);
      png_read_row(png_, row_.data(), nullptr);
      const int64_t y = down.At(i) - box.top;
      if (y < 0 || y >= box.height || count == 0) continue;
      ConvertSamples(layout_, header_.mode, &row_[first * layout_.channels * layout_.sample_bytes],
                     count, target.dst + (y * target.row_stride) + indent, across.step);
    }
  }

  PictureInput& input_;
  const PictureHeader& header_;
  const PngSurvey& survey_;
  PollStop poll_;
  JumpGuard guard_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  int64_t offset_ = 0;
  SampleLayout layout_;
  std::array<Rgba, 256> palette_{};
  std::vector<uint8_t> row_;
};

}  // namespace

absl::Status DecodePng(PictureInput& input, const PictureHeader& header,
                       const PictureTarget& target, PollStop poll) {
  // libpng would check a chunk only at its end, which a box may not reach.
  ASSIGN_OR_RETURN(const PngSurvey survey, VerifyPngChunks(input, poll));
  return PngDecoder(input, header, survey, poll).Decode(target);
}

}  // namespace restride::internal
