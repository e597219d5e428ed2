#include "formats/hdf5/helper.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/errors.h"
#include "base/mutex.h"
#include "base/stand_in.h"
#include "storage/file.h"

namespace restride::internal {
namespace {

constexpr int kMostHelpers = 4;
constexpr int64_t kServedBytesAtOnce = 64 << 10;

using Clock = std::chrono::steady_clock;

// A helper that has waited this long for storage must make way for any call that wants one.
constexpr std::chrono::milliseconds kLongestWaitAtFirst(200);
constexpr std::chrono::seconds kLongestWait(2);  // once it has had to do that

// Reads what a helper asks for. An error ends its question.
using ServeBytes = absl::FunctionRef<absl::StatusOr<std::string>(int64_t offset, int64_t size)>;

absl::Status CannotStartHelper(int error) {
  if (error != ENOENT) {
    return Annotate(ReadError(error), "restride-hdf5, which reads HDF5, cannot be started");
  }
  return Error(Reason::kFileUnreadable,
               "HDF5 is read by the program restride-hdf5, which is not beside this one; install "
               "it there, or build with -DRESTRIDE_HDF5=ON");
}

// One running helper. Not thread-safe.
class Hdf5Helper {
 public:
  Hdf5Helper(pid_t process, Descriptor socket) : process_(process), socket_(std::move(socket)) {}
  Hdf5Helper(const Hdf5Helper&) = delete;
  Hdf5Helper& operator=(const Hdf5Helper&) = delete;
  ~Hdf5Helper() { End(); }

  static absl::StatusOr<std::unique_ptr<Hdf5Helper>> Start() {
    std::error_code unknown;
    std::string path =
        std::filesystem::read_symlink("/proc/self/exe", unknown).replace_filename("restride-hdf5");
    if (unknown) return CannotStartHelper(unknown.value());
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return CannotStartHelper(errno);
    }
    Descriptor ours(ends[0]);
    const Descriptor theirs(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDIN_FILENO + 1);
    // In a group of its own, so that Ctrl-C leaves it to the calls that are still draining.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    std::string flag = "--serve";
    const std::array<char*, 3> arguments = {path.data(), flag.data(), nullptr};
    const std::array<char*, 1> environment = {nullptr};
    pid_t process = 0;
    const int error = posix_spawn(&process, path.c_str(), &actions, &attributes, arguments.data(),
                                  environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return CannotStartHelper(error);
    return std::make_unique<Hdf5Helper>(process, std::move(ours));
  }

  uint64_t file() const { return file_; }  // that it has open, or 0
  bool crashed() const { return crashed_; }

  // From any thread, while the one that asks is in its `read`.
  void Kill() const { kill(process_, SIGKILL); }

  // After an error it must not be asked again.
  absl::StatusOr<hdf5::Answer> Ask(const hdf5::Question& question, ServeBytes read) {
    file_ = question.file;
    std::string message;
    nlohmann::json::to_msgpack(question, message);
    hdf5::Frame frame{.size = std::ssize(message)};
    RETURN_IF_ERROR(Send(message.insert(0, reinterpret_cast<const char*>(&frame), sizeof frame)));
    while (true) {
      RETURN_IF_ERROR(Receive(reinterpret_cast<char*>(&frame), sizeof frame));
      if (frame.offset == hdf5::Frame::kMessage) break;
      RETURN_IF_ERROR(Serve(frame, question.file_size, read));
    }
    if (frame.size < 0 || frame.size > hdf5::kMaxAnswerBytes) return Lost();
    message.resize(frame.size);
    RETURN_IF_ERROR(Receive(message.data(), message.size()));
    hdf5::Answer answer;
    try {
      answer = nlohmann::json::from_msgpack(message);
    } catch (const nlohmann::json::exception&) {
      return Lost();
    }
    if (answer.error.empty()) return answer;
    return Error(Reason::kFileUnreadable, "the HDF5 file is damaged or not supported: %s",
                 Quoted(answer.error.substr(0, answer.error.find(": eof"))));
  }

 private:
  absl::Status Serve(hdf5::Frame wanted, int64_t file_size, ServeBytes read) {
    if (wanted.offset < 0 || wanted.size > file_size - wanted.offset) return Lost();
    for (int64_t done = 0; done < wanted.size; done += kServedBytesAtOnce) {
      ASSIGN_OR_RETURN(
          const std::string bytes,
          read(wanted.offset + done, std::min(wanted.size - done, kServedBytesAtOnce)));
      RETURN_IF_ERROR(Send(bytes));
    }
    return absl::OkStatus();
  }

  absl::Status Send(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return Lost();
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }

  absl::Status Receive(char* to, size_t size) {
    while (size > 0) {
      const ssize_t count = recv(socket_.get(), to, size, 0);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return Lost();
      to += count;
      size -= count;
    }
    return absl::OkStatus();
  }

  absl::Status Lost() {
    const int status = End();
    crashed_ = !WIFSIGNALED(status) || WTERMSIG(status) != SIGPROF;
    return Error(Reason::kFileUnreadable, "the HDF5 file is damaged: libhdf5 %s",
                 crashed_ ? "crashed on it"
                          : absl::StrFormat("spent over %d seconds on one step of reading it",
                                            hdf5::kMaxStepSeconds));
  }

  // Returns its status.
  int End() {
    int status = 0;
    if (process_ == 0) return status;
    kill(process_, SIGKILL);
    while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
    }
    process_ = 0;
    return status;
  }

  pid_t process_;
  Descriptor socket_;
  uint64_t file_ = 0;
  bool crashed_ = false;
};

class Hdf5Helpers {
 public:
  // A question that waits for storage.
  struct Waiting {
    const Hdf5Helper* helper;
    Clock::time_point due;
    bool evicted = false;  // then its helper is dead, and its turn is another's
  };

  // Waits for a turn. The helper is null if one is yet to be started.
  std::unique_ptr<Hdf5Helper> Take(uint64_t file) {
    const Lock lock(mutex_);
    std::optional<StandIn> stand_in;
    while (taken_ >= kMostHelpers) {
      const auto stalled = std::ranges::find_if(
          waiting_, [now = Clock::now()](const Waiting* other) { return other->due <= now; });
      if (stalled != waiting_.end()) {
        (*stalled)->helper->Kill();
        (*stalled)->evicted = true;
        waiting_.erase(stalled);
        --taken_;
      } else if (!mutex_.WaitUntil(returned_, Clock::now() + StandIn::kWorthwhileAfter) &&
                 !stand_in) {
        stand_in.emplace();
      }
    }
    ++taken_;
    if (idle_.empty()) return nullptr;
    auto found = std::ranges::find(idle_, file, &Hdf5Helper::file);
    if (found == idle_.end()) found = idle_.begin();
    std::unique_ptr<Hdf5Helper> helper = std::move(*found);
    idle_.erase(found);
    return helper;
  }

  void Return(std::unique_ptr<Hdf5Helper> helper) {
    const Lock lock(mutex_);
    --taken_;
    if (helper) idle_.push_back(std::move(helper));
    returned_.notify_one();
  }

  void BeginWait(Waiting& waiting) {
    const Lock lock(mutex_);
    waiting_.push_back(&waiting);
  }

  void EndWait(Waiting& waiting) {
    const Lock lock(mutex_);
    std::erase(waiting_, &waiting);
  }

 private:
  Mutex mutex_;
  std::condition_variable returned_;
  int taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<Waiting*> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<Hdf5Helper>> idle_ ABSL_GUARDED_BY(mutex_);  // the longest idle first
};

// Nothing if the question has had to make way, and its storage has answered since.
absl::StatusOr<std::optional<hdf5::Answer>> AskInTurn(const StorageFile& file,
                                                      const hdf5::Question& question,
                                                      Clock::duration longest_wait) {
  static Hdf5Helpers& helpers = *new Hdf5Helpers;
  std::unique_ptr<Hdf5Helper> helper = helpers.Take(question.file);
  Hdf5Helpers::Waiting waiting{};
  absl::Status storage;
  const auto read = [&](int64_t offset, int64_t size) -> absl::StatusOr<std::string> {
    waiting = {helper.get(), Clock::now() + longest_wait};
    absl::StatusOr<std::string> bytes = [&] {
      helpers.BeginWait(waiting);
      const absl::Cleanup end_wait = [&] { helpers.EndWait(waiting); };
      return file.ReadString(offset, size);
    }();
    storage = bytes.status();
    if (waiting.evicted) return absl::AbortedError("");
    return bytes;
  };
  absl::StatusOr<hdf5::Answer> answer;
  bool answered = false;
  const absl::Cleanup end_turn = [&] {
    if (!answered) helper.reset();
    if (!waiting.evicted) helpers.Return(std::move(helper));
  };
  if (helper) answer = helper->Ask(question, read);
  // A used helper may have been killed, or harmed by an earlier file.
  if (!helper || helper->crashed()) {
    ASSIGN_OR_RETURN(helper, Hdf5Helper::Start());
    answer = helper->Ask(question, read);
  }
  RETURN_IF_ERROR(storage);
  if (waiting.evicted) return std::nullopt;
  answered = answer.ok();
  return answer;
}

}  // namespace

absl::StatusOr<hdf5::Answer> AskHdf5Helper(const StorageFile& file, hdf5::Question question) {
  question.file_size = file.size();
  for (Clock::duration longest_wait = kLongestWaitAtFirst;;
       longest_wait = std::min<Clock::duration>(4 * longest_wait, kLongestWait)) {
    ASSIGN_OR_RETURN(std::optional<hdf5::Answer> answer, AskInTurn(file, question, longest_wait));
    if (answer) return *std::move(answer);
  }
}

}  // namespace restride::internal
