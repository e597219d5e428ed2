#include "sources/hdf5_helper.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/errors.h"
#include "base/mutex.h"
#include "sources/file.h"

namespace restride::internal {
namespace {

constexpr int kMostHelpers = 4;
constexpr int64_t kServedBytesAtOnce = 64 << 10;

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

  // After an error it must not be asked again.
  absl::StatusOr<hdf5::Answer> Ask(const StorageFile& file, const hdf5::Question& question) {
    file_ = question.file;
    std::string message;
    nlohmann::json::to_msgpack(question, message);
    hdf5::Frame frame{.size = std::ssize(message)};
    RETURN_IF_ERROR(Send(message.insert(0, reinterpret_cast<const char*>(&frame), sizeof frame)));
    while (true) {
      RETURN_IF_ERROR(Receive(reinterpret_cast<char*>(&frame), sizeof frame));
      if (frame.offset == hdf5::Frame::kMessage) break;
      RETURN_IF_ERROR(Serve(file, frame));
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
  absl::Status Serve(const StorageFile& file, hdf5::Frame wanted) {
    if (wanted.offset < 0 || wanted.size > file.size() - wanted.offset) return Lost();
    for (int64_t done = 0; done < wanted.size; done += kServedBytesAtOnce) {
      ASSIGN_OR_RETURN(
          const std::string bytes,
          file.ReadString(wanted.offset + done, std::min(wanted.size - done, kServedBytesAtOnce)));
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
  // Waits for a turn. The helper is null if one is yet to be started.
  std::unique_ptr<Hdf5Helper> Take(uint64_t file) {
    const Lock lock(mutex_);
    while (taken_ >= kMostHelpers) mutex_.Wait(returned_);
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

 private:
  Mutex mutex_;
  std::condition_variable returned_;
  int taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::unique_ptr<Hdf5Helper>> idle_ ABSL_GUARDED_BY(mutex_);  // the longest idle first
};

}  // namespace

absl::StatusOr<hdf5::Answer> AskHdf5Helper(const StorageFile& file, hdf5::Question question) {
  static Hdf5Helpers& helpers = *new Hdf5Helpers;
  question.file_size = file.size();
  std::unique_ptr<Hdf5Helper> helper = helpers.Take(question.file);
  absl::StatusOr<hdf5::Answer> answer;
  bool answered = false;
  const absl::Cleanup end_turn = [&] {
    if (!answered) helper.reset();
    helpers.Return(std::move(helper));
  };
  if (helper) answer = helper->Ask(file, question);
  // A used helper may have been killed, or harmed by an earlier file.
  if (!helper || helper->crashed()) {
    ASSIGN_OR_RETURN(helper, Hdf5Helper::Start());
    answer = helper->Ask(file, question);
  }
  answered = answer.ok();
  return answer;
}

}  // namespace restride::internal
