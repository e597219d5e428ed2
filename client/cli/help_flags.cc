// The commands that are about the command line itself.
#include "client/cli/flags.h"
#include "client/cli/printing.h"
#include "client/cli/typos.h"
#include "completion_scripts.h"

namespace restride::cli {
namespace {

void PrintOnly(CommandLine& line, const std::string& text) {
  line.run = [text](const Arguments&) { return PrintText(text); };
}

void AddCompletion(CommandLine& line) {
  CLI::App* command =
      line.app.add_subcommand("completion", "Print a shell's script for the Tab key");
  command->footer(
      "Example:\n"
      "  source <(restride completion bash)  # in ~/.bashrc\n"
      "  source <(restride completion zsh)   # in ~/.zshrc, after compinit\n"
      "  restride completion fish | source   # in ~/.config/fish/config.fish");
  const auto script = std::make_shared<std::string>();
  line.AddChoice(
          command, "shell", "bash|zsh|fish", *script,
          OneOf<std::string>({{"bash", kBashScript}, {"zsh", kZshScript}, {"fish", kFishScript}}),
          "Which shell")
      ->required();
  command->callback([&line, script] { PrintOnly(line, *script); });
}

void AddHelp(CommandLine& line) {
  const CLI::App& app = line.app;
  CLI::App* command = line.app.add_subcommand("help", "List the subcommands, or the flags of one");
  command->footer("Example:\n  restride help slice");
  const CLI::Option* topic = command->add_option("subcommand", "Which one");
  line.choices[topic] = SubcommandNames(app);
  command->callback([&line, &app, topic] {
    if (topic->empty()) {
      // Its own help() would describe the subcommand that was chosen, which is this one.
      PrintOnly(line,
                app.get_formatter()->make_help(&app, app.get_name(), CLI::AppFormatMode::Normal));
      return;
    }
    const auto name = topic->as<std::string>();
    const CLI::App* described = FindSubcommand(app, name);
    if (described == nullptr) throw CLI::ValidationError(NotASubcommand(app, name));
    PrintOnly(line, described->help(app.get_name()));
  });
}

}  // namespace

void AddHelpCommands(CommandLine& line) {
  AddCompletion(line);
  AddHelp(line);
}

}  // namespace restride::cli
