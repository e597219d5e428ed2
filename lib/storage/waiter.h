#ifndef RESTRIDE_STORAGE_WAITER_H_
#define RESTRIDE_STORAGE_WAITER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/errors.h"
#include "base/stop_token.h"

namespace restride::internal {

// How one call waits for storage. What may block runs on a waiting thread, which the call can walk
// away from. Those threads serve the whole process, and each client has a share of them that leaves
// room for the others. Thread-safe.
struct Waiter {
  const StopToken* stop = nullptr;
  absl::Duration patience = absl::InfiniteDuration();  // with each operation
  size_t client = 0;

  // `blocking` may outlast the call, so it must own all that it touches.
  template <typename T>
  absl::StatusOr<T> Await(std::function<absl::StatusOr<T>()> blocking) const {
    const auto result = std::make_shared<absl::StatusOr<T>>(OutOfMemory());
    RETURN_IF_ERROR(AwaitEnd([result, blocking = std::move(blocking)] { *result = blocking(); }));
    return std::move(*result);
  }

  // Runs `work` on this thread and on as many as can be had of `helpers` more, and returns when all
  // have finished. They are for waiting, not for computing.
  void Together(int helpers, absl::FunctionRef<void()> work) const;

  // For what may block and has no result, such as closing a file.
  static void Forget(std::function<void()> blocking);

  // The result of work that has thrown.
  static absl::Status OutOfMemory();

 private:
  absl::Status AwaitEnd(std::function<void()> blocking) const;
};

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_WAITER_H_
