#include "server/periodic.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace restride::server {
namespace {

void RepeatUntil(const std::stop_token& stop, std::chrono::milliseconds period,
                 const std::function<void()>& work) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleep;
  while (!sleep.wait_for(lock, stop, period, [&stop] { return stop.stop_requested(); })) work();
}

}  // namespace

std::jthread RunPeriodically(std::chrono::milliseconds period, std::function<void()> work) {
  return std::jthread([period, work = std::move(work)](const std::stop_token& stop) {
    RepeatUntil(stop, period, work);
  });
}

std::jthread RunNowAndPeriodically(std::chrono::milliseconds period, std::function<void()> work) {
  return std::jthread([period, work = std::move(work)](const std::stop_token& stop) {
    work();
    RepeatUntil(stop, period, work);
  });
}

}  // namespace restride::server
