// Values of flags, as people type them. An error here is bad usage.
#ifndef RESTRIDE_CLIENT_CLI_ARGUMENTS_H_
#define RESTRIDE_CLIENT_CLI_ARGUMENTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace restride::cli {

// The items of "1,2", "[1, 2]", "(3,)", "1 2" or "[]".
absl::StatusOr<std::vector<std::string>> SplitList(const std::string& text);

absl::StatusOr<int64_t> ParseInteger(const std::string& text);
absl::StatusOr<uint64_t> ParseUnsigned(const std::string& text);
absl::StatusOr<std::vector<int64_t>> ParseIntegers(const std::string& text);

// A list, or "224x224". Two extents that differ need the list, since "640x480" could be either way.
absl::StatusOr<std::vector<int64_t>> ParseExtents(const std::string& text);

// Also a fraction, such as "1/255".
absl::StatusOr<double> ParseReal(const std::string& text);
absl::StatusOr<std::vector<double>> ParseReals(const std::string& text);

// Integers, or None for an open bound.
absl::StatusOr<std::vector<std::optional<int64_t>>> ParseBounds(const std::string& text);

// In lower case, without the space around it, and with "_" for "-".
std::string Keyword(const std::string& text);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_ARGUMENTS_H_
