#include "client/cli/resize_operations.h"

#include "base/errors.h"
#include "client/cli/arguments.h"
#include "client/cli/operation_parts.h"

namespace restride::cli {
namespace {

using internal::Invalid;
using internal::Quoted;

absl::Status NoSuchOption(const std::string& part, const char* options) {
  return Invalid("%s is not %s%s", Quoted(part), options,
                 ParseIntegers(part).ok() ? "; a size has commas, as in 224,224" : "");
}

// The parts that follow the size, in any order.
absl::StatusOr<Operation> WithResizeOptions(ops::Resize op, const Parts& parts) {
  std::optional<ops::ResizeMethod> method;
  for (const std::string& part : absl::MakeConstSpan(parts).subspan(1)) {
    const std::string word = Keyword(part);
    if (const auto axes = ValueOf("axes", part)) {
      ASSIGN_OR_RETURN(op.axes, ParseIntegers(*axes));
    } else if (word == "no_antialias") {
      op.antialias = false;
    } else if (method) {
      return NoSuchOption(part, "axes=AXES or no-antialias");
    } else if (word == "nearest") {
      method = ops::ResizeMethod::kNearest;
    } else if (word == "linear" || word == "bilinear") {
      method = ops::ResizeMethod::kLinear;
    } else if (word == "cubic" || word == "bicubic") {
      method = ops::ResizeMethod::kCubic;
    } else if (word == "lanczos") {
      method = ops::ResizeMethod::kLanczos;
    } else {
      return NoSuchOption(part, "nearest, linear, cubic, lanczos, axes=AXES or no-antialias");
    }
  }
  op.method = method.value_or(op.method);
  return op;
}

}  // namespace

absl::StatusOr<Operation> ParseResize(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 1, 4));
  ASSIGN_OR_RETURN(const Shape size, ParseExtents(parts[0]));
  return WithResizeOptions({.size = size}, parts);
}

absl::StatusOr<Operation> ParseResizeShorter(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 1, 4));
  ASSIGN_OR_RETURN(const Shape size, ParseExtents(parts[0]));
  if (size.size() != 1) {
    return Invalid("%s is not one extent; --resize takes one for each axis", Quoted(parts[0]));
  }
  return WithResizeOptions({.shorter = size[0]}, parts);
}

absl::StatusOr<Operation> ParseCenterCrop(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 1, 2));
  ops::CenterCrop op;
  ASSIGN_OR_RETURN(op.size, ParseExtents(parts[0]));
  if (parts.size() == 2) {
    const std::optional<std::string> axes = ValueOf("axes", parts[1]);
    if (!axes) return NoSuchOption(parts[1], "axes=AXES");
    ASSIGN_OR_RETURN(op.axes, ParseIntegers(*axes));
  }
  return op;
}

}  // namespace restride::cli
