#ifndef RESTRIDE_SERVER_ADMISSION_SHARES_H_
#define RESTRIDE_SERVER_ADMISSION_SHARES_H_

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "base/mutex.h"

namespace restride::server {

// Whose call it is, and its place among all calls in order of arrival.
struct Ticket {
  size_t client;
  int64_t arrival;
};

// Something that clients share, such as memory. Of the calls that wait, those of clients below an
// equal share go first, then that of the client who holds least, and nobody passes the first. A
// call that would not fit even if no call had come after it counts as if its client held that
// amount already: smaller ones use the room meanwhile, and stop once they are all that is in its
// way. Apart from this there is a reserve, of which a client may take only while it leaves as much
// as it holds.
//
// Thread-safe. It must outlive its permits.
class Shares {
  struct Claim;

 public:
  struct Release {
    std::list<Claim>::iterator claim;
    void operator()(Shares* shares) const;
  };
  // Gives its amount back when it is reset or destroyed.
  using Permit = std::unique_ptr<Shares, Release>;

  struct Request {
    Ticket ticket;
    int64_t amount = 1;
    int64_t rank = 0;           // among equals, the lowest goes first, then the oldest
    bool may_take_last = true;  // of the reserve, if its client holds none
  };

  // `reserve` is part of `capacity`.
  Shares(int64_t capacity, int64_t reserve) : capacity_(capacity), reserve_(reserve) {}

  // Null if `patience` runs out or `cancelled`, which is polled, returns true. `former`, of any
  // Shares, is given up in any case, once the request has its place.
  Permit Take(const Request& request, absl::Duration patience, absl::FunctionRef<bool()> cancelled,
              Permit former = nullptr);

  // Null unless it can be had at once.
  Permit TryTake(const Request& request);

  // Whether `amount` more keeps what the client holds and awaits within an equal part of the whole.
  bool IsWithinShare(size_t client, int64_t amount) const;

  int64_t capacity() const { return capacity_; }
  int64_t most_for_one() const { return capacity_ - reserve_; }
  int64_t used() const;
  int64_t waiting() const;  // the sum of the amounts

 private:
  struct Holder {
    int64_t held = 0;
    int64_t awaited = 0;
    int claims = 0;
  };
  struct Claim {
    Request request;
    Holder* holder;
    int64_t* granted_from = nullptr;  // common_used_ or reserve_used_; null while it waits
    std::condition_variable granted{};
  };
  using Claims = std::list<Claim>;

  Claims::iterator Enqueue(const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Remove(Claims::iterator claim) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Permit Conclude(Claims::iterator claim) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool GrantNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t capacity_;
  const int64_t reserve_;
  mutable internal::Mutex mutex_;
  Claims claims_ ABSL_GUARDED_BY(mutex_);  // in order of arrival, granted or not
  std::unordered_map<size_t, Holder> holders_ ABSL_GUARDED_BY(mutex_);  // those with a claim
  int64_t common_used_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t reserve_used_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t waiting_ ABSL_GUARDED_BY(mutex_) = 0;
};

using Permit = Shares::Permit;

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_ADMISSION_SHARES_H_
