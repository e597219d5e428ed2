#include "restride/thread_pool.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/stand_in.h"

namespace restride {
namespace {

thread_local internal::StandIn::Pool* pool_of_thread = nullptr;

}  // namespace

internal::StandIn::StandIn()
    : pool_(pool_of_thread != nullptr && pool_of_thread->Hire() ? pool_of_thread : nullptr) {}

internal::StandIn::~StandIn() {
  if (pool_ != nullptr) pool_->Dismiss();
}

class ThreadPool::Workers final : public internal::StandIn::Pool {
 public:
  explicit Workers(int count) {
    try {
      for (int i = 0; i < count; ++i) threads_.emplace_back([this] { Work(false); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
  }

  ~Workers() {
    {
      const internal::Lock lock(mutex_);
      stopping_ = true;
    }
    work_arrived_.notify_all();
    for (std::thread& thread : threads_) thread.join();
    const internal::Lock lock(mutex_);
    while (stand_ins_ > 0) mutex_.Wait(stand_in_left_);
  }

  bool Hire() override {
    const internal::Lock lock(mutex_);
    try {
      if (stand_ins_ <= absent_) {
        std::thread([this] { Work(true); }).detach();
        ++stand_ins_;
      }
    } catch (const std::system_error&) {
      return false;
    }
    ++absent_;
    return true;
  }

  void Dismiss() override {
    const internal::Lock lock(mutex_);
    --absent_;
    work_arrived_.notify_all();
  }

  int size() const { return static_cast<int>(threads_.size()); }

  void Run(int64_t count, absl::FunctionRef<void(int64_t)> task) {
    Job job{.task = task, .count = count};
    const internal::Lock lock(mutex_);
    open_jobs_.push_back(&job);
    for (int64_t i = 1; i < std::min<int64_t>(count, size() + 1); ++i) work_arrived_.notify_one();
    // The caller works on its own job only, so no job waits behind another.
    while (job.started < job.count) RunNextTask(job);
    while (job.finished < job.count) mutex_.Wait(job.done);
    if (job.thrown) std::rethrow_exception(job.thrown);
  }

 private:
  struct Job {
    absl::FunctionRef<void(int64_t)> task;
    int64_t count;
    int64_t started = 0;
    int64_t finished = 0;
    std::exception_ptr thrown{};
    std::condition_variable done{};
  };

  void RunNextTask(Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const int64_t index = job.started++;
    if (job.started == job.count) std::erase(open_jobs_, &job);
    mutex_.unlock();
    std::exception_ptr thrown;
    try {
      job.task(index);
    } catch (...) {
      thrown = std::current_exception();
    }
    mutex_.lock();
    if (thrown && !job.thrown) {
      job.thrown = std::move(thrown);
      job.count = job.started;
      std::erase(open_jobs_, &job);
    }
    if (++job.finished == job.count) job.done.notify_one();
  }

  void Work(bool stands_in) {
    pool_of_thread = this;
    const internal::Lock lock(mutex_);
    while (!stands_in || stand_ins_ <= absent_) {
      if (!open_jobs_.empty()) {
        RunNextTask(*open_jobs_.front());
      } else if (stopping_) {
        break;
      } else {
        mutex_.Wait(work_arrived_);
      }
    }
    if (stands_in && --stand_ins_ == 0) stand_in_left_.notify_all();
  }

  internal::Mutex mutex_;  // which guards every Job too
  std::condition_variable work_arrived_;
  std::deque<Job*> open_jobs_
      ABSL_GUARDED_BY(mutex_);  // those with tasks left to start; their callers own them
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  int absent_ ABSL_GUARDED_BY(mutex_) = 0;  // threads that wait for something else
  int stand_ins_ ABSL_GUARDED_BY(mutex_) = 0;
  std::condition_variable stand_in_left_;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads) : workers_(std::make_unique<Workers>(threads - 1)) {}

ThreadPool::~ThreadPool() = default;

int ThreadPool::threads() const { return workers_->size() + 1; }

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  if (count > 0) workers_->Run(count, task);
}

}  // namespace restride
