// Messages about flags and subcommands that do not exist, with the nearest that does.
#ifndef RESTRIDE_CLIENT_CLI_TYPOS_H_
#define RESTRIDE_CLIENT_CLI_TYPOS_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/words.h"

namespace restride::cli {

std::string NotASubcommand(const CLI::App& app, const std::string& name);

// About the first such word, if there is one.
std::optional<std::string> FindTypo(const CLI::App& app, const std::vector<Word>& words);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_TYPOS_H_
