#include <algorithm>
#include <cstdio>  // jpeglib.h needs FILE
#include <utility>
#include <vector>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/arithmetic.h"
#include "base/errors.h"
#include "codecs/decoding.h"
#include "codecs/guard.h"
#include "codecs/samples.h"

namespace restride::internal {
namespace {

constexpr std::string_view kJpegEndMarker = "\xFF\xD9";

// Cameras append whole videos, so the marker need not be last. In a scan, 0xFF always starts one.
absl::StatusOr<bool> HasEndMarker(PictureInput& input, int64_t offset, PollStop poll) {
  ASSIGN_OR_RETURN(std::string_view bytes, input.At(input.size() - 2, 2));
  while (bytes.find(kJpegEndMarker) == std::string_view::npos) {
    RETURN_IF_ERROR(poll());
    const int64_t count = std::min(input.size() - offset, kPictureBlockBytes);
    if (count < 2) return false;
    ASSIGN_OR_RETURN(bytes, input.At(offset, count));
    offset += count - 1;
  }
  return true;
}

// Where the scan that has this offset ends: at the next marker other than a restart.
absl::StatusOr<int64_t> EndOfScan(PictureInput& input, int64_t offset, PollStop poll) {
  while (true) {
    RETURN_IF_ERROR(poll());
    const int64_t count = std::clamp<int64_t>(input.size() - offset, 2, kPictureBlockBytes);
    ASSIGN_OR_RETURN(const std::string_view bytes, input.At(offset, count));
    for (size_t at = bytes.find('\xFF'); at < bytes.size() - 1; at = bytes.find('\xFF', at + 1)) {
      const auto next = static_cast<uint8_t>(bytes[at + 1]);
      if (next != 0 && next != 0xFF && (next & 0xF8) != JPEG_RST0) return offset + at;
    }
    offset += count - 1;
  }
}

// Decodes one box. Its private methods run under the guard.
class JpegDecoder {
 public:
  JpegDecoder(PictureInput& input, const PictureHeader& header, bool has_end_marker, PollStop poll)
      : input_(input), header_(header), has_end_marker_(has_end_marker), poll_(poll) {
    info_.client_data = this;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) { Of(info).Fail(); };
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0 && !Of(info).IsHarmless(info->err->msg_code)) Of(info).Fail();
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      Of(info).Poll();
      Of(info).SkipUnusedScan();
    };
    source_.init_source = source_.term_source = [](j_decompress_ptr) {};
    source_.fill_input_buffer = [](j_decompress_ptr info) -> boolean {
      Of(info).Fill();
      return TRUE;
    };
    source_.skip_input_data = [](j_decompress_ptr info, long count) { Of(info).Skip(count); };
    source_.resync_to_restart = jpeg_resync_to_restart;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  absl::Status Decode(const PictureTarget& target) {
    return guard_.Run([&] {
      Start();
      ReadRows(target);
      if (!has_end_marker_) guard_.Check([&] { return CheckWhole(); });
    });
  }

 private:
  template <typename Info>
  static JpegDecoder& Of(Info* info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  // After any other warning, libjpeg makes pixels up.
  bool IsHarmless(int warning) const {
    if (info_.input_scan_number == skipped_scan_ &&
        (warning == JWRN_HIT_MARKER || warning == JWRN_MUST_RESYNC ||
         warning == JWRN_HUFF_BAD_CODE)) {
      return true;
    }
    return warning == JWRN_EXTRANEOUS_DATA || warning == JWRN_JFIF_MAJOR ||
           warning == JWRN_ADOBE_XFORM || warning == JWRN_NOT_SEQUENTIAL;
  }

  void Fail() {
    char text[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), text);
    guard_.Check([&] {
      if (errors_.msg_code == JERR_OUT_OF_MEMORY) {
        return Error(Reason::kOutOfMemory, "there is no memory to decode the JPEG");
      }
      if (errors_.msg_code == JERR_IMAGE_TOO_BIG) {
        return Error(Reason::kLimitExceeded, "a side of the JPEG is over the limit of %d pixels",
                     JPEG_MAX_DIMENSION);
      }
      return Damaged(text);
    });
  }

  absl::Status Damaged(std::string_view cause) const {
    return has_end_marker_ ? DamagedPicture(PictureFormat::kJpeg, cause)
                           : TruncatedPicture(PictureFormat::kJpeg);
  }

  void Poll() {
    guard_.Check([&] {
      if (info_.input_scan_number <= kMaxJpegScans) return poll_();
      return Error(Reason::kLimitExceeded, "the JPEG has more than %d scans", kMaxJpegScans);
    });
  }

  void Fill() {
    Poll();
    guard_.Check([&]() -> absl::Status {
      // libjpeg reads ahead until it meets a marker, and warns if it then lacks data.
      std::string_view bytes = kJpegEndMarker;
      if (has_end_marker_ || offset_ != input_.size()) {
        ASSIGN_OR_RETURN(bytes, input_.From(offset_));
      }
      source_.next_input_byte = reinterpret_cast<const JOCTET*>(bytes.data());
      source_.bytes_in_buffer = bytes.size();
      offset_ += std::ssize(bytes);
      return absl::OkStatus();
    });
  }

  void Skip(int64_t count) {
    const int64_t buffered = std::min<int64_t>(count, source_.bytes_in_buffer);
    source_.next_input_byte += buffered;
    source_.bytes_in_buffer -= buffered;
    offset_ += count - buffered;
  }

  // At an eighth, a channel that is not subsampled is only the means of its blocks. The scans of
  // its other coefficients are most of a progressive file, and libjpeg is quick with one that is
  // empty.
  void SkipUnusedScan() {
    if (!may_skip_scans_ || info_.input_scan_number == skipped_scan_ || !info_.progressive_mode ||
        info_.arith_code || info_.Ss == 0 ||
        info_.cur_comp_info[0]->h_samp_factor != info_.max_h_samp_factor ||
        info_.cur_comp_info[0]->v_samp_factor != info_.max_v_samp_factor) {
      return;
    }
    skipped_scan_ = info_.input_scan_number;
    guard_.Check([&]() -> absl::Status {
      ASSIGN_OR_RETURN(offset_, EndOfScan(input_, NextOffset(), poll_));
      source_.bytes_in_buffer = 0;
      return absl::OkStatus();
    });
  }

  int64_t NextOffset() const { return offset_ - static_cast<int64_t>(source_.bytes_in_buffer); }

  void Start() {
    jpeg_create_decompress(&info_);
    info_.src = &source_;
    info_.progress = &progress_;
    info_.mem->max_memory_to_use = header_.decoder_bytes;
    may_skip_scans_ = header_.halvings == 3 && has_end_marker_;
    ReadScans();
    may_skip_scans_ = false;
    // Scans are missing. Only decoding the others shows whether the file was cut in one of them.
    if (std::exchange(skipped_scan_, -1) >= 0 && SmoothsBlocks()) {
      jpeg_abort_decompress(&info_);
      offset_ = 0;
      source_.bytes_in_buffer = 0;
      ReadScans();
    }
  }

  void ReadScans() {
    jpeg_read_header(&info_, TRUE);
    info_.scale_denom = 1 << header_.halvings;
    jpeg_calc_output_dimensions(&info_);
    if (info_.output_height != header_.height || info_.output_width != header_.width ||
        (header_.mode == PictureMode::kUnchanged && info_.num_components != header_.channels)) {
      guard_.Check([] { return ChangedPicture(PictureFormat::kJpeg); });
    }
    ChooseLayout();
    jpeg_start_decompress(&info_);  // reads every scan, if there are several
    for (int i = 0; i < info_.num_components; ++i) {
      if (info_.comp_info[i].quant_table != nullptr) continue;
      guard_.Check([&] { return Damaged("a channel has no scan"); });
    }
  }

  // libjpeg converts what it can. Its grey of a colour picture is not Pillow's, though.
  void ChooseLayout() {
    using enum SampleLayout::Kind;
    const auto choose = [&](J_COLOR_SPACE space, SampleLayout::Kind kind, int64_t channels) {
      info_.out_color_space = space;
      layout_.kind = kind;
      layout_.channels = channels;
    };
    if (info_.num_components == 4) {
      choose(JCS_CMYK, kInvertedCmyk, 4);
    } else if (header_.channels == 4) {
      choose(JCS_EXT_RGBA, kRgba, 4);
    } else if (header_.channels == 1 && info_.num_components == 1) {
      choose(JCS_GRAYSCALE, kGrey, 1);
    } else {
      choose(JCS_RGB, kRgb, 3);
    }
  }

  // If scans leave the first coefficients coarse, libjpeg guesses them from the blocks around, and
  // gets that wrong in a crop.
  bool SmoothsBlocks() const {
    for (int i = 0; info_.coef_bits != nullptr && i < info_.num_components; ++i) {
      if (std::ranges::any_of(info_.coef_bits[i], [](int bits) { return bits != 0; })) return true;
    }
    return false;
  }

  // In a draft, libjpeg may double chroma in the inverse DCT and then again. Version 2 gets the
  // width of that wrong in a crop.
  bool MayUpsampleTwice() const {
    return header_.halvings > 0 && std::max(info_.max_h_samp_factor, info_.max_v_samp_factor) > 2;
  }

  void ReadRows(const PictureTarget& target) {
    // Chroma is interpolated differently next to a cut.
    constexpr int64_t kMargin = 4;
    constexpr int64_t kRows = 4;
    const PictureBox& box = target.box;
    JDIMENSION left = 0;
    if (!SmoothsBlocks() && !MayUpsampleTwice()) {
      left = std::max<int64_t>(box.left - kMargin, 0);
      JDIMENSION width = std::min(box.left + box.width + kMargin, header_.width) - left;
      jpeg_crop_scanline(&info_, &left, &width);
    }
    if (box.top > 0) jpeg_skip_scanlines(&info_, box.top);

    // libjpeg writes aligned rows past the cache, so these are not aligned.
    const int64_t stride = RoundUp(info_.output_width * layout_.channels, 64);
    buffer_.resize((kRows * stride) + 8);
    JSAMPROW rows[kRows];
    for (int64_t i = 0; i < kRows; ++i) rows[i] = &buffer_[(i * stride) + 8];
    for (int64_t y = 0; y < box.height;) {
      const int64_t count = jpeg_read_scanlines(&info_, rows, std::min(kRows, box.height - y));
      for (int64_t i = 0; i < count; ++i, ++y) {
        ConvertSamples(layout_, header_.mode, rows[i] + ((box.left - left) * layout_.channels),
                       box.width, target.dst + (y * target.row_stride), 1);
      }
    }
    while (!has_end_marker_ && info_.output_scanline < info_.output_height) {
      jpeg_read_scanlines(&info_, rows, kRows);
    }
  }

  // After the last row, rules out the ways to lack pixels of which libjpeg does not warn: missing
  // scans, zeros in place of the rest of a download, and any cut in arithmetic coding.
  absl::Status CheckWhole() {
    constexpr int64_t kZeros = 16;
    if (SmoothsBlocks() || info_.arith_code) return TruncatedPicture(PictureFormat::kJpeg);
    const int64_t next = NextOffset();
    // A plain picture may end in zeros too, but then it needs all of them.
    if (next >= input_.size() && !header_.multipass) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string_view last,
                     input_.At(std::min(next + 1, input_.size()) - kZeros, kZeros));
    if (last.find_first_not_of('\0') != std::string_view::npos) return absl::OkStatus();
    return TruncatedPicture(PictureFormat::kJpeg);
  }

  PictureInput& input_;
  const PictureHeader& header_;
  bool has_end_marker_;
  PollStop poll_;
  JumpGuard guard_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  jpeg_source_mgr source_{};
  int64_t offset_ = 0;  // of the byte after those in `source_`
  bool may_skip_scans_ = false;
  int skipped_scan_ = -1;  // the number of the last
  SampleLayout layout_;
  std::vector<uint8_t> buffer_;
};

}  // namespace

absl::Status DecodeJpeg(PictureInput& input, const PictureHeader& header,
                        const PictureTarget& target, PollStop poll) {
  ASSIGN_OR_RETURN(const bool has_end_marker, HasEndMarker(input, header.data_offset, poll));
  return JpegDecoder(input, header, has_end_marker, poll).Decode(target);
}

}  // namespace restride::internal
