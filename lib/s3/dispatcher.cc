#include "s3/dispatcher.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/errors.h"

namespace restride::internal::s3 {
namespace {

using std::chrono::milliseconds;

constexpr absl::Duration kBetweenPatrols = absl::Milliseconds(10);
constexpr milliseconds kFirstPause(20);
constexpr milliseconds kLongestPause(2000);
constexpr int64_t kMaxRefusalBytes = 16 << 10;
constexpr int64_t kMaxListingBytes = 8 << 20;
// To read this much in vain costs less than a new connection.
constexpr int64_t kMostBytesDrained = 256 << 10;

// A handshake of TLS takes milliseconds of the one thread. Hundreds at once would all pass for
// silence, and each be answered with another.
constexpr int kMostConnecting = Dispatcher::kMostInFlightForCall;
constexpr int64_t kBytesPerConnection = 128 << 10;  // in libcurl and OpenSSL

int MostRequestsInFlight(int64_t connection_bytes) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  // One call that stalls leaves as many for the others.
  const int64_t affordable = std::clamp<int64_t>(
      connection_bytes / kBytesPerConnection, int64_t{2} * Dispatcher::kMostInFlightForCall, 512);
  return static_cast<int>(std::min<rlim_t>(descriptors.rlim_cur / 4, affordable));
}

}  // namespace

struct Dispatcher::Job {
  std::shared_ptr<Lane> lane;
  std::shared_ptr<Transfer> transfer;
  std::list<Job>::iterator place{};
  std::vector<std::shared_ptr<Attempt>> attempts{};  // in flight: two at most, the older first
  Clock::time_point heard{};                         // or else when it last asked
  Clock::time_point next_try{};                      // if none is in flight
  int failures = 0;
  int silences = 0;
};

// One request for a job, which outlives it.
class Dispatcher::Attempt final : public HttpReceiver {
 public:
  Attempt(Dispatcher& dispatcher, Job& job, BucketRequest record)
      : dispatcher_(dispatcher),
        job_(job),
        credentials_(dispatcher.credentials_->Current()),
        record_(record) {}

  Job& job() const { return job_; }
  const std::shared_ptr<const Credentials>& credentials() const { return credentials_; }

  bool OnHead(HttpResponse head) override {
    job_.heard = Clock::now();
    record_.status = head.status;
    record_.latency = absl::FromChrono(job_.heard - sent_);
    reply_ = std::move(head);
    if (!has_object()) return true;
    dispatcher_.hedging_.NoteReply(sent_, job_.heard);
    body_ = job_.transfer->TakeHead(reply_, !is_head());
    return body_.ok() && (is_head() || TakeBody(""));
  }

  bool OnBody(std::string_view bytes) override {
    job_.heard = Clock::now();
    record_.bytes += std::ssize(bytes);
    if (has_object()) return TakeBody(bytes);
    return std::ssize(reply_.body.append(bytes)) <=
           (is_success() ? kMaxListingBytes : kMaxRefusalBytes);
  }

  void OnEnd(absl::Status status) override { dispatcher_.Conclude(*this, status); }

  // Why the transfer has not got all that it wants, if it has not.
  Refusal Outcome(const absl::Status& status) {
    Transfer& transfer = *job_.transfer;
    const auto of_transfer = [](const absl::Status& error) {
      return Refusal{error,
                     absl::IsUnavailable(error) ? Refusal::Remedy::kRetry : Refusal::Remedy::kNone};
    };
    if (!body_.ok()) return of_transfer(body_.status());
    if (!status.ok()) return ReadFailure(status);
    if (has_object()) return of_transfer(absl::UnavailableError("the reply was cut short"));
    if (is_success()) return of_transfer(transfer.TakePage(std::move(reply_.body)));
    const std::string& source = dispatcher_.credentials_->source();
    const Asker asker{dispatcher_.region_,
                      credentials_->key_id.empty() ? std::string_view() : source};
    return transfer.Weigh(reply_.status, is_head(), ReadRefusal(reply_, asker));
  }

  void Report(bool abandoned, bool failed) {
    record_.abandoned = abandoned;
    record_.cut = failed && record_.status != 0;
    if (record_.status == 0) record_.latency = absl::FromChrono(Clock::now() - sent_);
    if (dispatcher_.observer_) dispatcher_.observer_(record_);
  }

 private:
  bool is_head() const { return record_.kind == BucketRequest::Kind::kHead; }
  bool is_success() const { return reply_.status == 200 || reply_.status == 206; }
  bool has_object() const { return is_success() && !job_.transfer->is_listing(); }

  // A store that pays no heed to the range sends all of the object.
  bool TakeBody(std::string_view bytes) {
    const int64_t useful_end = job_.transfer->TakeBody(body_->begin, bytes);
    body_->begin += std::ssize(bytes);
    return body_->begin < useful_end || (body_->size() >= 0 && body_->size() <= kMostBytesDrained);
  }

  Dispatcher& dispatcher_;
  Job& job_;
  const std::shared_ptr<const Credentials> credentials_;
  const Clock::time_point sent_ = Clock::now();
  BucketRequest record_;
  HttpResponse reply_;                            // without the bytes of an object
  absl::StatusOr<ByteRange> body_ = ByteRange();  // what has yet to come of those
};

Dispatcher::Dispatcher(Parts parts)
    : bucket_(std::move(parts.bucket)),
      region_(std::move(parts.region)),
      credentials_(std::move(parts.credentials)),
      observer_(std::move(parts.observer)),
      most_in_flight_(MostRequestsInFlight(parts.connection_bytes)),
      signer_(region_),
      http_(std::move(parts.http)) {}

Dispatcher::~Dispatcher() = default;

void Dispatcher::Submit(std::shared_ptr<Lane> lane, std::shared_ptr<Transfer> transfer,
                        bool urgent) {
  http_->Post([this, lane = std::move(lane), transfer = std::move(transfer), urgent] {
    std::deque<std::shared_ptr<Transfer>>& queue = lane->queue_;
    queue.insert(urgent ? queue.begin() : queue.end(), transfer);
    if (queue.size() == 1) queued_.push_back(lane);
    StartQueued();
  });
}

void Dispatcher::StartQueued() {
  for (size_t passed = 0; passed < queued_.size();) {
    std::shared_ptr<Lane> lane = std::move(queued_.front());
    queued_.pop_front();
    std::deque<std::shared_ptr<Transfer>>& queue = lane->queue_;
    // Calls whose objects stall must not stop the others.
    const bool has_room =
        std::ssize(jobs_) < most_in_flight_ && http_->connecting() < kMostConnecting;
    const int most = has_room ? kMostInFlightForCall : 1;
    if (lane->in_flight_ >= most) {
      ++passed;
    } else {
      passed = 0;
      if (!queue.front()->has_ended()) {
        Job& job = jobs_.emplace_back(Job{lane, queue.front()});
        job.place = std::prev(jobs_.end());
        ++lane->in_flight_;
        Ask(job, BucketRequest::Cause::kFirst);
      }
      queue.pop_front();
    }
    if (!queue.empty()) queued_.push_back(std::move(lane));
  }
  if (!jobs_.empty() && !patrols_) {
    http_->Post([this] { Patrol(); }, kBetweenPatrols);
    patrols_ = true;
  }
}

void Dispatcher::Ask(Job& job, BucketRequest::Cause cause) {
  using Kind = BucketRequest::Kind;
  Transfer& transfer = *job.transfer;
  std::optional<Transfer::Question> question = transfer.NextQuestion();
  if (!question) return Retire(job, absl::OkStatus());
  const Kind of_object = question->method == "HEAD" ? Kind::kHead : Kind::kGet;
  const auto attempt = std::make_shared<Attempt>(
      *this, job, BucketRequest{transfer.is_listing() ? Kind::kList : of_object, cause});
  std::string path = bucket_.path;
  if (path.empty() || !transfer.is_listing()) path.append("/").append(EncodePath(transfer.key()));
  HttpRequest request{std::string(question->method),
                      bucket_.origin + path + (transfer.is_listing() ? "?" : "") + transfer.query(),
                      signer_.Sign({question->method, bucket_.host, path, transfer.query()},
                                   *attempt->credentials(), absl::Now())};
  std::ranges::move(question->headers, std::back_inserter(request.headers));
  job.attempts.push_back(attempt);
  job.heard = Clock::now();
  http_->Start(request, attempt);
}

void Dispatcher::Conclude(Attempt& attempt, const absl::Status& status) {
  using Remedy = Refusal::Remedy;
  Job& job = attempt.job();
  std::erase_if(job.attempts, [&](const auto& other) { return other.get() == &attempt; });
  attempt.Report(false, !status.ok());
  Refusal refusal = attempt.Outcome(status);
  if (!job.transfer->NextQuestion()) {
    Retire(job, absl::OkStatus());
  } else if (refusal.remedy == Remedy::kNone || (refusal.remedy == Remedy::kOtherCredentials &&
                                                 !credentials_->Refused(attempt.credentials()))) {
    Retire(job, std::move(refusal.error));
  } else {
    job.transfer->NoteSetback(std::move(refusal.error));
    // It keeps its place meanwhile, so a store that throttles is asked less.
    const Clock::duration most =
        std::min<Clock::duration>({kFirstPause * (1 << std::min(job.failures++, 10)), kLongestPause,
                                   absl::ToChronoNanoseconds(job.lane->patience_ / 8)});
    job.next_try = Clock::now() + (most * std::uniform_int_distribution(25, 100)(jitter_) / 100);
  }
  StartQueued();
}

void Dispatcher::Withdraw(Job& job, size_t attempt) {
  http_->Cancel(*job.attempts[attempt]);
  job.attempts[attempt]->Report(true, false);
  job.attempts.erase(job.attempts.begin() + static_cast<ptrdiff_t>(attempt));
}

void Dispatcher::Retire(Job& job, absl::Status status) {
  while (!job.attempts.empty()) Withdraw(job, 0);
  if (status.ok() || absl::IsNotFound(status)) ++job.lane->ended_;
  job.transfer->End(std::move(status));
  --job.lane->in_flight_;
  jobs_.erase(job.place);
}

void Dispatcher::Patrol() {
  patrols_ = false;
  const Clock::time_point now = Clock::now();
  for (auto next = jobs_.begin(); next != jobs_.end();) Attend(*next++, now);
  StartQueued();
}

void Dispatcher::Attend(Job& job, Clock::time_point now) {
  using Cause = BucketRequest::Cause;
  if (job.transfer->has_ended()) return Retire(job, absl::CancelledError());
  // Each of those that began may have its twin.
  if (job.attempts.size() < 2 && http_->connecting() >= 2 * kMostConnecting) return;
  if (job.attempts.empty()) {
    if (now >= job.next_try) Ask(job, Cause::kRetry);
    return;
  }
  const Clock::duration longest_silence =
      std::min(std::max<Clock::duration>(8 * hedging_.slow(), milliseconds(1000)) *
                   (1 << std::min(job.silences, 3)),
               absl::ToChronoNanoseconds(job.lane->patience_ / 5));
  if (now - job.heard > longest_silence) {
    // The oldest stays, since it is the first to answer if the store is only slow.
    if (job.attempts.size() > 1) Withdraw(job, 1);
    ++job.silences;
    Ask(job, Cause::kRetry);
  } else if (job.attempts.size() == 1 && !job.transfer->is_listing() &&
             hedging_.Grants(job.heard, now)) {
    Ask(job, Cause::kHedge);
  }
}

}  // namespace restride::internal::s3
