#include <variant>

#include "wire/convert.h"

namespace restride::wire {
namespace {

void Set(int64_t value, v1::Scalar& out) { out.set_int_value(value); }
void Set(uint64_t value, v1::Scalar& out) { out.set_uint_value(value); }
void Set(double value, v1::Scalar& out) { out.set_float_value(value); }
void Set(const ops::RawElement& value, v1::Scalar& out) { out.set_raw_value(value.bytes); }

void Set(const ops::SliceByExpression& op, v1::Operation& out) {
  out.mutable_slice()->set_expression(op.expression);
}

void Set(const ops::SliceByBounds& op, v1::Operation& out) {
  *out.mutable_slice()->mutable_bounds() = ToWire(op);
}

void Set(const ops::SliceByWindow& op, v1::Operation& out) {
  v1::SliceWindow& window = *out.mutable_slice()->mutable_window();
  *window.mutable_begin() = ToWire(op.begin);
  *window.mutable_size() = ToWire(op.size);
}

void Set(const ops::SliceByView& op, v1::Operation& out) {
  v1::StridedView& view = *out.mutable_slice()->mutable_view();
  *view.mutable_shape() = ToWire(op.shape);
  *view.mutable_strides() = ToWire(op.strides);
  view.set_offset(op.offset);
}

void Set(const ops::Reverse& op, v1::Operation& out) {
  *out.mutable_reverse()->mutable_axes() = ToWire(op.axes);
  out.mutable_reverse()->set_all_axes(op.all_axes);
}

void Set(const ops::ReverseSequence& op, v1::Operation& out) {
  v1::ReverseSequenceOp& sequence = *out.mutable_reverse_sequence();
  *sequence.mutable_lengths() = ToWire(op.lengths);
  sequence.set_batch_axis(op.batch_axis);
  sequence.set_seq_axis(op.seq_axis);
}

void Set(const ops::Transpose& op, v1::Operation& out) {
  *out.mutable_transpose()->mutable_axes() = ToWire(op.axes);
}

void Set(const ops::SwapAxes& op, v1::Operation& out) {
  out.mutable_swap_axes()->set_first(op.first);
  out.mutable_swap_axes()->set_second(op.second);
}

void Set(const ops::Reshape& op, v1::Operation& out) {
  *out.mutable_reshape()->mutable_shape() = ToWire(op.shape);
}

void Set(const ops::Squeeze& op, v1::Operation& out) {
  *out.mutable_squeeze()->mutable_axes() = ToWire(op.axes);
  out.mutable_squeeze()->set_all_axes(op.all_axes);
}

void Set(const ops::ExpandDims& op, v1::Operation& out) {
  *out.mutable_expand_dims()->mutable_axes() = ToWire(op.axes);
}

void Set(const ops::Broadcast& op, v1::Operation& out) {
  *out.mutable_broadcast()->mutable_shape() = ToWire(op.shape);
}

void Set(const ops::Pad& op, v1::Operation& out) {
  v1::PadOp& pad = *out.mutable_pad();
  for (const auto& [before, after] : op.widths) {
    v1::PadWidth& width = *pad.add_widths();
    width.set_before(before);
    width.set_after(after);
  }
  pad.set_mode(static_cast<v1::PadMode>(op.mode));
  if (op.constant) {
    std::visit([&pad](const auto& value) { Set(value, *pad.mutable_constant()); }, *op.constant);
  }
}

void Set(const ops::ToFormat& op, v1::Operation& out) {
  out.mutable_to_format()->set_format(ToWire(op.format));
  if (op.block_size) out.mutable_to_format()->set_block_size(*op.block_size);
}

void Set(const ops::FromFormat& op, v1::Operation& out) {
  v1::FromFormatOp& from = *out.mutable_from_format();
  from.set_format(ToWire(op.format));
  *from.mutable_shape() = ToWire(op.shape);
  if (op.block_size) from.set_block_size(*op.block_size);
}

void Set(const ops::Cast& op, v1::Operation& out) {
  out.mutable_cast()->set_dtype(ToWire(op.dtype));
  out.mutable_cast()->set_saturate(op.saturate);
}

void Set(const ops::Normalize& op, v1::Operation& out) {
  v1::NormalizeOp& normalize = *out.mutable_normalize();
  normalize.mutable_mean()->Assign(op.mean.begin(), op.mean.end());
  normalize.mutable_stddev()->Assign(op.stddev.begin(), op.stddev.end());
  if (op.axis) normalize.set_axis(*op.axis);
}

}  // namespace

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

OperationList ToWire(absl::Span<const Operation> operations) {
  OperationList list;
  for (const Operation& operation : operations) {
    std::visit([&list](const auto& op) { Set(op, *list.Add()); }, operation);
  }
  return list;
}

}  // namespace restride::wire
