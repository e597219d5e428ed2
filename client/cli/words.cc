#include "client/cli/words.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace restride::cli {
namespace {

// A negative number is not one.
bool LooksLikeFlag(const std::string& text) {
  return text.size() > 1 && text[0] == '-' && !absl::ascii_isdigit(text[1]);
}

Word ReadFlag(const CLI::App& scope, const std::string& text) {
  const bool is_long = text.starts_with("--");
  const std::string name = text.substr(0, is_long ? text.find('=') : 2);
  Word word{text, Word::Role::kFlag, &scope, scope.get_option_no_throw(name)};
  if (name.size() < text.size()) word.value = text.substr(name.size() + (is_long ? 1 : 0));
  return word;
}

bool AwaitsValue(const Word& word) {
  return word.role == Word::Role::kFlag && word.option != nullptr &&
         word.option->get_items_expected_max() > 0 && word.value.value_or("").empty();
}

}  // namespace

std::vector<Word> ReadWords(const CLI::App& app, const std::vector<std::string>& texts) {
  std::vector<Word> words;
  const CLI::App* scope = &app;
  bool flags_ended = false;
  for (const std::string& text : texts) {
    if (!words.empty() && AwaitsValue(words.back())) {
      words.push_back({text, Word::Role::kValue, scope, words.back().option, text});
    } else if (!flags_ended && text != "--" && LooksLikeFlag(text)) {
      words.push_back(ReadFlag(*scope, text));
    } else if (const CLI::App* command = FindSubcommand(*scope, text)) {
      words.push_back({text, Word::Role::kSubcommand, scope});
      scope = command;
    } else {
      words.push_back({text, Word::Role::kPositional, scope});
      flags_ended |= text == "--";
    }
  }
  return words;
}

const CLI::App& CommandOf(const CLI::App& app, const std::vector<Word>& words) {
  const auto word = std::ranges::find(words, Word::Role::kSubcommand, &Word::role);
  return word == words.end() ? app : *FindSubcommand(app, word->text);
}

std::optional<std::string> ValueOf(const std::vector<Word>& words, const std::string& flag) {
  std::optional<std::string> value;
  for (const Word& word : words) {
    if (word.option != nullptr && word.option->check_name(flag)) value = word.value.value_or("");
  }
  return value;
}

std::vector<std::string> FlagNames(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

std::vector<std::string> SubcommandNames(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands(nullptr)) names.push_back(command->get_name());
  return names;
}

const CLI::App* FindSubcommand(const CLI::App& app, const std::string& name) {
  const auto found =
      app.get_subcommands([&name](const CLI::App* command) { return command->get_name() == name; });
  return found.empty() ? nullptr : found[0];
}

}  // namespace restride::cli
