#ifndef RESTRIDE_S3_DISPATCHER_H_
#define RESTRIDE_S3_DISPATCHER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <random>
#include <string>

#include "s3/bucket.h"
#include "s3/credentials.h"
#include "s3/hedging.h"
#include "s3/http.h"
#include "s3/transfer.h"

namespace restride::internal::s3 {

// Turns transfers into signed requests, on the thread of its HTTP client. It asks again after a
// failure that may pass, and beside a request that is slow, until the transfer has ended or is
// abandoned. Calls take turns at the connections.
class Dispatcher {
 public:
  static constexpr int kMostInFlightForCall = 64;

  // The transfers of one call.
  class Lane {
   public:
    explicit Lane(absl::Duration patience) : patience_(patience) {}

    // So far. Thread-safe.
    int64_t ended() const { return ended_.load(std::memory_order_relaxed); }

   private:
    friend class Dispatcher;

    const absl::Duration patience_;
    std::atomic<int64_t> ended_ = 0;
    std::deque<std::shared_ptr<Transfer>> queue_;
    int in_flight_ = 0;
  };

  struct Parts {
    Endpoint bucket;
    std::string region;
    std::unique_ptr<CredentialKeeper> credentials;
    std::function<void(const BucketRequest&)> observer;  // may be null
    std::unique_ptr<HttpClient> http;
    int64_t connection_bytes;  // as in BucketOptions
  };

  explicit Dispatcher(Parts parts);
  ~Dispatcher();
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  // One that is `urgent` goes before the others of its lane. Thread-safe, unlike all below.
  void Submit(std::shared_ptr<Lane> lane, std::shared_ptr<Transfer> transfer, bool urgent);

 private:
  using Clock = Hedging::Clock;
  class Attempt;
  struct Job;

  void StartQueued();
  void Ask(Job& job, BucketRequest::Cause cause);
  void Conclude(Attempt& attempt, const absl::Status& status);
  void Withdraw(Job& job, size_t attempt);
  // The job is gone after it.
  void Retire(Job& job, absl::Status status);
  // Sees to all that is a matter of time, again and again while there are jobs.
  void Patrol();
  void Attend(Job& job, Clock::time_point now);

  const Endpoint bucket_;
  const std::string region_;
  const std::unique_ptr<CredentialKeeper> credentials_;
  const std::function<void(const BucketRequest&)> observer_;
  const int most_in_flight_;
  Signer signer_;
  Hedging hedging_;
  std::minstd_rand jitter_{std::random_device()()};
  std::deque<std::shared_ptr<Lane>> queued_;  // the lanes that have a queue, in turn
  std::list<Job> jobs_;                       // in flight, or waiting to ask again
  bool patrols_ = false;
  const std::unique_ptr<HttpClient> http_;  // last, since its thread uses the members above
};

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_DISPATCHER_H_
