// The operations, as plain data. docs/operations.md has the exact rules. A negative axis counts
// from the end. Later releases may add members at the end of a struct and alternatives at the end
// of Operation, so prefer designated initialisers. `kName` is the name in the contract and in
// errors.
#ifndef RESTRIDE_OPS_H_
#define RESTRIDE_OPS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "restride/dtype.h"
#include "restride/format.h"
#include "restride/shape.h"

namespace restride {
namespace ops {

// NumPy's basic indexing, as Python writes it: "..., 16:240, ::-1, None, 0".
struct SliceByExpression {
  static constexpr std::string_view kName = "slice";
  std::string expression;
};

// begin:end:step on one axis, clamped as in NumPy. An absent bound is open.
struct AxisRange {
  std::optional<int64_t> axis{};  // absent: the range's place in its list
  std::optional<int64_t> begin{};
  std::optional<int64_t> end{};
  int64_t step = 1;

  bool operator==(const AxisRange&) const = default;
};

// Axes without a range stay whole.
struct SliceByBounds {
  static constexpr std::string_view kName = "slice";
  std::vector<AxisRange> ranges;
};

// One begin and one size for every axis. A size of -1 takes the rest; nothing is clamped.
struct SliceByWindow {
  static constexpr std::string_view kName = "slice";
  std::vector<int64_t> begin;
  std::vector<int64_t> size;
};

// as_strided over the dense input. Strides and offset count elements.
struct SliceByView {
  static constexpr std::string_view kName = "slice";
  Shape shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;
};

struct Reverse {
  static constexpr std::string_view kName = "reverse";
  std::vector<int64_t> axes{};  // empty: nothing changes
  bool all_axes = false;        // in place of `axes`
};

// Reverses the first lengths[b] items along `seq_axis` for each index b of `batch_axis`.
struct ReverseSequence {
  static constexpr std::string_view kName = "reverse_sequence";
  std::vector<int64_t> lengths;
  int64_t batch_axis;
  int64_t seq_axis;
};

struct Transpose {
  static constexpr std::string_view kName = "transpose";
  std::vector<int64_t> axes{};  // output axis i is input axis axes[i]; empty reverses their order
};

struct SwapAxes {
  static constexpr std::string_view kName = "swap_axes";
  int64_t first;
  int64_t second;
};

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Shape shape;  // one extent may be -1
};

struct Squeeze {
  static constexpr std::string_view kName = "squeeze";
  std::vector<int64_t> axes{};  // empty: nothing changes
  bool all_axes = false;        // in place of `axes`: every axis of extent 1
};

struct ExpandDims {
  static constexpr std::string_view kName = "expand_dims";
  std::vector<int64_t> axes;  // places of the new axes in the output
};

struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Shape shape;
};

enum class PadMode : uint8_t { kConstant = 1, kEdge, kReflect, kSymmetric, kWrap };

struct PadWidth {
  int64_t before = 0;
  int64_t after = 0;
};

// The little-endian bytes of one element.
struct RawElement {
  std::string bytes;
};

// A value for the current dtype. Floating dtypes round it; the others need it to fit exactly.
using Scalar = std::variant<int64_t, uint64_t, double, RawElement>;

struct Pad {
  static constexpr std::string_view kName = "pad";
  std::vector<PadWidth> widths;  // one for each axis
  PadMode mode = PadMode::kConstant;
  std::optional<Scalar> constant{};  // for kConstant only; absent: zero
  // In place of `constant`: one for each index of the last axis, which is not padded.
  std::vector<Scalar> channel_constants{};
};

struct ToFormat {
  static constexpr std::string_view kName = "to_format";
  Format format;
  std::optional<int64_t> block_size{};  // elements in the innermost block; absent: the format's own
};

struct FromFormat {
  static constexpr std::string_view kName = "from_format";
  Format format;
  Shape shape;  // the logical shape, which is the output's
  std::optional<int64_t> block_size{};
};

struct Cast {
  static constexpr std::string_view kName = "cast";
  Dtype dtype;
  bool saturate = false;  // for float8 only: overflow gives the largest finite value
};

// (x - mean) / stddev. Each list has one value, or one for every index of `axis`.
struct Normalize {
  static constexpr std::string_view kName = "normalize";
  std::vector<double> mean;
  std::vector<double> stddev;
  std::optional<int64_t> axis{};
};

// Indices for one axis, or a mask for one or more.
struct IndexArray {
  int64_t axis = 0;                         // for a mask, the first that it covers
  std::vector<int64_t> indices{};           // row-major; negative counts from the end
  std::optional<std::vector<bool>> mask{};  // in place of `indices`
  std::optional<Shape> shape{};             // absent: one axis
};

// NumPy's indexing by arrays; with one array, numpy.take.
struct Gather {
  static constexpr std::string_view kName = "gather";
  std::vector<IndexArray> arrays;
};

// Boxes of one size, along a new first axis.
struct Windows {
  static constexpr std::string_view kName = "windows";
  std::vector<int64_t> begins;   // for each box in turn, its first position on each of `axes`
  std::vector<int64_t> size;     // on each of `axes`
  std::vector<int64_t> axes{};   // empty: the leading ones
  std::optional<Scalar> fill{};  // absent: a box that reaches outside is an error
};

// Reverses `axes` in those items of axis 0 whose flag is true.
struct ReverseWhere {
  static constexpr std::string_view kName = "reverse_where";
  std::vector<int64_t> axes;
  std::vector<bool> where;
};

struct Clip {
  static constexpr std::string_view kName = "clip";
  std::optional<Scalar> min{};
  std::optional<Scalar> max{};
};

// x * scale + offset, rounded after each step.
struct Rescale {
  static constexpr std::string_view kName = "rescale";
  double scale = 1;
  double offset = 0;
};

// kDefault is nearest for a palette's indices, and otherwise linear.
enum class ResizeMethod : uint8_t { kDefault, kNearest, kLinear, kCubic, kLanczos };

struct Resize {
  static constexpr std::string_view kName = "resize";
  std::vector<int64_t> size{};
  std::optional<int64_t> shorter{};  // in place of `size`: two axes keep their ratio
  std::vector<int64_t> axes{};       // empty: the leading ones, if at most channels are left
  ResizeMethod method = ResizeMethod::kDefault;
  bool antialias = true;
};

// A short axis is padded with zeros.
struct CenterCrop {
  static constexpr std::string_view kName = "center_crop";
  std::vector<int64_t> size;
  std::vector<int64_t> axes{};  // as for Resize
};

// An affine warp of two or three axes, with the centres of elements at half-integers.
struct Warp {
  static constexpr std::string_view kName = "warp";
  std::vector<double> matrix;   // k by k + 1: from (i, j, 1) in the output to the input
  std::vector<int64_t> size{};  // empty: the input's
  std::vector<int64_t> axes{};  // as for Resize
  ResizeMethod method = ResizeMethod::kDefault;
  // One value, or one for each index of the last axis that `axes` does not name. Empty: zero.
  std::vector<Scalar> fill{};
  bool truncate = false;  // integers lose their fraction, as in Pillow, and are not rounded
};

// For uint8: 256 new values, or so many for each index of the last axis.
struct Lookup {
  static constexpr std::string_view kName = "lookup";
  std::vector<uint8_t> table;
};

// The next five have Pillow's values, for uint8 of height, width, and 1 or 3 channels.

struct Autocontrast {
  static constexpr std::string_view kName = "autocontrast";
};

struct Equalize {
  static constexpr std::string_view kName = "equalize";
};

struct Grey {
  static constexpr std::string_view kName = "grey";
  int64_t channels = 1;  // of the output: 1 or 3
};

// For brightness, contrast, saturation and sharpness.
enum class BlendBase : uint8_t { kBlack = 1, kMean, kGrey, kSmooth };

// base + factor * (x - base), clamped and truncated.
struct Blend {
  static constexpr std::string_view kName = "blend";
  BlendBase base;
  double factor;
};

struct ShiftHue {
  static constexpr std::string_view kName = "shift_hue";
  double shift;  // in turns, from -0.5 to 0.5
};

// A Gaussian, with the edges of PadMode::kReflect.
struct Blur {
  static constexpr std::string_view kName = "blur";
  std::vector<double> sigma;      // one for all axes, or one for each
  std::vector<int64_t> axes{};    // empty: as for Resize
  std::vector<int64_t> radius{};  // like `sigma`; empty: 4 * sigma, rounded
};

// Covers a box.
struct Erase {
  static constexpr std::string_view kName = "erase";
  std::vector<int64_t> begin;
  std::vector<int64_t> size;
  std::vector<int64_t> axes{};           // empty: the leading ones
  std::vector<Scalar> fill{};            // as for Warp
  std::optional<uint64_t> noise_seed{};  // in place of `fill`: Gaussian noise
};

enum class Statistic : uint8_t { kSum = 1, kMean, kVar, kStd, kMin, kMax };

// NumPy's reductions, with its result dtypes.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Statistic statistic;
  std::vector<int64_t> axes{};  // empty: none, so each element stands alone
  bool all_axes = false;        // in place of `axes`
  bool keep_dims = false;
  bool skip_nan = false;  // as numpy.nansum and its kin
  double ddof = 0;        // for kVar and kStd only: the divisor is the count less this
};

// The counts of numpy.histogram, for bins of equal width.
struct Histogram {
  static constexpr std::string_view kName = "histogram";
  int64_t bins;
  double low;
  double high;
};

enum class UnaryFunction : uint8_t { kNegative = 1, kAbs, kSqrt, kExp, kLog };

struct Unary {
  static constexpr std::string_view kName = "unary";
  UnaryFunction function;
};

enum class BinaryFunction : uint8_t {
  kAdd = 1,
  kSubtract,
  kMultiply,
  kDivide,
  kPower,
  kMinimum,
  kMaximum,
};

// The result of an earlier part of a batch.
struct PartOperand {
  int64_t index;
};

// Broadcasts and promotes as NumPy 2 does, where a Scalar is like a Python number.
struct Binary {
  static constexpr std::string_view kName = "binary";
  BinaryFunction function;
  std::variant<Scalar, PartOperand> operand;
  bool operand_first = false;  // as in 1 - x
};

// Gaussian noise that is a function of the seed and the position.
struct AddNoise {
  static constexpr std::string_view kName = "add_noise";
  double stddev;
  uint64_t seed;
};

// The values that a stored array's attributes, such as scale_factor and _FillValue, make of it.
struct Unpack {
  static constexpr std::string_view kName = "unpack";
  Dtype dtype = Dtype::kFloat32;
};

}  // namespace ops

using Operation =
    std::variant<ops::SliceByExpression, ops::SliceByBounds, ops::SliceByWindow, ops::SliceByView,
                 ops::Reverse, ops::ReverseSequence, ops::Transpose, ops::SwapAxes, ops::Reshape,
                 ops::Squeeze, ops::ExpandDims, ops::Broadcast, ops::Pad, ops::ToFormat,
                 ops::FromFormat, ops::Cast, ops::Normalize, ops::Gather, ops::Windows,
                 ops::ReverseWhere, ops::Clip, ops::Rescale, ops::Resize, ops::CenterCrop,
                 ops::Warp, ops::Lookup, ops::Autocontrast, ops::Equalize, ops::Grey, ops::Blend,
                 ops::ShiftHue, ops::Blur, ops::Erase, ops::Reduce, ops::Histogram, ops::Unary,
                 ops::Binary, ops::AddNoise, ops::Unpack>;

// The forward slice of a dense tensor of shape `base` that has exactly the elements of `view`,
// with a range for every axis. Absent if the view is empty, has another rank, or is no such slice.
std::optional<ops::SliceByBounds> RecognizeSlice(const Shape& base, const ops::SliceByView& view);

}  // namespace restride

#endif  // RESTRIDE_OPS_H_
