#include "codecs/picture.h"

#include <cstdio>
#include <cstdlib>

// clang-format off
#include <jpeglib.h>
// clang-format on

#include <webp/encode.h>

#include "codecs/png_writer.h"
#include "tests/support/testing.h"

namespace restride::internal {
namespace {

using std::string_literals::operator""s;

struct JpegRecipe {
  int height = 50;
  int width = 70;
  int across = 2;
  int down = 2;
  bool progressive = false;
  std::vector<jpeg_scan_info> scans = {};
  int restart_interval = 0;
};

std::string NoisyJpeg(const JpegRecipe& recipe) {
  jpeg_compress_struct info;
  jpeg_error_mgr errors;
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &data, &size);
  info.image_height = recipe.height;
  info.image_width = recipe.width;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  info.comp_info[0].h_samp_factor = recipe.across;
  info.comp_info[0].v_samp_factor = recipe.down;
  info.restart_interval = recipe.restart_interval;
  if (!recipe.scans.empty()) {
    info.scan_info = recipe.scans.data();
    info.num_scans = std::ssize(recipe.scans);
  }
  if (recipe.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  Random random(1);
  for (int y = 0; y < recipe.height; ++y) {
    Bytes noise = random.Data(3 * recipe.width);
    auto* row = reinterpret_cast<JSAMPROW>(noise.data());
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(data, data + size);
  std::free(data);
  return file;
}

std::string PngOf(Dtype dtype, int64_t height, int64_t width, const Bytes& pixels) {
  std::string file;
  const int64_t channels = std::ssize(pixels) / (height * width * ItemSize(dtype));
  const auto writer = *PngWriter::Create(dtype, height, width, channels, [&](auto bytes) {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  });
  for (size_t at = 0; at < pixels.size(); at += 37) {
    EXPECT_THAT(writer->Append(absl::MakeSpan(pixels).subspan(at, 37)), IsOk());
  }
  EXPECT_THAT(writer->Finish(), IsOk());
  return file;
}

std::string NoisyPng() { return PngOf(Dtype::kUint8, 50, 70, Random(1).Data(50 * 70 * 3)); }

std::string NoisyWebp(bool lossless) {
  const Bytes noise = Random(1).Data(300 * 21 * 4);
  const auto* const pixels = reinterpret_cast<const uint8_t*>(noise.data());
  uint8_t* data = nullptr;
  const size_t size = lossless ? WebPEncodeLosslessRGBA(pixels, 21, 300, 21 * 4, &data)
                               : WebPEncodeRGBA(pixels, 21, 300, 21 * 4, 80, &data);
  std::string file(data, data + size);
  WebPFree(data);
  return file;
}

std::string Noise(int64_t size) {
  const Bytes noise = Random(1).Data(size);
  return {reinterpret_cast<const char*>(noise.data()), noise.size()};
}

// Of 50 by 70, with codes of 8 bits that a clear code before each pixel keeps from growing.
std::string NoisyGif() {
  std::string file =
      "GIF89a\x46\0\x32\0\x86\0\0"s + Noise(3 * 128) + ",\0\0\0\0\x46\0\x32\0\x40\7"s;
  for (const char index : Noise(50 * 70)) file += "\2\x80"s + static_cast<char>(index & 127);
  return file;
}

std::string NoisyBmp() {
  return "BM\0\0\0\0\0\0\0\0\x1A\0\0\0\x0C\0\0\0\x48\0\x32\0\1\0\x18\0"s + Noise(50 * 72 * 3);
}

// Each ends with its last pixel.
std::vector<std::string> WebpsGifAndBmp() {
  return {NoisyWebp(false), NoisyWebp(true), NoisyGif(), NoisyBmp()};
}

auto ReaderOf(const std::string& file) {
  return [&file](int64_t offset, absl::Span<std::byte> out) {
    EXPECT_EQ(file.copy(reinterpret_cast<char*>(out.data()), out.size(), offset), out.size());
    return absl::OkStatus();
  };
}

absl::StatusOr<PictureHeader> HeaderOf(const std::string& file, PictureMode mode = {}) {
  return ReadPictureHeader(ReaderOf(file), std::ssize(file), mode, 1 << 28);
}

absl::StatusOr<Bytes> Decoded(const std::string& file, std::optional<PictureBox> box = {},
                              PictureMode mode = {}, PollStop poll = absl::OkStatus,
                              int halvings = 0) {
  auto header = HeaderOf(file, mode);
  if (!header.ok()) return header.status();
  while (header->halvings < halvings) header = Halved(*header);
  if (!box) box = {0, 0, header->height, header->width};
  const int64_t stride = box->width * header->channels * ItemSize(header->dtype);
  Bytes pixels(box->height * stride, kDirt);
  absl::Status status = DecodePicture(ReaderOf(file), *header, *box, pixels.data(), stride, poll);
  if (!status.ok()) return status;
  return pixels;
}

absl::StatusOr<Bytes> Drafted(const std::string& file, int halvings,
                              std::optional<PictureBox> box = {}) {
  return Decoded(file, box, {}, absl::OkStatus, halvings);
}

auto IsUnreadable(const char* words) { return Fails("FILE_UNREADABLE", words); }

void CheckCrops(const std::string& file, int halvings = 0) {
  const Bytes whole = Drafted(file, halvings).value();
  const int64_t width = ((HeaderOf(file)->width - 1) >> halvings) + 1;
  const int64_t height = std::ssize(whole) / 3 / width;
  Random random(2);
  for (int i = 0; i < 40; ++i) {
    PictureBox box = {random.Between(0, height - 1), random.Between(0, width - 1)};
    box.height = random.Between(1, height - box.top);
    box.width = random.Between(1, width - box.left);
    Bytes part;
    for (int64_t y = box.top; y < box.top + box.height; ++y) {
      const auto row = whole.begin() + (((y * width) + box.left) * 3);
      part.insert(part.end(), row, row + (box.width * 3));
    }
    ASSERT_EQ(Drafted(file, halvings, box).value(), part) << i;
  }
}

TEST(PictureTest, ACropEqualsThatPartOfTheWhole) {
  for (const auto& [across, down] : {std::pair{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {2, 4}}) {
    CheckCrops(NoisyJpeg({.across = across, .down = down}));
    CheckCrops(NoisyJpeg({.across = across, .down = down, .progressive = true}));
  }
  CheckCrops(NoisyJpeg({.scans = {{3, {0, 1, 2}, 0, 0, 0, 0}}}));  // its blocks are smoothed
  CheckCrops(NoisyPng());
  for (const std::string& file : WebpsGifAndBmp()) CheckCrops(file);
  EXPECT_THAT(Decoded(NoisyPng(), PictureBox{1, 0, 50, 1}), IsInvalid("outside"));
}

TEST(PictureTest, ACropOfADraftEqualsThatPartOfTheWhole) {
  for (int halvings = 1; halvings <= 3; ++halvings) {
    for (const auto& [across, down] :
         {std::pair{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {3, 2}, {2, 4}, {4, 2}}) {
      SCOPED_TRACE(testing::Message() << halvings << " of " << across << " by " << down);
      for (const bool progressive : {false, true}) {
        CheckCrops(NoisyJpeg({75, 141, across, down, progressive}), halvings);
      }
    }
    CheckCrops(NoisyJpeg({.scans = {{3, {0, 1, 2}, 0, 0, 0, 0}}}), halvings);
  }
}

TEST(PictureTest, AProgressiveDraftEqualsTheBaselineOne) {
  for (JpegRecipe recipe : {JpegRecipe{.across = 1, .down = 1}, JpegRecipe{.down = 1},
                            JpegRecipe{.restart_interval = 3}, JpegRecipe{600, 900}}) {
    const std::string baseline = NoisyJpeg(recipe);
    recipe.progressive = true;
    const std::string progressive = NoisyJpeg(recipe);
    for (int halvings = 1; halvings <= 3; ++halvings) {
      EXPECT_EQ(Drafted(progressive, halvings).value(), Drafted(baseline, halvings).value());
    }
  }
}

TEST(PictureTest, ADraftOfACutFileFailsUnlessItLacksNothing) {
  const std::string file = NoisyJpeg({.progressive = true});
  const Bytes whole = Drafted(file, 3).value();
  const size_t last_scan = file.rfind("\xFF\xDA");
  for (size_t size = file.find("\xFF\xDA"); size < file.size() - 2; size += 5) {
    ASSERT_THAT(Drafted(file.substr(0, size), 3), IsUnreadable("truncated"));
    const std::string closed = file.substr(0, size) + "\xFF\xD9";
    if (size > last_scan + 10) {
      ASSERT_EQ(Drafted(closed, 3).value(), whole);
    } else if (size < last_scan) {
      ASSERT_EQ(Drafted(closed, 3).status(), Decoded(closed).status()) << size;
    }
  }
  EXPECT_THAT(Drafted(file.substr(0, last_scan) + "\xFF\xD9", 3), IsOk());
}

TEST(PictureTest, ATruncatedFileFailsEvenForItsFirstPixel) {
  for (const std::string& file : {NoisyJpeg({}), NoisyJpeg({.progressive = true}), NoisyPng()}) {
    // The end marker, and a PNG's checksum before it, hold no pixels.
    const size_t whole = file.size() - (file.starts_with("\x89PNG") ? 16 : 2);
    ASSERT_EQ(Decoded(file.substr(0, whole)).value(), Decoded(file).value());
    for (size_t size = whole - 1; size >= 8; size -= 1 + ((file.size() - size) / 20) % 7) {
      ASSERT_THAT(Decoded(file.substr(0, size), PictureBox{0, 0, 1, 1}), IsUnreadable("truncated"));
    }
  }
  for (const std::string& file : WebpsGifAndBmp()) {
    for (size_t size = file.size() - 1; size >= 18; size -= 1 + (size / 20)) {
      ASSERT_THAT(Decoded(file.substr(0, size), PictureBox{0, 0, 1, 1}), IsUnreadable("truncated"));
    }
  }
}

TEST(PictureTest, AFileThatOutgrowsItsHeaderIsNotDecoded) {
  for (const std::string& file : WebpsGifAndBmp()) {
    PictureHeader header = HeaderOf(file).value();
    --header.width;
    Bytes pixel(3);
    EXPECT_THAT(
        DecodePicture(ReaderOf(file), header, {0, 0, 1, 1}, pixel.data(), 3, absl::OkStatus),
        Fails("SOURCE_CHANGED", "changed"));
  }
}

TEST(PictureTest, DamageIsAnErrorAndNeverGrey) {
  const std::string jpeg = NoisyJpeg({});
  const std::string cut = jpeg.substr(0, jpeg.size() - 500) + "\xFF\xD9";
  const PictureBox top = {0, 0, 8, 70};
  EXPECT_THAT(Decoded(cut), IsUnreadable("premature end"));
  EXPECT_EQ(Decoded(cut, top).value(), Decoded(jpeg, top).value());

  const std::string planes =
      NoisyJpeg({.scans = {{1, {0}, 0, 63, 0, 0}, {2, {1, 2}, 0, 63, 0, 0}}});
  EXPECT_THAT(Decoded(planes.substr(0, planes.rfind("\xFF\xDA")) + "\xFF\xD9"),
              IsUnreadable("a channel has no scan"));

  std::string png = NoisyPng();
  png[png.size() - 100] ^= 1;
  EXPECT_THAT(Decoded(png, top), IsUnreadable("checksum"));
}

TEST(PictureTest, StrayBytesAreHarmless) {
  const std::string jpeg = NoisyJpeg({});
  const std::string padded = std::string(jpeg).insert(jpeg.find("\xFF\xDA"), "stray\xFF");
  EXPECT_EQ(Decoded(padded + std::string(100'000, 'v')).value(), Decoded(jpeg).value());
  EXPECT_EQ(Decoded(NoisyPng() + "more").value(), Decoded(NoisyPng()).value());
}

TEST(PictureTest, RefusesTooManyPixelsFromTheHeader) {
  std::string jpeg = NoisyJpeg({});
  EXPECT_THAT(HeaderOf(jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60")),
              Fails("LIMIT_EXCEEDED", "60000 pixels wide and 60000 high"));
  EXPECT_THAT(HeaderOf(NoisyPng().replace(16, 8, "\0\0\xEA\x60\0\0\xEA\x60"s)),
              Fails("LIMIT_EXCEEDED", "60000 pixels wide and 60000 high"));
}

TEST(PictureTest, RefusesTooManyScans) {
  JpegRecipe recipe = {.scans = {{3, {0, 1, 2}, 0, 0, 0, 0}}};
  for (int i = 0; i < kMaxJpegScans; ++i) {
    if (i == kMaxJpegScans - 1) {
      EXPECT_THAT(Decoded(NoisyJpeg(recipe)), IsOk());
    }
    recipe.scans.push_back({1, {i % 3}, 1 + (i / 3), 1 + (i / 3), 0, 0});
  }
  EXPECT_THAT(Decoded(NoisyJpeg(recipe)), Fails("LIMIT_EXCEEDED", "more than 100 scans"));
}

TEST(PictureTest, NamesTheFormatsThatItRefuses) {
  EXPECT_THAT(HeaderOf("II*\0...."s), IsUnreadable("TIFF pictures"));
  EXPECT_THAT(HeaderOf("P6\n64 48\n255\n"), IsUnreadable("PPM pictures"));
  EXPECT_THAT(HeaderOf("P5\n# by hand\n"), IsUnreadable("PGM pictures"));
  EXPECT_THAT(HeaderOf("....ftypheic....mif1"), IsUnreadable("HEIC pictures"));
  EXPECT_THAT(HeaderOf("....ftypmif1....avif"), IsUnreadable("AVIF pictures"));
  EXPECT_THAT(HeaderOf("<html>"), IsUnreadable("<html>"));
  EXPECT_THAT(HeaderOf(""), IsUnreadable("is empty"));
}

TEST(PictureTest, ReadsTheOrientationInEitherByteOrder) {
  const auto orientation = [](const std::string& tiff) {
    const std::string start = "\xFF\xE1\0"s + static_cast<char>(8 + tiff.size()) + "Exif\0\0"s;
    return HeaderOf(NoisyJpeg({}).insert(2, start + tiff)).value().orientation;
  };
  EXPECT_EQ(orientation("MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"s), 6);
  EXPECT_EQ(orientation("II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x08\0\0\0"s), 8);
  EXPECT_EQ(orientation("II*\0\xFF\xFF\xFF\xFF"s), 1);
}

TEST(PictureTest, StopsAtAnyPoll) {
  std::vector<std::string> files = WebpsGifAndBmp();
  files.insert(files.end(), {NoisyJpeg({}), NoisyJpeg({.progressive = true}), NoisyPng()});
  for (const std::string& file : files) {
    int allowed = 0;
    for (;; allowed += 1 + (allowed / 100)) {
      int polls = 0;
      const auto result = Decoded(file, {}, {}, [&] {
        return polls++ < allowed ? absl::OkStatus() : absl::CancelledError("stop");
      });
      if (result.ok()) break;
      ASSERT_EQ(result.status(), absl::CancelledError("stop"));
      ASSERT_EQ(polls, allowed + 1);
    }
    EXPECT_GT(allowed, 20);
  }
}

TEST(PngWriterTest, WritesWhatDecodesToTheSameSamples) {
  for (const Dtype dtype : {Dtype::kUint8, Dtype::kUint16}) {
    for (int channels = 1; channels <= 4; ++channels) {
      const Bytes pixels = Random(3).Data(5 * 9 * channels * ItemSize(dtype));
      EXPECT_EQ(Decoded(PngOf(dtype, 5, 9, pixels), {}, PictureMode::kUnchanged).value(), pixels);
    }
  }
}

TEST(PngWriterTest, ReportsWrongSizesAndFailedWrites) {
  const auto writer = [](const absl::Status& result) {
    return *PngWriter::Create(Dtype::kUint8, 2, 2, 1, [result](auto) { return result; });
  };
  EXPECT_THAT(writer({})->Append(Bytes(5)), Fails("SIZE_MISMATCH", "more"));
  EXPECT_THAT(writer({})->Finish(), Fails("SIZE_MISMATCH", "fewer"));
  const auto full = writer(absl::DataLossError("full"));
  EXPECT_EQ(full->Append(Bytes(4)), absl::DataLossError("full"));
  EXPECT_EQ(full->Finish(), absl::DataLossError("full"));
  EXPECT_THAT(PngWriter::Create(Dtype::kFloat32, 1, 1, 1, {}), IsInvalid("not float32"));
  EXPECT_THAT(PngWriter::Create(Dtype::kUint8, 1, 1, 5, {}), IsInvalid("not 5"));
}

}  // namespace
}  // namespace restride::internal
