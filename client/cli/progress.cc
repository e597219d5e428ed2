#include "client/cli/progress.h"

#include <unistd.h>

#include <iostream>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "server/periodic.h"

namespace restride::cli {
namespace {

constexpr const char* kClearLine = "\r\x1B[K";
constexpr std::chrono::milliseconds kBetweenDrawings(200);
constexpr absl::Duration kHiddenFor = absl::Milliseconds(500);

}  // namespace

void Progress::Begin() {
  if (isatty(STDERR_FILENO) != 1) return;
  Clear();
  drawer_ = server::RunPeriodically(kBetweenDrawings, [this, start = absl::Now()] { Draw(start); });
}

void Progress::End() {
  drawer_ = {};
  Clear();
}

void Progress::Show(const char* verb, int64_t done, int64_t total) {
  const internal::Lock lock(mutex_);
  verb_ = verb;
  done_ = done;
  total_ = total;
}

void Progress::Clear() {
  const internal::Lock lock(mutex_);
  hidden_until_ = absl::Now() + kHiddenFor;
  if (std::exchange(drawn_, false)) std::cerr << kClearLine;
}

void Progress::Draw(absl::Time start) {
  const internal::Lock lock(mutex_);
  const absl::Time now = absl::Now();
  if (now < hidden_until_) return;
  std::string line =
      absl::StrFormat("%sworking for %d s", kClearLine, absl::ToInt64Seconds(now - start));
  if (verb_ != nullptr) {
    absl::StrAppendFormat(&line, "; %s %d of %d MiB", verb_, done_ >> 20, total_ >> 20);
  }
  std::cerr << line;
  drawn_ = true;
}

}  // namespace restride::cli
