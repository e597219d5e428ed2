#ifndef RESTRIDE_CLIENT_CLI_OPERATION_FLAGS_H_
#define RESTRIDE_CLIENT_CLI_OPERATION_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "restride/ops.h"

namespace restride::cli {

// A flag of `transform`, `explain` and `show` that adds one operation to the chain.
struct OperationFlag {
  const char* name;
  const char* syntax;
  const char* help;
  absl::StatusOr<Operation> (*parse)(const std::string& value);
};

absl::Span<const OperationFlag> OperationFlags();

// A list of axes, or "all".
absl::StatusOr<Operation> ParseReverse(const std::string& text);

// The arguments of `slice`, which make up one of its four spellings.
struct SliceArguments {
  std::optional<std::string> expression;
  std::optional<std::vector<std::optional<int64_t>>> begin, end;
  std::optional<std::vector<int64_t>> strides, axes, size, view_shape, view_strides;
  std::optional<int64_t> view_offset;
};

absl::StatusOr<Operation> MakeSlice(const SliceArguments& arguments);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_OPERATION_FLAGS_H_
