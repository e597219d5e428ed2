#ifndef RESTRIDE_CLIENT_CLI_PRINTING_H_
#define RESTRIDE_CLIENT_CLI_PRINTING_H_

#include <string>

#include "absl/status/status.h"
#include "client/cli/commands.h"
#include "nlohmann/json.hpp"

namespace restride::cli {

using Json = nlohmann::ordered_json;

// To standard output.
absl::Status PrintText(const std::string& text);

// One of the two, as --json says. If a result has taken standard output, the object goes to
// standard error, and the text nowhere.
absl::Status Print(const Arguments& arguments, const Json& json, const std::string& text);

// These write for a person on standard error. With --json they then also Print an object.
void PrintFailure(const Arguments& arguments, const absl::Status& status);
void PrintBadUsage(const Arguments& arguments, const absl::Status& status,
                   const std::string& advice);

// For an object of names, numbers and shapes: a line for each.
std::string AsLines(const Json& json);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_PRINTING_H_
