#include "formats/nifti.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "formats/deflated.h"
#include "formats/in_place.h"
#include "formats/tar.h"

namespace restride::internal {
namespace {

// Where the fields of one version lie.
struct NiftiLayout {
  int32_t size;
  bool wide;  // with 64-bit extents and numbers
  size_t magic, datatype, dim, pixdim, vox_offset, scl_slope, qform_code, quatern_b;
};
constexpr NiftiLayout kNifti1{348, false, 344, 70, 40, 76, 108, 112, 252, 256};
constexpr NiftiLayout kNifti2{540, true, 4, 12, 16, 104, 168, 176, 344, 352};
constexpr size_t kNifti1GlminAt = 144;
constexpr size_t kNifti2IntentAt = 504;
constexpr int64_t kNiftiHeaderMemoryBytes = 2048;

constexpr std::pair<int, Dtype> kNiftiDtypes[] = {
    {2, Dtype::kUint8},    {4, Dtype::kInt16},      {8, Dtype::kInt32},
    {16, Dtype::kFloat32}, {32, Dtype::kComplex64}, {64, Dtype::kFloat64},
    {256, Dtype::kInt8},   {512, Dtype::kUint16},   {768, Dtype::kUint32},
    {1024, Dtype::kInt64}, {1280, Dtype::kUint64},  {1792, Dtype::kComplex128}};
constexpr std::pair<int, std::string_view> kForeignNiftiDtypes[] = {
    {1, "binary"}, {128, "RGB"}, {1536, "float128"}, {2048, "complex256"}, {2304, "RGBA"}};

struct NiftiFields {
  template <typename Value>
  Value At(size_t offset) const {
    std::array<char, sizeof(Value)> copy{};
    bytes.copy(copy.data(), copy.size(), offset);
    if (big_endian) std::ranges::reverse(copy);
    return std::bit_cast<Value>(copy);
  }

  int64_t Extent(size_t index) const {
    return layout.wide ? At<int64_t>(layout.dim + (8 * index))
                       : At<int16_t>(layout.dim + (2 * index));
  }

  double Number(size_t first, size_t index) const {
    return layout.wide ? At<double>(first + (8 * index)) : At<float>(first + (4 * index));
  }

  // Whether the qform (0) or the sform (1) is set. nibabel takes a code that it lacks for 0.
  bool HasForm(size_t index) const {
    const int code = layout.wide ? At<int32_t>(layout.qform_code + (4 * index))
                                 : At<int16_t>(layout.qform_code + (2 * index));
    return code >= 1 && code <= 5;
  }

  // With the repairs that nibabel makes on loading. The axes count from 1.
  double Zoom(size_t axis) const {
    const double size = Number(layout.pixdim, axis);
    if (axis > 3) return size;
    return size == 0 ? 1 : std::abs(size);
  }

  std::string_view bytes;
  NiftiLayout layout;
  bool big_endian;
};

std::optional<NiftiFields> FindNifti(std::string_view start) {
  for (const NiftiLayout& layout : {kNifti1, kNifti2}) {
    if (start.size() < layout.magic + 4) continue;
    const std::string_view magic = start.substr(layout.magic, 3);
    if (magic != (layout.wide ? "n+2" : "n+1") && magic != (layout.wide ? "ni2" : "ni1")) continue;
    for (const bool big_endian : {false, true}) {
      const NiftiFields fields{start, layout, big_endian};
      if (fields.At<int32_t>(0) == layout.size) return fields;
    }
  }
  return std::nullopt;
}

absl::StatusOr<Dtype> NiftiDtype(int code) {
  for (const auto& [known, dtype] : kNiftiDtypes) {
    if (known == code) return dtype;
  }
  std::string_view name = "unknown";
  for (const auto& [known, foreign] : kForeignNiftiDtypes) {
    if (known == code) name = foreign;
  }
  return Error(Reason::kFileUnreadable,
               "the NIfTI datatype %d (%s) is not supported; load the file with nibabel, and save "
               "its numbers with numpy.save",
               code, name);
}

absl::StatusOr<Shape> NiftiShape(const NiftiFields& fields) {
  const int64_t rank = fields.Extent(0);
  if (rank < 0 || rank > 7) {
    return Error(Reason::kFileUnreadable, "the NIfTI header has %d axes; it may have up to 7",
                 rank);
  }
  Shape shape;
  for (int64_t axis = 1; axis <= rank; ++axis) shape.push_back(fields.Extent(axis));
  if (rank == 0) return Shape{0};
  if (fields.layout.wide) {
    const auto intent = fields.At<int32_t>(kNifti2IntentAt);
    const bool cifti = intent >= 3000 && intent < 3100 && rank > 4 &&
                       Shape(shape.begin(), shape.begin() + 4) == Shape{1, 1, 1, 1};
    return cifti ? Shape(shape.begin() + 4, shape.end()) : shape;
  }
  // FreeSurfer has two ways to store a surface with more points than an extent can count.
  const Shape first(shape.begin(), shape.begin() + std::min<int64_t>(rank, 3));
  if (first == Shape{-1, 1, 1}) shape[0] = fields.At<int32_t>(kNifti1GlminAt);
  if (first == Shape{27307, 1, 6}) std::ranges::copy(Shape{163842, 1, 1}, shape.begin());
  return shape;
}

absl::Status SetNiftiScaling(const NiftiFields& fields, StoredTensor& tensor) {
  const double slope = fields.Number(fields.layout.scl_slope, 0);
  const double intercept = fields.Number(fields.layout.scl_slope, 1);
  if (slope == 0 || !std::isfinite(slope) || (slope == 1 && intercept == 0)) {
    return absl::OkStatus();
  }
  if (!std::isfinite(intercept)) {
    return Error(Reason::kFileUnreadable, "the NIfTI header has scl_slope %g, but scl_inter %g",
                 slope, intercept);
  }
  if (tensor.spec.dtype == Dtype::kComplex64 || tensor.spec.dtype == Dtype::kComplex128) {
    return Error(Reason::kFileUnreadable,
                 "scaled complex numbers are not supported; load the file with nibabel, and save "
                 "its numbers with numpy.save");
  }
  // Adding +0 would lose the sign of a zero, which nibabel keeps.
  tensor.scaling = {std::exchange(tensor.spec.dtype, Dtype::kFloat64), slope,
                    intercept == 0 ? -0.0 : intercept};
  return absl::OkStatus();
}

absl::StatusOr<StoredTensor> ParseNifti(const NiftiFields& fields) {
  const NiftiLayout& layout = fields.layout;
  if (std::ssize(fields.bytes) < layout.size) {
    return Error(Reason::kFileUnreadable, "the NIfTI file is truncated inside its header");
  }
  if (fields.bytes[layout.magic + 1] != '+') {
    return Error(Reason::kFileUnreadable,
                 "the file is the header of a NIfTI pair (.hdr and .img); join them with "
                 "nibabel.save(nibabel.load(path), 'volume.nii')");
  }
  StoredTensor tensor{.spec = {}, .fortran_order = true, .big_endian = fields.big_endian};
  ASSIGN_OR_RETURN(tensor.spec.dtype, NiftiDtype(fields.At<int16_t>(layout.datatype)));
  ASSIGN_OR_RETURN(tensor.spec.shape, NiftiShape(fields));
  RETURN_IF_ERROR(SetNiftiScaling(fields, tensor));
  if (const absl::Status size = ByteCount(tensor.spec).status(); !size.ok()) {
    return Error(Reason::kFileUnreadable, "the NIfTI header is damaged: %s", size.message());
  }
  const double offset = layout.wide ? static_cast<double>(fields.At<int64_t>(layout.vox_offset))
                                    : fields.At<float>(layout.vox_offset);
  if (std::isnan(offset) || offset < layout.size + 4 || offset > 0x1p50) {
    return Error(Reason::kFileUnreadable,
                 "the NIfTI header has vox_offset %g; the voxels begin at byte %d or later", offset,
                 layout.size + 4);
  }
  tensor.offset = static_cast<int64_t>(offset);
  return tensor;
}

// nibabel's get_zooms.
Attribute VoxelSize(const NiftiFields& fields) {
  Attribute sizes{.values = {}, .is_list = true};
  for (int64_t axis = 1; axis <= std::max<int64_t>(fields.Extent(0), 1); ++axis) {
    sizes.values.emplace_back(fields.Zoom(axis));
  }
  return sizes;
}

// The first three rows. In the header, the qform's three quaternions and three offsets are followed
// by the sform's twelve numbers.
using NiftiAffine = std::array<std::array<double, 4>, 3>;

NiftiAffine SformAffine(const NiftiFields& fields) {
  NiftiAffine affine{};
  for (size_t i = 0; i < 12; ++i) {
    affine[i / 4][i % 4] = fields.Number(fields.layout.quatern_b, 6 + i);
  }
  return affine;
}

// Nothing if the quaternion is too long to be a rotation.
std::optional<NiftiAffine> QformAffine(const NiftiFields& fields) {
  const auto number = [&](size_t index) { return fields.Number(fields.layout.quatern_b, index); };
  // Near a half turn, the square root magnifies what a double would round away.
  const long double b = number(0);
  const long double c = number(1);
  const long double d = number(2);
  long double aa = 1 - ((b * b) + (c * c) + (d * d));
  if (std::abs(aa) < 3 * (fields.layout.wide ? DBL_EPSILON : FLT_EPSILON)) aa = 0;
  if (aa < 0) return std::nullopt;
  const long double a = std::sqrt(aa);
  const long double scale = 2 / (aa + (b * b) + (c * c) + (d * d));
  const long double turn[3][3] = {{-(c * c) - (d * d), (b * c) - (a * d), (b * d) + (a * c)},
                                  {(b * c) + (a * d), -(b * b) - (d * d), (c * d) - (a * b)},
                                  {(b * d) - (a * c), (c * d) + (a * b), -(b * b) - (c * c)}};
  const bool mirrored = fields.Number(fields.layout.pixdim, 0) == -1;
  NiftiAffine affine{};
  for (size_t row = 0; row < 3; ++row) {
    for (size_t axis = 0; axis < 3; ++axis) {
      const double zoom = fields.Zoom(axis + 1) * (mirrored && axis == 2 ? -1 : 1);
      affine[row][axis] =
          static_cast<double>(((row == axis ? 1 : 0) + (scale * turn[row][axis])) * zoom);
    }
    affine[row][3] = number(3 + row);
  }
  return affine;
}

// As in Analyze: the first axis runs to the left, and the origin is the middle of the volume.
NiftiAffine CentredAffine(const NiftiFields& fields) {
  NiftiAffine affine{};
  for (size_t axis = 0; axis < 3; ++axis) {
    const bool present = std::cmp_less(axis, fields.Extent(0));
    const double extent = present ? static_cast<double>(fields.Extent(axis + 1)) : 1;
    affine[axis][axis] = (present ? fields.Zoom(axis + 1) : 1) * (axis == 0 ? -1 : 1);
    affine[axis][3] = (1 - extent) / 2 * affine[axis][axis];
  }
  return affine;
}

// nibabel's get_best_affine.
std::optional<NiftiAffine> BestAffine(const NiftiFields& fields) {
  if (fields.HasForm(1)) return SformAffine(fields);
  return fields.HasForm(0) ? QformAffine(fields) : CentredAffine(fields);
}

Attributes NiftiAttributes(const NiftiFields& fields) {
  Attributes attributes{{"voxel_size", VoxelSize(fields)}};
  if (const std::optional<NiftiAffine> affine = BestAffine(fields)) {
    Attribute& numbers = attributes["affine"];
    numbers.is_list = true;
    for (const auto& row : {(*affine)[0], (*affine)[1], (*affine)[2], {0, 0, 0, 1}}) {
      numbers.values.insert(numbers.values.end(), row.begin(), row.end());
    }
  }
  return attributes;
}

class NiftiHeader final : public Header {
 public:
  NiftiHeader(StoredTensor tensor, const NiftiFields& fields, bool gzipped)
      : tensor_(std::move(tensor)),
        attributes_(std::make_shared<Attributes>(NiftiAttributes(fields))),
        digest_(Digest(fields.bytes.substr(0, fields.layout.size))),
        gzipped_(gzipped) {}

  int64_t memory_bytes() const override { return kNiftiHeaderMemoryBytes; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    RETURN_IF_ERROR(CheckUnnamed(choice));
    const SourceFile& file = *store.file;
    ASSIGN_OR_RETURN(OpenTensor opened, gzipped_
                                            ? OpenDeflated(store.file, {{0, file.state().size}},
                                                           tensor_, digest_, Quoted(file.path()))
                                            : OpenInPlace(store.file, tensor_, digest_));
    opened.attributes = attributes_;
    return opened;
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    ASSIGN_OR_RETURN(const OpenTensor opened, Open(store, {}));
    if (!after) visit(Summarise("", opened));
    return absl::OkStatus();
  }

 private:
  StoredTensor tensor_;
  std::shared_ptr<const Attributes> attributes_;
  uint64_t digest_;
  bool gzipped_;
};

absl::StatusOr<std::unique_ptr<Header>> MakeNiftiHeader(std::string_view start, bool gzipped) {
  const std::optional<NiftiFields> fields = FindNifti(start);
  if (!fields) {
    return Error(Reason::kFileUnreadable,
                 "the file is compressed with gzip, and is not NIfTI; gunzip it first, or if it is "
                 ".mgz, convert it with nibabel");
  }
  ASSIGN_OR_RETURN(StoredTensor tensor, ParseNifti(*fields));
  return std::make_unique<NiftiHeader>(std::move(tensor), *fields, gzipped);
}

static_assert(HeaderInput::kStartBytes >= kNifti2.size);

absl::StatusOr<bool> StartInflates(const StorageFile& file, std::string_view /*start*/) {
  absl::Status inflated = InflateStart(file, {{0, file.size()}}, HeaderInput::kStartBytes).status();
  if (!inflated.ok() && !absl::IsFailedPrecondition(inflated)) return inflated;
  return inflated.ok();
}

}  // namespace

const FileFormat kNiftiFormat = {
    .name = "a NIfTI file",
    .recognise = [](std::string_view start) { return FindNifti(start).has_value(); },
    .read = [](const HeaderInput& input) { return MakeNiftiHeader(input.start, false); }};

const FileFormat kGzippedNiftiFormat = {
    .name = "a gzip file",
    .recognise = [](std::string_view start) { return start.starts_with("\x1f\x8b\x08"); },
    .is_beyond_chance = StartInflates,
    .read = [](const HeaderInput& input) -> absl::StatusOr<std::unique_ptr<Header>> {
      ASSIGN_OR_RETURN(const std::string start,
                       InflateStart(input.file, {{0, input.file.size()}}, kNifti2.size));
      if (kTarFormat.recognise(start)) {
        return Error(Reason::kFileUnreadable,
                     "the file is a tar compressed with gzip, which can be read only from its "
                     "start; gunzip it first");
      }
      return MakeNiftiHeader(start, true);
    }};

}  // namespace restride::internal
