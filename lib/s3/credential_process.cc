#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/errors.h"
#include "s3/credential_sources.h"
#include "storage/file.h"

namespace restride::internal::s3 {
namespace {

constexpr std::chrono::seconds kLongestProcess(60);
constexpr size_t kMaxProcessOutputBytes = 1 << 20;

// The program gets none of our descriptors, and none of our own variables, which may hold a token.
// What it writes to stderr is dropped, since that would be our log.
absl::StatusOr<pid_t> SpawnInto(const Descriptor& output, std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::vector<char*> variables;
  for (char** one = environ; *one != nullptr; ++one) {
    if (!std::string_view(*one).starts_with("RESTRIDE_")) variables.push_back(*one);
  }
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  // In a group of its own, so that what it starts can be ended with it.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t process = 0;
  const int error = posix_spawnp(&process, arguments[0], &actions, &attributes, arguments.data(),
                                 variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return ReadError(error);
  return process;
}

}  // namespace

absl::StatusOr<std::string> OutputOf(const std::string& command, const std::stop_token& stop) {
  const std::vector<std::string> words = SplitWords(command);
  if (words.empty()) return Invalid("the command has a quote that is not closed");
  // Only the program is ever named, since its arguments may be secrets.
  if (words[0].find('=') != std::string::npos && !words[0].starts_with('/')) {
    return Invalid("no shell runs the command, so put `env` before NAME=VALUE");
  }
  const std::string program = Quoted(words[0]);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ReadError(errno);
  const Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  fcntl(ours.get(), F_SETFL, O_NONBLOCK);
  ASSIGN_OR_ANNOTATE(const pid_t process, SpawnInto(theirs, words), program + " cannot be started");
  bool has_ended = false;
  const absl::Cleanup end_it = [&] {
    if (has_ended) return;
    kill(-process, SIGKILL);
    waitpid(process, nullptr, 0);
  };

  // Its exit counts, and not the end of its output, which an agent that it starts may keep open.
  const auto deadline = std::chrono::steady_clock::now() + kLongestProcess;
  std::string output;
  int status = 0;
  while (!has_ended) {
    if (stop.stop_requested() || std::chrono::steady_clock::now() > deadline) {
      return Invalid("%s did not end within %d s; it cannot ask for input here", program,
                     kLongestProcess.count());
    }
    pollfd readable{.fd = ours.get(), .events = POLLIN, .revents = 0};
    poll(&readable, 1, /*timeout=*/10);
    has_ended = waitpid(process, &status, WNOHANG) != 0;
    std::array<char, 4096> piece{};
    for (ssize_t count = 0; (count = read(ours.get(), piece.data(), piece.size())) > 0;) {
      output.append(piece.data(), count);
      if (output.size() > kMaxProcessOutputBytes) {
        return Invalid("%s printed more than 1 MiB", program);
      }
    }
  }
  if (status == 0) return output;
  return Invalid("%s ended with %s %d; run the command yourself to see why", program,
                 WIFEXITED(status) ? "status" : "signal",
                 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

}  // namespace restride::internal::s3
