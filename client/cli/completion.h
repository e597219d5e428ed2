#ifndef RESTRIDE_CLIENT_CLI_COMPLETION_H_
#define RESTRIDE_CLIENT_CLI_COMPLETION_H_

#include <string>
#include <string_view>
#include <vector>

#include "client/cli/flags.h"

namespace restride::cli {

// The scripts in completions/ run `restride __complete WORD...`, so they know no flags themselves.
inline constexpr std::string_view kCompleteCommand = "__complete";

// What the last of `texts` could become, one a line. With none, the shell offers file names.
std::string Completions(const CommandLine& line, const std::vector<std::string>& texts);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_COMPLETION_H_
