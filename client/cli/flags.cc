#include "client/cli/flags.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/units.h"
#include "client/cli/backend.h"

namespace restride::cli {
namespace {

absl::StatusOr<int64_t> ParseBudget(const std::string& text) {
  ASSIGN_OR_RETURN(const int64_t bytes, internal::ParseSize(text));
  if (bytes < (4 << 20)) return internal::Invalid("%d bytes is less than 4MiB", bytes);
  return bytes;
}

void CheckServer(const Arguments& arguments) {
  if (!arguments.server.empty()) {
    OrUsageError("--server", Client::Connect(arguments.server));  // it does not connect yet
  } else if (std::ranges::any_of(arguments.paths, IsRemote) ||
             std::ranges::any_of(arguments.masks, IsRemote)) {
    throw CLI::ValidationError("a remote: path needs --server or RESTRIDE_SERVER");
  }
  if (const absl::Status status = CheckUseOfBuckets(arguments); !status.ok()) {
    throw CLI::ValidationError(std::string(status.message()));
  }
}

// With CLI11's envname, the subcommands that were not chosen would read a variable too, and
// overwrite what the flag said. Null if it is not set, or the flag overrules it.
const char* VariableFor(const CLI::App& command, const char* flag, const char* variable) {
  if (command.count(flag) + command.get_parent()->count(flag) > 0) return nullptr;
  return std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
}

// Those that only a connection to a server uses.
void ReadSecurityVariables(const CLI::App& command, Arguments& arguments) {
  const auto read = [&command](const char* flag, const char* variable, std::string& target) {
    const char* const value = VariableFor(command, flag, variable);
    if (value == nullptr) return;
    target = value;
    if (target.empty()) {
      throw CLI::ValidationError(absl::StrFormat("%s (%s)", variable, flag), kEmptyValue);
    }
  };
  read("--token-file", "RESTRIDE_TOKEN_FILE", arguments.token_file);
  read("--tls-ca", "RESTRIDE_TLS_CA", arguments.tls.ca_file);
  std::string allow;
  read("--allow-plaintext-token", "RESTRIDE_ALLOW_PLAINTEXT_TOKEN", allow);
  if (!allow.empty() && !absl::SimpleAtob(allow, &arguments.allow_plaintext_token)) {
    throw CLI::ValidationError("RESTRIDE_ALLOW_PLAINTEXT_TOKEN",
                               internal::Quoted(allow) + " is not 1, true, 0 or false");
  }
}

void AddSetting(CLI::App* command, const std::string& flag, std::string& target,
                const std::string& help) {
  command->add_option(flag, target, help)->check(CheckNotEmpty);
}

// These may also come before the subcommand.
void AddSharedFlags(CLI::App* command, Arguments& arguments) {
  command->add_flag("--json", arguments.json, "Print one JSON object, for an error too");
  command->option_defaults()->group("Server");
  AddSetting(command, "--server", arguments.server,
             "HOST:PORT or unix:PATH, or a list of them; also RESTRIDE_SERVER");
  AddValue(command, "--deadline", "TIME", arguments.timeout, internal::ParseDuration,
           "Give up after this long, such as 30s");
  AddValue(command, "--memory-budget", "SIZE", arguments.memory_budget, ParseBudget,
           "Without a server: the most memory to use; by default half of what there is");
  command->add_flag("--s3-anonymous", arguments.s3_anonymous,
                    "Without a server: read s3:// inputs without credentials");
  command->add_flag("--s3-instance-credentials", arguments.s3_instance_credentials,
                    "Without a server: ask the EC2 instance for them if there are no others");
  AddSetting(command, "--token-file", arguments.token_file,
             "Send the bearer token in this file; also RESTRIDE_TOKEN_FILE");
  command->add_flag("--allow-plaintext-token", arguments.allow_plaintext_token,
                    "Send it to another machine without TLS, as through a service mesh; also "
                    "RESTRIDE_ALLOW_PLAINTEXT_TOKEN=1");
  const auto add_headers = [&arguments](const std::vector<std::string>& headers) {
    for (const std::string& header : headers) {
      const size_t colon = header.find(':');
      if (colon == std::string::npos) throw CLI::ValidationError("--header", "give NAME:VALUE");
      arguments.metadata[header.substr(0, colon)] =
          std::string(absl::StripAsciiWhitespace(header.substr(colon + 1)));
    }
  };
  command
      ->add_option_function<std::vector<std::string>>("--header", add_headers,
                                                      "Send this header, such as x-request-id:job7")
      ->type_name("NAME:VALUE")
      ->allow_extra_args(false);
  command->add_flag("--tls", arguments.use_tls, "Use TLS; the other --tls flags imply it");
  AddSetting(command, "--tls-ca", arguments.tls.ca_file,
             "Trust these authorities, in PEM; also RESTRIDE_TLS_CA");
  AddSetting(command, "--tls-cert", arguments.tls.cert_file, "A client certificate, in PEM");
  AddSetting(command, "--tls-key", arguments.tls.key_file, "Its private key, in PEM");
  AddSetting(command, "--tls-server-name", arguments.tls.server_name,
             "The name to expect in the server's certificate");
  command->option_defaults()->group("Options");
}

}  // namespace

CommandLine::CommandLine() {
  app.require_subcommand(1);
  app.set_version_flag("--version", RESTRIDE_VERSION);
  app.footer(
      "Without --server or RESTRIDE_SERVER, a command runs by itself.\n"
      "'restride help SUBCOMMAND' has its flags and an example, such as:\n"
      "  restride slice x.npy '[..., 16:240, ::-1]' -o y.npy");
  AddSharedFlags(&app, arguments);
}

CLI::App* CommandLine::AddCommand(const std::string& name, const std::string& summary,
                                  const std::string& example, const Runner& runner,
                                  const std::function<void()>& finish) {
  CLI::App* command = app.add_subcommand(name, summary);
  command->footer("Example:\n  restride " + name + " " + example);
  command->callback([this, command, runner, finish] {
    run = runner;
    if (const char* server = VariableFor(*command, "--server", "RESTRIDE_SERVER")) {
      arguments.server = server;
    }
    CheckServer(arguments);
    finish();
    if (!arguments.server.empty()) ReadSecurityVariables(*command, arguments);
  });
  AddSharedFlags(command, arguments);
  return command;
}

}  // namespace restride::cli
