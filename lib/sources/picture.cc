#include "sources/picture.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "exec/decoded_cache.h"

namespace restride::internal {
namespace {

// Decoding a pixel takes about as long as moving this many bytes.
constexpr double kCostOfPixel = 32;

struct EncodedPicture {
  NodePtr bytes;
  PictureHeader header;
  std::string name;

  int64_t pixel_bytes() const { return header.channels * ItemSize(header.dtype); }
  int64_t row_bytes() const { return header.width * pixel_bytes(); }
  int64_t decoded_bytes() const { return header.height * row_bytes(); }
};

// Whole rows, of which only the columns of a box are decoded.
class DecodedBoxNode final : public ResidentNode {
 public:
  DecodedBoxNode(std::shared_ptr<const EncodedPicture> picture, const PictureBox& box,
                 DecodedCache& cache)
      : ResidentNode({.size = picture->decoded_bytes()}),
        picture_(std::move(picture)),
        box_(box),
        cache_(cache) {}

  int64_t cache_bytes() const {
    return Buffer::Footprint(box_.height * picture_->row_bytes()) + picture_->header.decoder_bytes;
  }

  absl::StatusOr<Resident> Pin(const Run& run) const override {
    ASSIGN_OR_RETURN(std::shared_ptr<const std::byte> rows,
                     cache_.Get(this, cache_bytes(), [&] { return Decode(run); }));
    return Resident{rows.get(), box_.top * picture_->row_bytes(), std::move(rows)};
  }

 private:
  absl::StatusOr<Buffer> Decode(const Run& run) const {
    const EncodedPicture& picture = *picture_;
    ASSIGN_OR_RETURN(Buffer rows, Buffer::Allocate(box_.height * picture.row_bytes(), run.buffers));
    absl::Status outside;  // an error that is not the picture's, and has its own words
    const absl::Status status = DecodePicture(
        [&](int64_t offset, absl::Span<std::byte> out) {
          return outside = picture.bytes->Read(offset, out, run);
        },
        picture.header, box_, rows.data() + (box_.left * picture.pixel_bytes()),
        picture.row_bytes(), [&] { return outside = run.CheckStop(); });
    RETURN_IF_ERROR(outside);
    RETURN_IF_ERROR(Annotate(status, picture.name));
    return rows;
  }

  const std::shared_ptr<const EncodedPicture> picture_;
  const PictureBox box_;
  DecodedCache& cache_;
};

class PictureNode final : public ResidentNode {
 public:
  explicit PictureNode(std::shared_ptr<const EncodedPicture> picture)
      : ResidentNode({.size = picture->decoded_bytes()}), picture_(std::move(picture)) {}

  int64_t decoded_row_bytes() const override { return picture_->row_bytes(); }

  Focused Focus(const Region& region, DecodedCache& cache) const override {
    PictureBox box{.top = region.range.begin / picture_->row_bytes(),
                   .left = region.columns.begin / picture_->pixel_bytes()};
    box.height = CeilDiv(region.range.end, picture_->row_bytes()) - box.top;
    box.width = CeilDiv(region.columns.end, picture_->pixel_bytes()) - box.left;
    auto node = std::make_shared<DecodedBoxNode>(picture_, box, cache);
    if (region.range.empty()) return {std::move(node)};
    const PictureHeader& header = picture_->header;
    const int64_t rows = header.multipass ? header.height : box.top + box.height;
    const int64_t bytes = node->cache_bytes();
    return {std::move(node), bytes, static_cast<double>(rows * header.width) * kCostOfPixel};
  }

 private:
  const std::shared_ptr<const EncodedPicture> picture_;
};

// What the header says depends on the mode and is quick to read, so nothing is kept of it.
class PictureFileHeader final : public Header {
 public:
  int64_t memory_bytes() const override { return 0; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    RETURN_IF_ERROR(CheckUnnamed(choice));
    const TensorSpec all_bytes{Dtype::kUint8, {store.file->state().size}};
    ASSIGN_OR_RETURN(OpenTensor file, OpenInPlace(store.file, {all_bytes}, 0));
    ASSIGN_OR_RETURN(OpenTensor picture,
                     OpenPicture(std::move(file.node), choice.picture, Quoted(store.file->path())));
    picture.version = std::move(file.version);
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
    const TensorSpec& spec = opened.tensor.spec;
    if (!after) {
      visit({.dtype = spec.dtype,
             .shape = spec.shape,
             .bytes = opened.node->size(),
             .version = opened.version});
    }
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

// Only the signature of JPEG is short.
absl::StatusOr<bool> IsSurelyPicture(const StorageFile& file, std::string_view start) {
  if (RecognizePicture(start) != PictureFormat::kJpeg) return true;
  // Cameras write segments of the wrong length, but also their names.
  const std::string_view name = start.substr(std::min<size_t>(start.size(), 6), 4);
  if (name == "JFIF" || name == "Exif") return true;
  return HasSecondJpegSegment(file, start);
}

}  // namespace

const FileFormat kPictureFormat = {
    .name = "a picture",
    .recognise = [](std::string_view start) { return RecognizePicture(start).has_value(); },
    .is_beyond_chance = IsSurelyPicture,
    .read = [](const HeaderInput&) -> absl::StatusOr<std::unique_ptr<Header>> {
      return std::make_unique<PictureFileHeader>();
    },
    .weak_signature = true};

absl::StatusOr<OpenTensor> OpenPicture(NodePtr encoded, const PictureChoice& choice,
                                       std::string name) {
  const auto read = [&encoded](int64_t offset, absl::Span<std::byte> out) {
    return out.empty() ? absl::OkStatus() : encoded->Read(offset, out, {});
  };
  ASSIGN_OR_RETURN(const PictureHeader header,
                   ReadPictureHeader(read, encoded->size(), choice.mode, choice.max_pixels));
  StoredTensor tensor{{header.dtype, {header.height, header.width, header.channels}}};
  tensor.palette_indices = header.palette_indices;
  const int turn = choice.orient ? header.orientation : 1;
  tensor.swapped = turn >= 5;
  if (tensor.swapped) std::swap(tensor.spec.shape[0], tensor.spec.shape[1]);
  if (turn == 3 || turn == 4 || turn == 7 || turn == 8) tensor.reversed_axes.push_back(0);
  if (turn == 2 || turn == 3 || turn == 6 || turn == 7) tensor.reversed_axes.push_back(1);
  auto picture = std::make_shared<const EncodedPicture>(
      EncodedPicture{std::move(encoded), header, std::move(name)});
  return OpenTensor{std::move(tensor), "", std::make_shared<PictureNode>(std::move(picture))};
}

}  // namespace restride::internal
