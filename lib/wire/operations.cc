// Each operation, from its message and to it.
#include <string>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "ops/compile.h"
#include "wire/convert.h"

namespace restride::wire {
namespace {

using internal::Invalid;

template <typename T>
std::optional<T> Optional(bool present, T value) {
  return present ? std::optional(std::move(value)) : std::nullopt;
}

template <typename T>
std::vector<T> List(const google::protobuf::RepeatedField<T>& list) {
  return {list.begin(), list.end()};
}

template <typename T>
google::protobuf::RepeatedField<T> Field(const std::vector<T>& list) {
  return {list.begin(), list.end()};
}

absl::StatusOr<Format> RequiredFormat(v1::Format format) {
  if (const std::optional<Format> known = FromWire(format)) return *known;
  return Invalid("format is %d; it must name a format, such as FORMAT_NC1HWC0", format);
}

std::optional<ops::Scalar> OptionalScalar(bool present, const v1::Scalar& scalar) {
  return present ? std::optional(FromWire(scalar)) : std::nullopt;
}

std::vector<ops::Scalar> Scalars(const google::protobuf::RepeatedPtrField<v1::Scalar>& list) {
  std::vector<ops::Scalar> scalars;
  for (const v1::Scalar& scalar : list) scalars.push_back(FromWire(scalar));
  return scalars;
}

void SetScalar(const ops::Scalar& scalar, v1::Scalar& out) {
  if (const auto* n = std::get_if<int64_t>(&scalar)) out.set_int_value(*n);
  if (const auto* n = std::get_if<uint64_t>(&scalar)) out.set_uint_value(*n);
  if (const auto* n = std::get_if<double>(&scalar)) out.set_float_value(*n);
  if (const auto* raw = std::get_if<ops::RawElement>(&scalar)) out.set_raw_value(raw->bytes);
}

void SetScalars(const std::vector<ops::Scalar>& scalars,
                google::protobuf::RepeatedPtrField<v1::Scalar>& out) {
  for (const ops::Scalar& scalar : scalars) SetScalar(scalar, *out.Add());
}

void Set(const ops::SliceByExpression& op, v1::Operation& out) {
  out.mutable_slice()->set_expression(op.expression);
}

void Set(const ops::SliceByBounds& op, v1::Operation& out) {
  *out.mutable_slice()->mutable_bounds() = ToWire(op);
}

void Set(const ops::SliceByWindow& op, v1::Operation& out) {
  v1::SliceWindow& window = *out.mutable_slice()->mutable_window();
  *window.mutable_begin() = Field(op.begin);
  *window.mutable_size() = Field(op.size);
}

void Set(const ops::SliceByView& op, v1::Operation& out) {
  v1::StridedView& view = *out.mutable_slice()->mutable_view();
  *view.mutable_shape() = Field(op.shape);
  *view.mutable_strides() = Field(op.strides);
  view.set_offset(op.offset);
}

void Set(const ops::Reverse& op, v1::Operation& out) {
  *out.mutable_reverse()->mutable_axes() = Field(op.axes);
  out.mutable_reverse()->set_all_axes(op.all_axes);
}

void Set(const ops::ReverseSequence& op, v1::Operation& out) {
  v1::ReverseSequenceOp& sequence = *out.mutable_reverse_sequence();
  *sequence.mutable_lengths() = Field(op.lengths);
  sequence.set_batch_axis(op.batch_axis);
  sequence.set_seq_axis(op.seq_axis);
}

void Set(const ops::Transpose& op, v1::Operation& out) {
  *out.mutable_transpose()->mutable_axes() = Field(op.axes);
}

void Set(const ops::SwapAxes& op, v1::Operation& out) {
  out.mutable_swap_axes()->set_first(op.first);
  out.mutable_swap_axes()->set_second(op.second);
}

void Set(const ops::Reshape& op, v1::Operation& out) {
  *out.mutable_reshape()->mutable_shape() = Field(op.shape);
}

void Set(const ops::Squeeze& op, v1::Operation& out) {
  *out.mutable_squeeze()->mutable_axes() = Field(op.axes);
  out.mutable_squeeze()->set_all_axes(op.all_axes);
}

void Set(const ops::ExpandDims& op, v1::Operation& out) {
  *out.mutable_expand_dims()->mutable_axes() = Field(op.axes);
}

void Set(const ops::Broadcast& op, v1::Operation& out) {
  *out.mutable_broadcast()->mutable_shape() = Field(op.shape);
}

Operation Get(const v1::PadOp& op) {
  ops::Pad pad{.widths = {}, .constant = OptionalScalar(op.has_constant(), op.constant())};
  for (const v1::PadWidth& width : op.widths()) {
    pad.widths.push_back({width.before(), width.after()});
  }
  if (op.mode() != v1::PAD_MODE_UNSPECIFIED) pad.mode = static_cast<ops::PadMode>(op.mode());
  pad.channel_constants = Scalars(op.channel_constants());
  return pad;
}

void Set(const ops::Pad& op, v1::Operation& out) {
  v1::PadOp& pad = *out.mutable_pad();
  for (const auto& [before, after] : op.widths) {
    v1::PadWidth& width = *pad.add_widths();
    width.set_before(before);
    width.set_after(after);
  }
  pad.set_mode(static_cast<v1::PadMode>(op.mode));
  if (op.constant) SetScalar(*op.constant, *pad.mutable_constant());
  SetScalars(op.channel_constants, *pad.mutable_channel_constants());
}

absl::StatusOr<Operation> Get(const v1::ToFormatOp& op) {
  ASSIGN_OR_ANNOTATE(const Format format, RequiredFormat(op.format()), "to_format");
  return ops::ToFormat{format, Optional(op.has_block_size(), op.block_size())};
}

void Set(const ops::ToFormat& op, v1::Operation& out) {
  out.mutable_to_format()->set_format(ToWire(op.format));
  if (op.block_size) out.mutable_to_format()->set_block_size(*op.block_size);
}

absl::StatusOr<Operation> Get(const v1::FromFormatOp& op) {
  ASSIGN_OR_ANNOTATE(const Format format, RequiredFormat(op.format()), "from_format");
  return ops::FromFormat{format, List(op.shape()), Optional(op.has_block_size(), op.block_size())};
}

void Set(const ops::FromFormat& op, v1::Operation& out) {
  v1::FromFormatOp& from = *out.mutable_from_format();
  from.set_format(ToWire(op.format));
  *from.mutable_shape() = Field(op.shape);
  if (op.block_size) from.set_block_size(*op.block_size);
}

absl::StatusOr<Operation> Get(const v1::CastOp& op) {
  ASSIGN_OR_ANNOTATE(const Dtype dtype, RequiredDtype(op.dtype()), "cast");
  return ops::Cast{dtype, op.saturate()};
}

void Set(const ops::Cast& op, v1::Operation& out) {
  out.mutable_cast()->set_dtype(ToWire(op.dtype));
  out.mutable_cast()->set_saturate(op.saturate);
}

Operation Get(const v1::NormalizeOp& op) {
  return ops::Normalize{List(op.mean()), List(op.stddev()), Optional(op.has_axis(), op.axis())};
}

void Set(const ops::Normalize& op, v1::Operation& out) {
  v1::NormalizeOp& normalize = *out.mutable_normalize();
  *normalize.mutable_mean() = Field(op.mean);
  *normalize.mutable_stddev() = Field(op.stddev);
  if (op.axis) normalize.set_axis(*op.axis);
}

Operation Get(const v1::GatherOp& op) {
  ops::Gather gather;
  for (const v1::IndexArray& array : op.arrays()) {
    gather.arrays.push_back({array.axis(), List(array.indices()),
                             Optional(array.has_mask(), List(array.mask().flags())),
                             Optional(array.has_shape(), List(array.shape().extents()))});
  }
  return gather;
}

void Set(const ops::Gather& op, v1::Operation& out) {
  v1::GatherOp& gather = *out.mutable_gather();
  for (const ops::IndexArray& array : op.arrays) {
    v1::IndexArray& added = *gather.add_arrays();
    added.set_axis(array.axis);
    *added.mutable_indices() = Field(array.indices);
    if (array.mask) *added.mutable_mask()->mutable_flags() = Field(*array.mask);
    if (array.shape) *added.mutable_shape()->mutable_extents() = Field(*array.shape);
  }
}

Operation Get(const v1::WindowsOp& op) {
  return ops::Windows{List(op.begins()), List(op.size()), List(op.axes()),
                      OptionalScalar(op.has_fill(), op.fill())};
}

void Set(const ops::Windows& op, v1::Operation& out) {
  v1::WindowsOp& windows = *out.mutable_windows();
  *windows.mutable_begins() = Field(op.begins);
  *windows.mutable_size() = Field(op.size);
  *windows.mutable_axes() = Field(op.axes);
  if (op.fill) SetScalar(*op.fill, *windows.mutable_fill());
}

void Set(const ops::ReverseWhere& op, v1::Operation& out) {
  *out.mutable_reverse_where()->mutable_axes() = Field(op.axes);
  *out.mutable_reverse_where()->mutable_where() = Field(op.where);
}

Operation Get(const v1::ClipOp& op) {
  return ops::Clip{OptionalScalar(op.has_min(), op.min()), OptionalScalar(op.has_max(), op.max())};
}

void Set(const ops::Clip& op, v1::Operation& out) {
  v1::ClipOp& clip = *out.mutable_clip();
  if (op.min) SetScalar(*op.min, *clip.mutable_min());
  if (op.max) SetScalar(*op.max, *clip.mutable_max());
}

void Set(const ops::Rescale& op, v1::Operation& out) {
  out.mutable_rescale()->set_scale(op.scale);
  out.mutable_rescale()->set_offset(op.offset);
}

Operation Get(const v1::ResizeOp& op) {
  ops::Resize resize{List(op.size()), Optional(op.has_shorter(), op.shorter()), List(op.axes())};
  resize.method = static_cast<ops::ResizeMethod>(op.method());
  resize.antialias = !op.has_antialias() || op.antialias();
  return resize;
}

void Set(const ops::Resize& op, v1::Operation& out) {
  v1::ResizeOp& resize = *out.mutable_resize();
  *resize.mutable_size() = Field(op.size);
  if (op.shorter) resize.set_shorter(*op.shorter);
  *resize.mutable_axes() = Field(op.axes);
  resize.set_method(static_cast<v1::ResizeMethod>(op.method));
  resize.set_antialias(op.antialias);
}

void Set(const ops::CenterCrop& op, v1::Operation& out) {
  *out.mutable_center_crop()->mutable_size() = Field(op.size);
  *out.mutable_center_crop()->mutable_axes() = Field(op.axes);
}

Operation Get(const v1::WarpOp& op) {
  return ops::Warp{List(op.matrix()),  List(op.size()),
                   List(op.axes()),    static_cast<ops::ResizeMethod>(op.method()),
                   Scalars(op.fill()), op.truncate()};
}

void Set(const ops::Warp& op, v1::Operation& out) {
  v1::WarpOp& warp = *out.mutable_warp();
  *warp.mutable_matrix() = Field(op.matrix);
  *warp.mutable_size() = Field(op.size);
  *warp.mutable_axes() = Field(op.axes);
  warp.set_method(static_cast<v1::ResizeMethod>(op.method));
  SetScalars(op.fill, *warp.mutable_fill());
  warp.set_truncate(op.truncate);
}

void Set(const ops::Lookup& op, v1::Operation& out) {
  out.mutable_lookup()->mutable_table()->assign(op.table.begin(), op.table.end());
}

void Set(const ops::Autocontrast& /*op*/, v1::Operation& out) { out.mutable_autocontrast(); }

void Set(const ops::Equalize& /*op*/, v1::Operation& out) { out.mutable_equalize(); }

void Set(const ops::Grey& op, v1::Operation& out) { out.mutable_grey()->set_channels(op.channels); }

void Set(const ops::Blend& op, v1::Operation& out) {
  out.mutable_blend()->set_base(static_cast<v1::BlendBase>(op.base));
  out.mutable_blend()->set_factor(op.factor);
}

void Set(const ops::ShiftHue& op, v1::Operation& out) {
  out.mutable_shift_hue()->set_shift(op.shift);
}

void Set(const ops::Blur& op, v1::Operation& out) {
  v1::BlurOp& blur = *out.mutable_blur();
  *blur.mutable_sigma() = Field(op.sigma);
  *blur.mutable_axes() = Field(op.axes);
  *blur.mutable_radius() = Field(op.radius);
}

Operation Get(const v1::EraseOp& op) {
  return ops::Erase{List(op.begin()), List(op.size()), List(op.axes()), Scalars(op.fill()),
                    Optional(op.has_noise_seed(), op.noise_seed())};
}

void Set(const ops::Erase& op, v1::Operation& out) {
  v1::EraseOp& erase = *out.mutable_erase();
  *erase.mutable_begin() = Field(op.begin);
  *erase.mutable_size() = Field(op.size);
  *erase.mutable_axes() = Field(op.axes);
  SetScalars(op.fill, *erase.mutable_fill());
  if (op.noise_seed) erase.set_noise_seed(*op.noise_seed);
}

Operation Get(const v1::ReduceOp& op) {
  return ops::Reduce{static_cast<ops::Statistic>(op.statistic()),
                     List(op.axes()),
                     op.all_axes(),
                     op.keep_dims(),
                     op.skip_nan(),
                     op.ddof()};
}

void Set(const ops::Reduce& op, v1::Operation& out) {
  v1::ReduceOp& reduce = *out.mutable_reduce();
  reduce.set_statistic(static_cast<v1::Statistic>(op.statistic));
  *reduce.mutable_axes() = Field(op.axes);
  reduce.set_all_axes(op.all_axes);
  reduce.set_keep_dims(op.keep_dims);
  reduce.set_skip_nan(op.skip_nan);
  reduce.set_ddof(op.ddof);
}

void Set(const ops::Histogram& op, v1::Operation& out) {
  v1::HistogramOp& histogram = *out.mutable_histogram();
  histogram.set_bins(op.bins);
  histogram.set_low(op.low);
  histogram.set_high(op.high);
}

void Set(const ops::Unary& op, v1::Operation& out) {
  out.mutable_unary()->set_function(static_cast<v1::UnaryFunction>(op.function));
}

absl::StatusOr<Operation> Get(const v1::BinaryOp& op) {
  if (!op.has_number() && !op.has_part()) return Invalid("binary: set one of number and part");
  ops::Binary binary{static_cast<ops::BinaryFunction>(op.function()), FromWire(op.number()),
                     op.operand_first()};
  if (op.has_part()) binary.operand = ops::PartOperand{op.part()};
  return binary;
}

void Set(const ops::Binary& op, v1::Operation& out) {
  v1::BinaryOp& binary = *out.mutable_binary();
  binary.set_function(static_cast<v1::BinaryFunction>(op.function));
  if (const auto* number = std::get_if<ops::Scalar>(&op.operand))
    SetScalar(*number, *binary.mutable_number());
  if (const auto* part = std::get_if<ops::PartOperand>(&op.operand)) binary.set_part(part->index);
  binary.set_operand_first(op.operand_first);
}

void Set(const ops::AddNoise& op, v1::Operation& out) {
  out.mutable_add_noise()->set_stddev(op.stddev);
  out.mutable_add_noise()->set_seed(op.seed);
}

absl::StatusOr<Operation> Get(const v1::UnpackOp& op) {
  if (op.dtype() == v1::DTYPE_UNSPECIFIED) return ops::Unpack{};
  ASSIGN_OR_ANNOTATE(const Dtype dtype, RequiredDtype(op.dtype()), "unpack");
  return ops::Unpack{dtype};
}

void Set(const ops::Unpack& op, v1::Operation& out) {
  out.mutable_unpack()->set_dtype(ToWire(op.dtype));
}

// The build turns a missing case into an error.
absl::StatusOr<Operation> Get(const v1::Operation& op) {
  switch (op.kind_case()) {
    case v1::Operation::kSlice:
      return FromWire(op.slice());
    case v1::Operation::kReverse:
      return FromWire(op.reverse());
    case v1::Operation::kReverseSequence:
      return FromWire(op.reverse_sequence());
    case v1::Operation::kTranspose:
      return ops::Transpose{List(op.transpose().axes())};
    case v1::Operation::kSwapAxes:
      return ops::SwapAxes{op.swap_axes().first(), op.swap_axes().second()};
    case v1::Operation::kReshape:
      return ops::Reshape{List(op.reshape().shape())};
    case v1::Operation::kSqueeze:
      return ops::Squeeze{List(op.squeeze().axes()), op.squeeze().all_axes()};
    case v1::Operation::kExpandDims:
      return ops::ExpandDims{List(op.expand_dims().axes())};
    case v1::Operation::kBroadcast:
      return ops::Broadcast{List(op.broadcast().shape())};
    case v1::Operation::kPad:
      return Get(op.pad());
    case v1::Operation::kToFormat:
      return Get(op.to_format());
    case v1::Operation::kFromFormat:
      return Get(op.from_format());
    case v1::Operation::kCast:
      return Get(op.cast());
    case v1::Operation::kNormalize:
      return Get(op.normalize());
    case v1::Operation::kGather:
      return Get(op.gather());
    case v1::Operation::kWindows:
      return Get(op.windows());
    case v1::Operation::kReverseWhere:
      return ops::ReverseWhere{List(op.reverse_where().axes()), List(op.reverse_where().where())};
    case v1::Operation::kClip:
      return Get(op.clip());
    case v1::Operation::kRescale:
      return FromWire(op.rescale());
    case v1::Operation::kResize:
      return Get(op.resize());
    case v1::Operation::kCenterCrop:
      return ops::CenterCrop{List(op.center_crop().size()), List(op.center_crop().axes())};
    case v1::Operation::kWarp:
      return Get(op.warp());
    case v1::Operation::kLookup:
      return ops::Lookup{{op.lookup().table().begin(), op.lookup().table().end()}};
    case v1::Operation::kAutocontrast:
      return ops::Autocontrast{};
    case v1::Operation::kEqualize:
      return ops::Equalize{};
    case v1::Operation::kGrey:
      return ops::Grey{op.grey().channels() != 0 ? op.grey().channels() : 1};
    case v1::Operation::kBlend:
      return ops::Blend{static_cast<ops::BlendBase>(op.blend().base()), op.blend().factor()};
    case v1::Operation::kShiftHue:
      return ops::ShiftHue{op.shift_hue().shift()};
    case v1::Operation::kBlur:
      return ops::Blur{List(op.blur().sigma()), List(op.blur().axes()), List(op.blur().radius())};
    case v1::Operation::kErase:
      return Get(op.erase());
    case v1::Operation::kReduce:
      return Get(op.reduce());
    case v1::Operation::kHistogram:
      return ops::Histogram{op.histogram().bins(), op.histogram().low(), op.histogram().high()};
    case v1::Operation::kUnary:
      return ops::Unary{static_cast<ops::UnaryFunction>(op.unary().function())};
    case v1::Operation::kBinary:
      return Get(op.binary());
    case v1::Operation::kAddNoise:
      return ops::AddNoise{op.add_noise().stddev(), op.add_noise().seed()};
    case v1::Operation::kUnpack:
      return Get(op.unpack());
    case v1::Operation::KIND_NOT_SET:
      break;
  }
  return Invalid("the operation is empty; set one kind, such as slice");
}

}  // namespace

ops::Scalar FromWire(const v1::Scalar& scalar) {
  if (scalar.has_uint_value()) return scalar.uint_value();
  if (scalar.has_float_value()) return scalar.float_value();
  if (scalar.has_raw_value()) return ops::RawElement{scalar.raw_value()};
  return scalar.int_value();
}

ops::Rescale FromWire(const v1::RescaleOp& op) {
  return {op.has_scale() ? op.scale() : 1, op.offset()};
}

ops::SliceByBounds FromWire(const v1::SliceBounds& bounds) {
  ops::SliceByBounds slice;
  for (const v1::AxisRange& range : bounds.ranges()) {
    slice.ranges.push_back(
        {Optional(range.has_axis(), range.axis()), Optional(range.has_begin(), range.begin()),
         Optional(range.has_end(), range.end()), range.has_step() ? range.step() : 1});
  }
  return slice;
}

v1::SliceBounds ToWire(const ops::SliceByBounds& bounds) {
  v1::SliceBounds out;
  for (const ops::AxisRange& range : bounds.ranges) {
    v1::AxisRange& added = *out.add_ranges();
    if (range.axis) added.set_axis(*range.axis);
    if (range.begin) added.set_begin(*range.begin);
    if (range.end) added.set_end(*range.end);
    added.set_step(range.step);
  }
  return out;
}

absl::StatusOr<Operation> FromWire(const v1::SliceOp& op) {
  if (op.has_expression()) return ops::SliceByExpression{op.expression()};
  if (op.has_bounds()) return FromWire(op.bounds());
  if (op.has_window())
    return ops::SliceByWindow{List(op.window().begin()), List(op.window().size())};
  if (!op.has_view()) return Invalid("slice: set one of expression, bounds, window and view");
  return ops::SliceByView{List(op.view().shape()), List(op.view().strides()), op.view().offset()};
}

absl::StatusOr<Operation> FromWire(const v1::ReverseOp& op) {
  return ops::Reverse{List(op.axes()), op.all_axes()};
}

absl::StatusOr<Operation> FromWire(const v1::ReverseSequenceOp& op) {
  if (!op.has_batch_axis() || !op.has_seq_axis()) {
    return Invalid("reverse_sequence: %s is absent; both axes are required",
                   op.has_batch_axis() ? "seq_axis" : "batch_axis");
  }
  return ops::ReverseSequence{List(op.lengths()), op.batch_axis(), op.seq_axis()};
}

absl::StatusOr<std::vector<Operation>> FromWire(const OperationList& operations) {
  RETURN_IF_ERROR(internal::CheckOperationCount(operations.size()));
  std::vector<Operation> chain;
  chain.reserve(operations.size());
  for (const v1::Operation& operation : operations) {
    absl::StatusOr<Operation> op = Get(operation);
    if (!op.ok()) {
      return internal::Annotate(op.status(), absl::StrFormat("operations[%d]", chain.size()));
    }
    chain.push_back(*std::move(op));
  }
  return chain;
}

OperationList ToWire(absl::Span<const Operation> operations) {
  OperationList list;
  for (const Operation& operation : operations) {
    std::visit([&list](const auto& op) { Set(op, *list.Add()); }, operation);
  }
  return list;
}

}  // namespace restride::wire
