#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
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

// Runs in the child, which shares our memory, so it makes system calls only. It returns if it
// fails.
void BecomeProgram(pid_t parent, int output, char** arguments, char** variables) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) return;
  setpgid(0, 0);  // so that what it starts can be ended with it
  // Its stderr would be our log, and may hold secrets.
  const int nothing = open("/dev/null", O_RDWR);
  if (nothing < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
      dup2(nothing, STDERR_FILENO) < 0) {
    return;
  }
  closefrom(STDERR_FILENO + 1);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execvpe(arguments[0], arguments, variables);
}

// The program gets none of our own variables, which may hold a token. It dies with this thread.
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

  // Not posix_spawn, which cannot tie the child's life to ours. No handler may run in the child.
  const pid_t parent = getpid();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  volatile int error = 0;
  const pid_t process = vfork();  // NOLINT(bugprone-unsafe-functions): see above
  if (process == 0) {
    BecomeProgram(parent, output.get(), arguments.data(), variables.data());
    error = errno;
    _exit(127);
  }
  if (process < 0) error = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (process > 0 && error != 0) waitpid(process, nullptr, 0);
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
