#include "storage/pace.h"

#include <sys/resource.h>

namespace restride::internal {
namespace {

constexpr std::chrono::nanoseconds kTimePerByte(2);

int64_t SleepsOfThread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

Pace::Attempt::Attempt(const Pace& pace, int64_t bytes)
    : pace_(pace),
      sleeps_(pace.suspicious() ? SleepsOfThread() : -1),
      due_(Clock::now() + kLongestQuick + (bytes * kTimePerByte)) {}

Pace::Attempt::~Attempt() {
  const bool slow = Clock::now() > due_;
  if (slow != (sleeps_ >= 0)) pace_.suspicious_ = slow;
  // A thread that has merely lost its CPU has not slept.
  if (slow && sleeps_ >= 0 && SleepsOfThread() > sleeps_) pace_.waits_ = pace_.misled_ = true;
}

}  // namespace restride::internal
