#include "server/telemetry/log_writer.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <string_view>
#include <utility>

#include "base/mutex.h"

namespace restride::server {
namespace {

// One write for each line, which a pipe that other processes share keeps in one piece.
bool WriteLine(int descriptor, std::string_view line) {
  while (!line.empty()) {
    if (const ssize_t written = write(descriptor, line.data(), line.size()); written >= 0) {
      line.remove_prefix(written);
    } else if (errno == EAGAIN) {  // whoever shares the descriptor may have made it non-blocking
      pollfd writable{.fd = descriptor, .events = POLLOUT, .revents = 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

struct LogWriter::Queue {
  struct Line {
    std::string text;
    Clock::time_point queued;
  };

  void Run(int descriptor, const LossNotice& notice) {
    int64_t noticed = 0;
    internal::Lock lock(mutex);
    while (true) {
      while (!stopping && lines.empty()) mutex.Wait(filled);
      if (stopping) return;
      const std::string& line = lines.front().text;  // stays valid while others append
      const int64_t lost = dropped - noticed;
      lock.unlock();
      if (lost > 0 && WriteLine(descriptor, notice(lost))) noticed += lost;
      const bool written = WriteLine(descriptor, line);
      lock.lock();
      if (!written) ++dropped;
      bytes -= line.size();
      lines.pop_front();
      ++finished;
      advanced.notify_all();
    }
  }

  internal::Mutex mutex;
  std::deque<Line> lines ABSL_GUARDED_BY(mutex);  // the first may be being written
  size_t bytes ABSL_GUARDED_BY(mutex) = 0;
  size_t finished ABSL_GUARDED_BY(mutex) = 0;
  int64_t dropped ABSL_GUARDED_BY(mutex) = 0;
  bool stopping ABSL_GUARDED_BY(mutex) = false;
  std::condition_variable filled;
  std::condition_variable advanced;
};

LogWriter::LogWriter(int descriptor, LossNotice notice)
    : queue_(std::make_shared<Queue>()),
      thread_(&Queue::Run, queue_, descriptor, std::move(notice)) {}

LogWriter::~LogWriter() {
  internal::Lock lock(queue_->mutex);
  queue_->stopping = true;
  const bool idle = queue_->lines.empty();
  lock.unlock();
  queue_->filled.notify_one();
  if (idle) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

void LogWriter::Write(std::string line) {
  {
    const internal::Lock lock(queue_->mutex);
    if (queue_->bytes + line.size() > kMaxQueuedBytes) {
      ++queue_->dropped;
      return;
    }
    queue_->bytes += line.size();
    queue_->lines.push_back({std::move(line), Clock::now()});
  }
  queue_->filled.notify_one();
}

void LogWriter::Flush(Clock::duration patience) {
  internal::Lock lock(queue_->mutex);
  if (queue_->lines.empty()) return;
  const size_t goal = queue_->finished + queue_->lines.size();
  const Clock::time_point deadline = queue_->lines.front().queued + patience;
  while (queue_->finished < goal && queue_->mutex.WaitUntil(queue_->advanced, deadline)) {
  }
}

int64_t LogWriter::dropped_lines() const {
  const internal::Lock lock(queue_->mutex);
  return queue_->dropped;
}

}  // namespace restride::server
