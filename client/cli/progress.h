#ifndef RESTRIDE_CLIENT_CLI_PROGRESS_H_
#define RESTRIDE_CLIENT_CLI_PROGRESS_H_

#include <cstdint>
#include <thread>

#include "absl/time/time.h"
#include "base/mutex.h"

namespace restride::cli {

// One line on standard error, if that is a terminal and the work takes a while. It counts the
// seconds even while no data moves. Thread-safe, but for Begin and End.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  ~Progress() { End(); }

  // The line is drawn only between these two.
  void Begin();
  void End();

  // `verb` is a literal.
  void Show(const char* verb, int64_t done, int64_t total);

  // Makes way for a message. The line comes back after a moment.
  void Clear();

 private:
  void Draw(absl::Time start);

  internal::Mutex mutex_;
  const char* verb_ ABSL_GUARDED_BY(mutex_) = nullptr;
  int64_t done_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t total_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time hidden_until_ ABSL_GUARDED_BY(mutex_);
  bool drawn_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread drawer_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_PROGRESS_H_
