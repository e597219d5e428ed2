#include "formats/picture.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "exec/block_node.h"
#include "ops/draft.h"

namespace restride::internal {
namespace {

// Decoding a pixel of the full picture takes about as long as moving this many bytes.
constexpr double kCostOfPixel = 32;

// One block, of which only the rows and columns of a box are decoded.
class PictureSource final : public Source {
 public:
  PictureSource(std::shared_ptr<const StorageFile> file, const PictureHeader& header,
                std::string name)
      : Source(
            {.noun = "picture",
             .block = BlockShape({header.dtype, {header.height, header.width, header.channels}})}),
        file_(std::move(file)),
        header_(header),
        name_(std::move(name)) {}

  Effort EffortFor(Box box) const override {
    const int64_t channels = header_.channels;
    const int64_t rows =
        header_.multipass ? header_.height : (box.last / channels / header_.width) + 1;
    return {.decoded = Box{box.first / channels * channels, RoundUp(box.last + 1, channels) - 1},
            .fetched_bytes = BytesToFetchWhole(*file_),
            .scratch_bytes = header_.decoder_bytes,
            .cost = static_cast<double>((rows * header_.width) << (2 * header_.halvings)) *
                    kCostOfPixel};
  }

  absl::StatusOr<std::optional<Extent>> Locate(int64_t /*block*/, Box /*box*/) const override {
    return Extent{file_, {0, file_->size()}};
  }

  absl::Status Decode(Decoding decoding, Excerpt& excerpt, const Run& run) const override {
    const BlockShape& shape = layout().block;
    const Box box = *EffortFor(excerpt.hull()).decoded;
    const Cuboid pixels = shape.Packed(box);
    const Side& rows = pixels.sides[0];
    const Side& columns = pixels.sides[1];
    ASSIGN_OR_RETURN(Buffer decoded, Buffer::Allocate(shape.Bytes(box), run.buffers));
    const auto file = decoding.encoded ? FileInMemory(decoding.encoded->bytes.span()) : file_;
    RETURN_IF_ERROR(DecodePicture(
        [&file](int64_t offset, absl::Span<std::byte> out) { return file->ReadAt(offset, out); },
        header_, {rows.first, columns.first, rows.count, columns.count}, decoded.data(),
        rows.dst_step * shape.width, [&run] { return run.CheckStop(); }));
    return excerpt.Keep(box, std::move(decoded), run.buffers);
  }

  std::string NameOf(int64_t /*block*/) const override { return name_; }

 private:
  const std::shared_ptr<const StorageFile> file_;
  const PictureHeader header_;
  const std::string name_;
};

NodePtr MakePictureNode(std::shared_ptr<const StorageFile> file, const PictureHeader& header,
                        std::string name) {
  auto source = std::make_unique<PictureSource>(std::move(file), header, std::move(name));
  const TensorSpec stored = source->layout().block.spec;
  return MakeBlockNode(stored, std::move(source));
}

// What the header says depends on the mode and is quick to read, so nothing is kept of it.
class PictureFileHeader final : public Header {
 public:
  int64_t memory_bytes() const override { return 0; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    RETURN_IF_ERROR(CheckUnnamed(choice));
    ASSIGN_OR_RETURN(OpenTensor picture,
                     OpenPicture(store.file, choice.picture, Quoted(store.file->path())));
    picture.version = VersionOf(store.file->state(), 0);
    picture.is_picture = true;
    return picture;
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    absl::StatusOr<OpenTensor> picture = Open(store, {});
    // One that the default mode refuses is listed as it can be read.
    if (absl::IsInvalidArgument(picture.status())) {
      picture = Open(store, {.picture = {.mode = PictureMode::kUnchanged}});
    }
    ASSIGN_OR_RETURN(const OpenTensor opened, std::move(picture));
    if (!after) visit(Summarise("", opened));
    return absl::OkStatus();
  }
};

// Whether the first segment of a JPEG ends where another starts.
absl::StatusOr<bool> HasSecondJpegSegment(const StorageFile& file, std::string_view start) {
  const size_t marker = start.find_first_not_of('\xFF', 2);
  if (marker == std::string_view::npos || marker + 3 > start.size()) return false;
  const auto byte = [&](size_t index) -> int64_t {
    return static_cast<uint8_t>(start[marker + index]);
  };
  const int64_t end = static_cast<int64_t>(marker) + 1 + (256 * byte(1)) + byte(2);
  if (byte(0) < 0xC0 || end >= file.size()) return false;
  ASSIGN_OR_RETURN(const std::string next, file.ReadString(end, 1));
  return next == "\xFF";
}

// Whether a BMP's header has one plane, and a depth of 1, 2, 4 or a multiple of 8.
bool HasBmpPlaneAndDepth(std::string_view start) {
  using std::string_view_literals::operator""sv;
  const size_t at = start[14] == 12 ? 22 : 26;
  if (start.size() < at + 4 || start.substr(at, 2) != "\1\0"sv || start[at + 3] != 0) return false;
  return "\x01\x02\x04\x08\x10\x18\x20\x40"sv.find(start[at + 2]) != std::string_view::npos;
}

// The signatures of JPEG and BMP are short.
absl::StatusOr<bool> IsSurelyPicture(const StorageFile& file, std::string_view start) {
  const std::optional<PictureFormat> format = RecognizePicture(start);
  if (format == PictureFormat::kBmp) return HasBmpPlaneAndDepth(start);
  if (format != PictureFormat::kJpeg) return true;
  // Cameras write segments of the wrong length, but also their names.
  const std::string_view name = start.substr(std::min<size_t>(start.size(), 6), 4);
  if (name == "JFIF" || name == "Exif") return true;
  return HasSecondJpegSegment(file, start);
}

absl::StatusOr<PictureHeader> WithTransparency(const PictureHeader& header, Transparency wanted) {
  const bool matters = header.has_transparency && header.mode == PictureMode::kRgb;
  if (!matters || wanted == Transparency::kDropped) return header;
  if (wanted == Transparency::kOnWhite) return OnWhite(header);
  return Invalid(
      "the %s has transparency, and is decoded once for a recipe with on_white and for another "
      "recipe or a mask without; map them apart, or give all recipes on_white",
      PictureFormatName(header.format));
}

}  // namespace

const FileFormat kPictureFormat = {
    .name = "a picture",
    .recognise = [](std::string_view start) { return RecognizePicture(start).has_value(); },
    .is_beyond_chance = IsSurelyPicture,
    .read = [](const HeaderInput&) -> absl::StatusOr<std::unique_ptr<Header>> {
      return std::make_unique<PictureFileHeader>();
    }};

absl::StatusOr<OpenTensor> OpenPicture(std::shared_ptr<const StorageFile> encoded,
                                       const PictureChoice& choice, std::string name) {
  const auto read = [&encoded](int64_t offset, absl::Span<std::byte> out) {
    return encoded->ReadAt(offset, out);
  };
  ASSIGN_OR_RETURN(const PictureHeader own,
                   ReadPictureHeader(read, encoded->size(), choice.mode, choice.max_pixels));
  ASSIGN_OR_RETURN(const PictureHeader header, WithTransparency(own, choice.transparency));
  StoredTensor tensor{{header.dtype, {header.height, header.width, header.channels}}};
  tensor.palette_indices = header.palette_indices;
  const int turn = choice.orient ? header.orientation : 1;
  tensor.swapped = turn >= 5;
  if (tensor.swapped) std::swap(tensor.spec.shape[0], tensor.spec.shape[1]);
  if (turn == 3 || turn == 4 || turn == 7 || turn == 8) tensor.reversed_axes.push_back(0);
  if (turn == 2 || turn == 3 || turn == 6 || turn == 7) tensor.reversed_axes.push_back(1);
  OpenTensor picture{std::move(tensor), "", nullptr};
  if (choice.draft && header.format == PictureFormat::kJpeg) {
    for (PictureHeader smaller = header; smaller.halvings < kMostHalvings;) {
      smaller = Halved(smaller);
      picture.drafts.push_back(MakePictureNode(encoded, smaller, name));
    }
  }
  picture.node = MakePictureNode(std::move(encoded), header, std::move(name));
  return picture;
}

}  // namespace restride::internal
