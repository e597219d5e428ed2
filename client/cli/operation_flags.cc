#include "client/cli/operation_flags.h"

#include <algorithm>
#include <array>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "client/cli/arguments.h"
#include "client/cli/index_operations.h"
#include "client/cli/operation_parts.h"
#include "client/cli/reduce_operations.h"
#include "client/cli/resize_operations.h"

namespace restride::cli {
namespace {

using internal::Invalid;
using internal::Quoted;

absl::StatusOr<std::optional<int64_t>> OptionalInteger(const Parts& parts, size_t index) {
  if (index >= parts.size()) return std::nullopt;
  return ParseInteger(parts[index]);
}

template <typename Op>
absl::StatusOr<Operation> ParseListOp(const std::string& text) {
  ASSIGN_OR_RETURN(std::vector<int64_t> list, ParseIntegers(text));
  return Op{std::move(list)};
}

template <typename Op>
absl::StatusOr<Operation> ParseAxesOrAll(const std::string& text) {
  if (Keyword(text) == "all") return Op{.all_axes = true};
  return ParseListOp<Op>(text);
}

absl::StatusOr<Operation> ParseSlice(const std::string& text) {
  return ops::SliceByExpression{text};
}

absl::StatusOr<Operation> ParseView(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 2, 3));
  ops::SliceByView view;
  ASSIGN_OR_RETURN(view.shape, ParseIntegers(parts[0]));
  ASSIGN_OR_RETURN(view.strides, ParseIntegers(parts[1]));
  ASSIGN_OR_RETURN(const std::optional<int64_t> offset, OptionalInteger(parts, 2));
  view.offset = offset.value_or(0);
  return view;
}

absl::StatusOr<Operation> ParseSwapAxes(const std::string& text) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> axes, ParseIntegers(text));
  if (axes.size() != 2) return Invalid("%s does not name two axes", Quoted(text));
  return ops::SwapAxes{axes[0], axes[1]};
}

absl::Status ParsePadMode(const std::string& text, ops::Pad& pad) {
  // In the order of the enum.
  constexpr std::array<std::string_view, 5> kModes = {"constant", "edge", "reflect", "symmetric",
                                                      "wrap"};
  const Parts parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  const auto* const mode = std::ranges::find(kModes, Keyword(parts[0]));
  if (mode == kModes.end()) {
    return Invalid("%s is not a mode; use constant[=VALUE], edge, reflect, symmetric or wrap",
                   Quoted(text));
  }
  pad.mode = static_cast<ops::PadMode>(mode - kModes.begin() + 1);
  if (parts.size() == 2) {
    ASSIGN_OR_RETURN(pad.constant, ParseScalar(parts[1]));
  }
  return absl::OkStatus();
}

absl::StatusOr<Operation> ParsePad(const std::string& text) {
  // NumPy's pairs, as in ((1, 1), (0, 2)), become 1:1, 0:2.
  static const std::regex kPair(R"([(\[] *(-?\d+) *, *(-?\d+) *[)\]])");
  static const std::regex kSpacedSign(" *([:=]) *");
  ASSIGN_OR_RETURN(Parts items, SplitList(std::regex_replace(
                                    std::regex_replace(text, kPair, "$1:$2"), kSpacedSign, "$1")));
  ops::Pad pad;
  if (!items.empty() && absl::ascii_isalpha(items.back()[0])) {
    RETURN_IF_ERROR(ParsePadMode(items.back(), pad));
    items.pop_back();
  }
  for (const std::string& item : items) {
    ASSIGN_OR_RETURN(const Parts widths, SplitParts(item, 2, 2));
    ASSIGN_OR_RETURN(const int64_t before, ParseInteger(widths[0]));
    ASSIGN_OR_RETURN(const int64_t after, ParseInteger(widths[1]));
    pad.widths.push_back({before, after});
  }
  return pad;
}

absl::StatusOr<Operation> ParseToFormat(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 1, 2));
  ops::ToFormat op{};
  ASSIGN_OR_RETURN(op.format, ParseFormat(parts[0]));
  ASSIGN_OR_RETURN(op.block_size, OptionalInteger(parts, 1));
  return op;
}

absl::StatusOr<Operation> ParseFromFormat(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 2, 3));
  ops::FromFormat op{};
  ASSIGN_OR_RETURN(op.format, ParseFormat(parts[0]));
  ASSIGN_OR_RETURN(op.shape, ParseIntegers(parts[1]));
  ASSIGN_OR_RETURN(op.block_size, OptionalInteger(parts, 2));
  return op;
}

absl::StatusOr<Operation> ParseCast(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 1, 2));
  if (parts.size() == 2 && Keyword(parts[1]) != "saturate") {
    return Invalid("%s is not saturate", Quoted(parts[1]));
  }
  ASSIGN_OR_RETURN(const Dtype dtype, ParseDtype(parts[0]));
  return ops::Cast{dtype, parts.size() == 2};
}

absl::StatusOr<Operation> ParseUnpack(const std::string& text) {
  ASSIGN_OR_RETURN(const Dtype dtype, ParseDtype(text));
  return ops::Unpack{dtype};
}

absl::StatusOr<Operation> ParseNormalize(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 2, 3));
  ops::Normalize op;
  ASSIGN_OR_RETURN(op.mean, ParseReals(parts[0]));
  ASSIGN_OR_RETURN(op.stddev, ParseReals(parts[1]));
  ASSIGN_OR_RETURN(op.axis, OptionalInteger(parts, 2));
  return op;
}

absl::StatusOr<std::optional<ops::Scalar>> ParseLimit(const std::string& text) {
  if (const std::string word = Keyword(text); word.empty() || word == "none") return std::nullopt;
  return ParseScalar(text);
}

absl::StatusOr<Operation> ParseClip(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 2, 2));
  ops::Clip op;
  ASSIGN_OR_RETURN(op.min, ParseLimit(parts[0]));
  ASSIGN_OR_RETURN(op.max, ParseLimit(parts[1]));
  return op;
}

absl::StatusOr<Operation> ParseRescale(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 1, 2));
  ops::Rescale op;
  ASSIGN_OR_RETURN(op.scale, ParseReal(parts[0]));
  if (parts.size() == 2) {
    ASSIGN_OR_RETURN(op.offset, ParseReal(parts[1]));
  }
  return op;
}

absl::StatusOr<Operation> MakeSliceByWindow(const SliceArguments& arguments) {
  if (!arguments.begin || !arguments.size) return Invalid("--size needs --begin");
  ops::SliceByWindow slice{.begin = {}, .size = *arguments.size};
  for (const std::optional<int64_t> begin : *arguments.begin)
    slice.begin.push_back(begin.value_or(0));
  return slice;
}

absl::StatusOr<Operation> MakeSliceByBounds(const SliceArguments& arguments) {
  std::optional<ops::SliceByBounds> slice;
  const auto take = [&slice](const auto& list, auto member) {
    if (!list) return true;
    if (!slice) slice.emplace().ranges.resize(list->size());
    if (list->size() != slice->ranges.size()) return false;
    for (size_t i = 0; i < list->size(); ++i) slice->ranges[i].*member = (*list)[i];
    return true;
  };
  if (take(arguments.begin, &ops::AxisRange::begin) && take(arguments.end, &ops::AxisRange::end) &&
      take(arguments.strides, &ops::AxisRange::step) &&
      take(arguments.axes, &ops::AxisRange::axis)) {
    return slice.value_or(ops::SliceByBounds());
  }
  return Invalid("--begin, --end, --strides and --axes must have the same number of items");
}

}  // namespace

absl::StatusOr<Operation> ParseReverse(const std::string& text) {
  return ParseAxesOrAll<ops::Reverse>(text);
}

absl::Span<const OperationFlag> OperationFlags() {
  static constexpr OperationFlag kFlags[] = {
      {"--slice", "EXPRESSION", "NumPy's basic indexing, such as ':, 16:240'", ParseSlice},
      {"--view", "SHAPE:STRIDES[:OFFSET]", "A strided view, in elements", ParseView},
      {"--reverse", "AXES|all", "Reverse these axes", ParseReverse},
      {"--reverse-sequence", "LENGTHS:BATCH_AXIS:SEQ_AXIS",
       "Reverse the start of each sequence; LENGTHS is a list or a .npy file",
       ParseReverseSequence},
      {"--reverse-where", "FLAGS:AXES",
       "Reverse AXES in those items of axis 0 whose flag is set; FLAGS is a list or a .npy file",
       ParseReverseWhere},
      {"--take", "INDICES:AXIS", "Pick by a list or a .npy file of indices, or of bools for a mask",
       ParseTake},
      {"--windows", "BEGINS:SIZE[:axes=AXES][:fill=VALUE]",
       "Boxes along a new first axis; BEGINS is a list or a .npy file, with a row for each",
       ParseWindows},
      {"--resize", "SIZE[:METHOD][:axes=AXES][:no-antialias]",
       "Resample, as in 224,224; METHOD is nearest, linear (the default, except for a palette's "
       "indices), cubic or lanczos",
       ParseResize},
      {"--resize-shorter", "EXTENT[:METHOD][:axes=AXES][:no-antialias]",
       "Resample two axes, keeping their ratio", ParseResizeShorter},
      {"--center-crop", "SIZE[:axes=AXES]", "Keep the middle, with zeros where it is too small",
       ParseCenterCrop},
      {"--transpose", "AXES", "Reorder the axes; [] reverses them", ParseListOp<ops::Transpose>},
      {"--swap-axes", "AXIS,AXIS", "Exchange two axes", ParseSwapAxes},
      {"--reshape", "SHAPE", "Change the shape; one extent may be -1", ParseListOp<ops::Reshape>},
      {"--squeeze", "AXES|all", "Remove axes of extent 1", ParseAxesOrAll<ops::Squeeze>},
      {"--expand-dims", "AXES", "Add axes of extent 1", ParseListOp<ops::ExpandDims>},
      {"--broadcast", "SHAPE", "Repeat up to this shape", ParseListOp<ops::Broadcast>},
      {"--pad", "BEFORE:AFTER,...[,MODE]",
       "Pad each axis; MODE is constant[=VALUE], edge, reflect, symmetric or wrap", ParsePad},
      {"--to-format", "NAME[:BLOCK]", "Pack into a format, such as NC1HWC0", ParseToFormat},
      {"--from-format", "NAME:SHAPE[:BLOCK]", "Unpack to this logical shape", ParseFromFormat},
      {"--cast", "DTYPE[:saturate]", "Convert the elements", ParseCast},
      {"--normalize", "MEAN:STD[:AXIS]", "(x - MEAN) / STD; with AXIS, both may be lists",
       ParseNormalize},
      {"--rescale", "SCALE[:OFFSET]", "x * SCALE + OFFSET, as in 1/255", ParseRescale},
      {"--clip", "MIN:MAX", "Limit the values; either bound may be empty", ParseClip},
      {"--unpack", "DTYPE",
       "Apply a stored array's scale_factor, add_offset and _FillValue, giving these floats",
       ParseUnpack},
      {"--reduce", "STATISTIC[:AXES][:ddof=N][:keepdims]",
       "sum, mean, var, std, min or max, by default over all axes; nanmean and so on skip NaNs",
       ParseReduce},
      {"--histogram", "BINS:LOW:HIGH", "Count the values in bins of equal width", ParseHistogram},
  };
  return kFlags;
}

absl::StatusOr<Operation> MakeSlice(const SliceArguments& arguments) {
  const bool by_view = arguments.view_shape || arguments.view_strides || arguments.view_offset;
  const bool by_bounds =
      arguments.end || arguments.strides || arguments.axes || (arguments.begin && !arguments.size);
  const std::array given = {arguments.expression.has_value(), by_bounds, arguments.size.has_value(),
                            by_view};
  if (std::ranges::count(given, true) != 1) {
    return Invalid(
        "give one of: an expression; --begin/--end/--strides/--axes; --begin/--size; or "
        "--view-shape/--view-strides/--view-offset");
  }
  if (arguments.expression) return ParseSlice(*arguments.expression);
  if (!by_view) return by_bounds ? MakeSliceByBounds(arguments) : MakeSliceByWindow(arguments);
  if (!arguments.view_shape || !arguments.view_strides) {
    return Invalid("a view needs both --view-shape and --view-strides");
  }
  return ops::SliceByView{*arguments.view_shape, *arguments.view_strides,
                          arguments.view_offset.value_or(0)};
}

}  // namespace restride::cli
