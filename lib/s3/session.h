#ifndef RESTRIDE_S3_SESSION_H_
#define RESTRIDE_S3_SESSION_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "s3/dispatcher.h"
#include "storage/storage.h"

namespace restride::internal::s3 {

// How one call asks a bucket, and waits for it. It must outlive what it has begun. Thread-safe.
class Session {
 public:
  // Whether the caller waits for it at once, with nothing else under way.
  enum class Need : uint8_t { kLater, kNow };

  Session(Dispatcher& dispatcher, const Waiter& waiter)
      : dispatcher_(dispatcher),
        waiter_(waiter),
        lane_(std::make_shared<Dispatcher::Lane>(waiter.patience)) {}

  const Waiter& waiter() const { return waiter_; }
  int64_t stalls() const { return stalls_.load(std::memory_order_relaxed); }

  Pending<absl::StatusOr<Transfer::Result>> Begin(std::shared_ptr<Transfer> transfer,
                                                  Need need) const;

 private:
  absl::Status Await(Transfer& transfer) const;

  Dispatcher& dispatcher_;
  const Waiter waiter_;
  const std::shared_ptr<Dispatcher::Lane> lane_;
  mutable std::atomic<int64_t> stalls_ = 0;
};

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_SESSION_H_
