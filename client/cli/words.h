// What each word of a command line is, by the table of flags. CLI11 stops at the first mistake, and
// has no answer for half a line; this reads any line, and acts on nothing.
#ifndef RESTRIDE_CLIENT_CLI_WORDS_H_
#define RESTRIDE_CLIENT_CLI_WORDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"

namespace restride::cli {

struct Word {
  enum class Role : uint8_t { kSubcommand, kFlag, kValue, kPositional };

  std::string text;
  Role role;
  const CLI::App* scope;  // the program itself, up to the subcommand; then that
  // Of a flag or its value. Null for a flag that the scope lacks.
  const CLI::Option* option = nullptr;
  // A flag may have its value in the same word, as in --axes=1 and -oy.npy.
  std::optional<std::string> value{};
};

// `texts` is without the program's name.
std::vector<Word> ReadWords(const CLI::App& app, const std::vector<std::string>& texts);

// The subcommand, or else `app`.
const CLI::App& CommandOf(const CLI::App& app, const std::vector<Word>& words);

// What the last use of a flag such as "--output" says, which is empty if it takes no value.
std::optional<std::string> ValueOf(const std::vector<Word>& words, const std::string& flag);

// All spellings that start with "--".
std::vector<std::string> FlagNames(const CLI::App& command);
std::vector<std::string> SubcommandNames(const CLI::App& app);

// Null if there is none.
const CLI::App* FindSubcommand(const CLI::App& app, const std::string& name);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_WORDS_H_
