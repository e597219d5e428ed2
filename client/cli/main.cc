#include <csignal>
#include <string>
#include <vector>

#include "base/errors.h"
#include "base/resource_limits.h"
#include "client/cli/completion.h"
#include "client/cli/flags.h"
#include "client/cli/piped_inputs.h"
#include "client/cli/printing.h"
#include "client/cli/tls_hint.h"
#include "client/cli/typos.h"
#include "client/cli/words.h"

namespace restride::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

int Fail(const Arguments& arguments, const absl::Status& status) {
  PrintFailure(arguments, WithPipesNamed(status));
  return kFailure;
}

std::string UsageMessage(const CLI::App& app, const std::vector<Word>& words,
                         const CLI::ParseError& error) {
  // What else CLI11 found may only follow from a typo, such as a required flag that is missing.
  if (std::optional<std::string> typo = FindTypo(app, words)) return *std::move(typo);
  const std::vector<std::string> extras = app.remaining(true);
  if (dynamic_cast<const CLI::ExtrasError*>(&error) == nullptr || extras.empty()) {
    return error.what();
  }
  return internal::Quoted(extras.back()) +
         " is an argument too many. Put quotes around a value with spaces.";
}

int Refuse(const CLI::App& app, const std::vector<std::string>& texts,
           const CLI::ParseError& error) {
  const std::vector<Word> words = ReadWords(app, texts);
  // Parsing may have stopped before it came to these.
  Arguments arguments;
  arguments.json = ValueOf(words, "--json").has_value();
  arguments.output = ValueOf(words, "--output").value_or("");
  if (const auto* failure = dynamic_cast<const FlagFailure*>(&error)) {
    return Fail(arguments, failure->status());
  }
  const CLI::App& command = CommandOf(app, words);
  const std::string advice =
      words.empty() ? "\n" + app.help()
                    : absl::StrFormat("Run 'restride help%s' for more.\n",
                                      &command == &app ? "" : " " + command.get_name());
  PrintBadUsage(arguments, WithPipesNamed(internal::Invalid("%s", UsageMessage(app, words, error))),
                advice);
  return kBadUsage;
}

// CLI11 would take the next word for the value of "--flag=", or take that for a switch that is on.
void RefuseBareEquals(const std::vector<Word>& words) {
  for (const Word& word : words) {
    if (word.role == Word::Role::kFlag && word.option != nullptr && word.value == "") {
      throw CLI::ValidationError(word.option->get_name(), kEmptyValue);
    }
  }
}

int Run(const std::vector<std::string>& texts) {
  CommandLine line;
  AddTensorCommands(line);
  AddQueryCommands(line);
  AddHelpCommands(line);
  if (!texts.empty() && texts[0] == kCompleteCommand) {
    return PrintText(Completions(line, {texts.begin() + 1, texts.end()})).ok() ? 0 : kFailure;
  }
  try {
    RefuseBareEquals(ReadWords(line.app, texts));
    line.app.parse(std::vector(texts.rbegin(), texts.rend()));  // CLI11 takes them last first
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0 ? line.app.exit(error) : Refuse(line.app, texts, error);
  }
  const Arguments& arguments = line.arguments;
  const absl::Status status = line.run(arguments);
  if (status.ok()) return 0;
  return Fail(arguments, WithTlsHint(status, arguments.server, arguments.wants_tls()));
}

}  // namespace
}  // namespace restride::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the table of flags throws.
int main(int argc, char** argv) {
  restride::internal::TuneAllocator();
  std::signal(SIGXFSZ, SIG_IGN);  // a write past the limit then fails, with an error to report
  return restride::cli::Run({argv + 1, argv + argc});
}
