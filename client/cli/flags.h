// What the subcommands declare their flags with.
#ifndef RESTRIDE_CLIENT_CLI_FLAGS_H_
#define RESTRIDE_CLIENT_CLI_FLAGS_H_

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/arguments.h"
#include "client/cli/commands.h"

namespace restride::cli {

// A flag that names a file can fail on that file, which is not bad usage.
class FlagFailure : public CLI::ParseError {
 public:
  explicit FlagFailure(absl::Status status)
      : ParseError(std::string(status.message()), CLI::ExitCodes::FileError),
        status_(std::move(status)) {}

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

template <typename T>
T OrUsageError(const std::string& subject, absl::StatusOr<T> parsed) {
  if (parsed.ok()) return *std::move(parsed);
  const absl::Status status = internal::Annotate(parsed.status(), subject);
  if (absl::IsInvalidArgument(status)) throw CLI::ValidationError(std::string(status.message()));
  throw FlagFailure(status);
}

// A flag whose value `parse` reads into `target`.
template <typename Target, typename Parse>
CLI::Option* AddValue(CLI::App* command, const std::string& flag, const std::string& syntax,
                      Target& target, const Parse& parse, const std::string& help) {
  const auto set = [=, &target](const std::string& text) {
    target = OrUsageError(flag, parse(text));
  };
  return command->add_option_function<std::string>(flag, set, help)->type_name(syntax);
}

// One that may repeat, and adds to a list in the order of the command line.
template <typename Item, typename Parse>
CLI::Option* AddRepeated(CLI::App* command, const std::string& flag, const std::string& syntax,
                         std::vector<Item>& list, Parse parse, const std::string& help) {
  const auto add = [=, &list](const std::string& text) {
    list.push_back(OrUsageError(flag + " " + syntax, parse(text)));
  };
  return command->add_option_function<std::string>(flag, add, help)
      ->type_name(syntax)
      ->trigger_on_parse();
}

// Parses one of a few names, in any letter case.
template <typename Value>
class OneOf {
 public:
  explicit OneOf(std::map<std::string, Value> choices) : choices_(std::move(choices)) {}

  absl::StatusOr<Value> operator()(const std::string& text) const {
    for (const auto& [name, value] : choices_) {
      if (Keyword(name) == Keyword(text)) return value;
    }
    return internal::Invalid("%s is not one of %s", internal::Quoted(text),
                             absl::StrJoin(Names(), ", "));
  }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    names.reserve(choices_.size());
    for (const auto& [name, value] : choices_) names.push_back(name);
    return names;
  }

 private:
  std::map<std::string, Value> choices_;
};

// For a setting that protects something. An unset shell variable gives an empty value, which must
// not pass for a setting that is left out.
inline constexpr char kEmptyValue[] = "the value is empty; give one, or leave the setting out";
inline std::string CheckNotEmpty(const std::string& text) {
  return text.empty() ? kEmptyValue : "";
}

inline absl::StatusOr<std::string> Verbatim(const std::string& text) { return text; }

using Runner = std::function<absl::Status(const Arguments&)>;

// The flags of all subcommands, and what parsing them has found.
struct CommandLine {
  CommandLine();

  // With the flags that all have. `finish` checks flags against each other, and may throw a usage
  // error.
  CLI::App* AddCommand(
      const std::string& name, const std::string& summary, const std::string& example,
      const Runner& runner, const std::function<void()>& finish = [] {});

  // AddValue, for a flag whose values the shell can complete.
  template <typename Target, typename Value>
  CLI::Option* AddChoice(CLI::App* command, const std::string& flag, const std::string& syntax,
                         Target& target, const OneOf<Value>& parse, const std::string& help) {
    CLI::Option* option = AddValue(command, flag, syntax, target, parse, help);
    choices[option] = parse.Names();
    return option;
  }

  CLI::App app{"Decodes, augments, slices and reduces tensors.", "restride"};
  Arguments arguments;
  std::map<const CLI::Option*, std::vector<std::string>> choices;
  Runner run;
};

// slice, reverse, reverse-sequence, transform, explain, show and preview.
void AddTensorCommands(CommandLine& line);

// promote, infer-format, ls and health.
void AddQueryCommands(CommandLine& line);

// completion and help, after all the others.
void AddHelpCommands(CommandLine& line);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_FLAGS_H_
