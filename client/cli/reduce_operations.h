// The values of --reduce and --histogram.
#ifndef RESTRIDE_CLIENT_CLI_REDUCE_OPERATIONS_H_
#define RESTRIDE_CLIENT_CLI_REDUCE_OPERATIONS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "restride/ops.h"

namespace restride::cli {

// NumPy's, from sum to nanmax.
std::vector<std::string> StatisticNames();

absl::StatusOr<Operation> ParseReduce(const std::string& text);
absl::StatusOr<Operation> ParseHistogram(const std::string& text);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_REDUCE_OPERATIONS_H_
