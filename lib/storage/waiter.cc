#include "storage/waiter.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <new>
#include <optional>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "base/resource_limits.h"
#include "base/stand_in.h"

namespace restride::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMostThreads = 2048;
constexpr int kMostForClient = 256;
constexpr std::chrono::seconds kIdleLife(5);

// Threads that start as they are needed, and end when they have been idle for a while.
class WaitingThreads {
 public:
  // A helper needs another thread whenever it blocks, so helpers get only a part of any share.
  enum class Use : uint8_t { kHelping, kBlocking };

  static WaitingThreads& OfProcess() {
    static WaitingThreads& threads = *new WaitingThreads;
    return threads;
  }

  // False, with `task` untouched, if the client has had its share or the system has no thread.
  bool TryRun(size_t client, Use use, std::function<void()>& task) {
    const Lock lock(mutex_);
    const auto found = by_client_.find(client);
    const int own = found != by_client_.end() ? found->second : 0;
    // The last quarter is for clients that have few.
    const int most = own < kMostForClient / 32 ? capacity_ : capacity_ / 4 * 3;
    const int divisor = use == Use::kHelping ? 2 : 1;
    if (own >= kMostForClient / divisor || busy_ >= most / divisor) return false;
    if (!Dispatch(client, task)) return false;
    ++by_client_[client];
    ++busy_;
    return true;
  }

  // Beyond any share.
  bool Run(std::function<void()>& task) {
    const Lock lock(mutex_);
    return Dispatch(std::nullopt, task);
  }

 private:
  struct Job {
    std::optional<size_t> client;
    std::function<void()> task;
  };

  bool Dispatch(std::optional<size_t> client, std::function<void()>& task)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (idle_ <= std::ssize(jobs_)) {
      try {
        std::thread([this] { Work(); }).detach();
      } catch (const std::system_error&) {
        return false;
      }
      ++idle_;
    }
    jobs_.push_back({client, std::move(task)});
    arrived_.notify_one();
    return true;
  }

  void Work() {
    Lock lock(mutex_);
    while (true) {
      const Clock::time_point deadline = Clock::now() + kIdleLife;
      while (jobs_.empty() && mutex_.WaitUntil(arrived_, deadline)) {
      }
      --idle_;
      if (jobs_.empty()) return;
      Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      std::exchange(job.task, nullptr)();
      lock.lock();
      ++idle_;
      if (!job.client) continue;
      --busy_;
      if (--by_client_[*job.client] == 0) by_client_.erase(*job.client);
    }
  }

  const int capacity_ = std::max(AffordableThreads(kMostThreads), 2);
  Mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Job> jobs_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<size_t, int> by_client_ ABSL_GUARDED_BY(mutex_);
  int busy_ ABSL_GUARDED_BY(mutex_) = 0;
  int idle_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Tasks that have yet to end.
class Countdown {
 public:
  // The task counts from now. If it runs out of memory, it just ends.
  static std::function<void()> Counting(std::shared_ptr<Countdown> left,
                                        std::function<void()> task) {
    left->Add(1);
    return [left = std::move(left), task = std::move(task)] {
      try {
        task();
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its result says so.
      }
      left->Add(-1);
    };
  }

  void Add(int count) {
    const Lock lock(mutex_);
    if ((count_ += count) == 0) ended_.notify_all();
  }

  bool WaitFor(Clock::duration most) {
    const Clock::time_point deadline = Clock::now() + most;
    const Lock lock(mutex_);
    while (count_ > 0 && mutex_.WaitUntil(ended_, deadline)) {
    }
    return count_ == 0;
  }

 private:
  Mutex mutex_;
  std::condition_variable ended_;
  int count_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

absl::Status Waiter::OutOfMemory() {
  return Error(Reason::kOutOfMemory, "the system has no memory for a read");
}

absl::Status Waiter::AwaitEnd(std::function<void()> blocking) const {
  // Until a thread is free, it is asked for again after this long.
  constexpr std::chrono::milliseconds kBetweenTries(2);
  const Clock::time_point start = Clock::now();
  const auto left = std::make_shared<Countdown>();
  std::function<void()> task = Countdown::Counting(left, std::move(blocking));
  std::optional<StandIn> stand_in;
  for (bool begun = false;;) {
    if (stop != nullptr) RETURN_IF_ERROR(stop->Check());
    begun =
        begun || WaitingThreads::OfProcess().TryRun(client, WaitingThreads::Use::kBlocking, task);
    if (left->WaitFor(begun ? StandIn::kWorthwhileAfter : kBetweenTries)) return absl::OkStatus();
    if (absl::FromChrono(Clock::now() - start) >= patience) {
      return Error(Reason::kStorageTimeout, "storage has not answered %sfor %s (--storage-timeout)",
                   begun ? "" : "earlier reads, which hold all the threads that may wait, ",
                   absl::FormatDuration(patience));
    }
    if (!stand_in) stand_in.emplace();
  }
}

void Waiter::Together(int helpers, absl::FunctionRef<void()> work) const {
  const auto left = std::make_shared<Countdown>();
  const absl::Cleanup join = [&left] {
    while (!left->WaitFor(std::chrono::hours(1))) {
    }
  };
  for (int i = 0; i < helpers; ++i) {
    std::function<void()> task = Countdown::Counting(left, work);
    if (WaitingThreads::OfProcess().TryRun(client, WaitingThreads::Use::kHelping, task)) continue;
    left->Add(-1);
    break;
  }
  work();
}

void Waiter::Forget(std::function<void()> blocking) {
  if (!WaitingThreads::OfProcess().Run(blocking)) blocking();
}

}  // namespace restride::internal
