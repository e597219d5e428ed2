#include "server/telemetry/metrics.h"

#include <array>
#include <optional>
#include <vector>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/summary.h"
#include "prometheus/text_serializer.h"
#include "restride/status.h"
#include "s3/bucket.h"
#include "server/telemetry/metrics_page.h"

namespace restride::server {
namespace {

using internal::BucketRequest;
using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

const Histogram::BucketBoundaries& SecondsBuckets() {
  static const auto& buckets = *new Histogram::BucketBoundaries{
      0.00025, 0.001, 0.004, 0.016, 0.064, 0.25, 1, 4, 16, 64, 256};
  return buckets;
}

// One of each kind that a call is expected to end with.
std::vector<absl::Status> KnownErrors() {
  std::vector<absl::Status> errors = {absl::CancelledError(), absl::DeadlineExceededError("")};
  for (int reason = 0; reason <= static_cast<int>(internal::kLastReason); ++reason) {
    errors.push_back(internal::MakeError(static_cast<internal::Reason>(reason), ""));
  }
  return errors;
}

struct Families {
  explicit Families(const Options& options) {
    AddGauge("memory_budget_bytes", "The memory budget.")
        .Add({})
        .Set(static_cast<double>(options.memory_budget));
    AddGauge("build_info", "Always 1; the label has the version.")
        .Add({{"version", RESTRIDE_VERSION}})
        .Set(1);
    for (const absl::Status& error : KnownErrors()) ErrorsLike(error);
    auto& by_phase = AddHistogram("call_phase_seconds", "Time that a call spent in each phase.");
    for (const char* phase : kPhaseNames) {
      phases.push_back(&by_phase.Add({{"phase", phase}}, SecondsBuckets()));
    }
  }

  Counter& ErrorsLike(const absl::Status& error) const {
    const std::string reason = ErrorReason(error);
    return errors.Add(
        {{"reason", reason.empty() ? absl::StatusCodeToString(error.code()) : reason}});
  }

  Counter& Calls(const std::string& method, const absl::Status& status) const {
    return calls.Add({{"method", method}, {"status", absl::StatusCodeToString(status.code())}});
  }

  Family<Histogram>& AddHistogram(const std::string& name, const std::string& help) {
    return prometheus::BuildHistogram().Name("restride_" + name).Help(help).Register(registry);
  }

  Family<Counter>& AddCounter(const std::string& name, const std::string& help,
                              const std::string& prefix = "restride_") {
    return prometheus::BuildCounter().Name(prefix + name).Help(help).Register(registry);
  }

  Family<Gauge>& AddGauge(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name("restride_" + name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Family<Counter>& calls = AddCounter("calls_total", "Finished calls.");
  Family<Counter>& received = AddCounter("received_bytes_total", "Message bytes received.");
  Family<Counter>& sent = AddCounter("sent_bytes_total", "Message bytes sent.");
  Family<Counter>& errors = AddCounter("errors_total", "Failed calls, by reason or else status.");
  Counter& read = AddCounter("read_bytes_total", "Bytes read from files.").Add({});
  Family<Histogram>& seconds =
      AddHistogram("call_duration_seconds", "Time from a call's start to its end.");
  std::vector<Histogram*> phases;
  Family<Gauge>& reload_failing =
      AddGauge("reload_failing", "1 while a flag's file is bad, and its last good content holds.");
  Family<Gauge>& root_readable =
      AddGauge("data_root_readable", "1 while the data root can be read, and 0 while it is away.");
  Family<Gauge>& expiry =
      AddGauge("certificate_expiry_timestamp_seconds", "When the server's certificate expires.");
  Gauge& in_flight = AddGauge("calls_in_flight", "Calls that are running or queued.").Add({});
  Gauge& reserved = AddGauge("reserved_bytes", "Memory that running calls hold.").Add({});
  Gauge& waiting = AddGauge("waiting_bytes", "Memory that queued calls wait for.").Add({});
  Counter& dropped_lines =
      AddCounter("dropped_log_lines_total", "Log lines that were lost.").Add({});

  // These have the names that prometheus-cpp's own server gives them.
  Counter& scrapes = AddCounter("scrapes_total", "Scrapes of this page.", "exposer_").Add({});
  Counter& scraped_bytes =
      AddCounter("transferred_bytes_total", "Bytes in those scrapes.", "exposer_").Add({});
  prometheus::Summary& scrape_micros =
      prometheus::BuildSummary()
          .Name("exposer_request_latencies")
          .Help("Microseconds to answer a scrape.")
          .Register(registry)
          .Add({}, prometheus::Summary::Quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.99, 0.001}});
};

// Each series is found once, since the thread that records them carries all of the bucket's bytes.
class BucketSeries {
 public:
  explicit BucketSeries(Families& families)
      : bytes_(families.AddCounter("bucket_received_bytes_total", "Bytes in the bucket's replies.")
                   .Add({})),
        latency_(families.AddHistogram("bucket_latency_seconds", "Time until a reply began.")
                     .Add({}, Histogram::BucketBoundaries{0.004, 0.008, 0.016, 0.032, 0.064, 0.125,
                                                          0.25, 0.5, 1, 4, 16})) {
    auto& requests = families.AddCounter("bucket_requests_total", "Requests sent to the bucket.");
    for (size_t kind = 0; kind < kKinds.size(); ++kind) {
      for (size_t outcome = 0; outcome < kOutcomes.size(); ++outcome) {
        requests_[kind][outcome] =
            &requests.Add({{"request", kKinds[kind]}, {"outcome", kOutcomes[outcome]}});
      }
    }
    auto& retries = families.AddCounter("bucket_retries_total", "Requests that repeated another.");
    after_failed_ = &retries.Add({{"cause", "failed"}});
    beside_slow_ = &retries.Add({{"cause", "slow"}});
  }

  void Record(const BucketRequest& request) const {
    requests_[static_cast<size_t>(request.kind)][static_cast<size_t>(OutcomeOf(request))]
        ->Increment();
    if (request.cause == BucketRequest::Cause::kRetry) after_failed_->Increment();
    if (request.cause == BucketRequest::Cause::kHedge) beside_slow_->Increment();
    bytes_.Increment(static_cast<double>(request.bytes));
    latency_.Observe(absl::ToDoubleSeconds(request.latency));
  }

 private:
  enum class Outcome : uint8_t { kOk, kNotFound, kRefused, kThrottled, kFailed, kAbandoned };
  static constexpr std::array kOutcomes = {"ok",        "not_found", "refused",
                                           "throttled", "failed",    "abandoned"};
  static constexpr std::array kKinds = {"get", "head", "list"};  // as in BucketRequest::Kind

  static Outcome OutcomeOf(const BucketRequest& request) {
    const int status = request.status;
    if (request.abandoned) return Outcome::kAbandoned;
    if (status == 429 || status == 503) return Outcome::kThrottled;
    if (status == 0 || status == 408 || status >= 500 || request.cut) return Outcome::kFailed;
    if (status == 404) return Outcome::kNotFound;
    // 416 is how a read from the start learns that an object is empty.
    return status < 300 || status == 304 || status == 416 ? Outcome::kOk : Outcome::kRefused;
  }

  Counter& bytes_;
  Histogram& latency_;
  std::array<std::array<Counter*, kOutcomes.size()>, kKinds.size()> requests_{};
  Counter* after_failed_;
  Counter* beside_slow_;
};

class ExposedMetrics final : public Metrics {
 public:
  ExposedMetrics(const Options& options, const Admission& admission, const Log& log)
      : admission_(admission), log_(log), families_(options) {
    if (internal::Bucket::IsAddress(options.data_root)) bucket_.emplace(families_);
  }

  absl::Status Listen(const std::string& address) {
    ASSIGN_OR_RETURN(page_, MetricsPage::Serve(address, [this] { return Scrape(); }));
    return absl::OkStatus();
  }

  const std::string& address() const override { return page_->address(); }

  void AddMethod(const std::string& method) override {
    const prometheus::Labels labels = {{"method", method}};
    families_.Calls(method, absl::OkStatus());
    for (const absl::Status& error : KnownErrors()) families_.Calls(method, error);
    families_.received.Add(labels);
    families_.sent.Add(labels);
    families_.seconds.Add(labels, SecondsBuckets());
  }

  void RecordCall(const std::string& method, const absl::Status& status, const Usage& usage,
                  int64_t bytes_received, int64_t bytes_sent) override {
    const prometheus::Labels labels = {{"method", method}};
    families_.Calls(method, status).Increment();
    if (!status.ok()) families_.ErrorsLike(status).Increment();
    families_.received.Add(labels).Increment(static_cast<double>(bytes_received));
    families_.sent.Add(labels).Increment(static_cast<double>(bytes_sent));
    families_.read.Increment(static_cast<double>(usage.bytes_read));
    families_.seconds.Add(labels, SecondsBuckets()).Observe(absl::ToDoubleSeconds(usage.elapsed));
    for (size_t phase = 0; phase < usage.phases.size(); ++phase) {
      families_.phases[phase]->Observe(absl::ToDoubleSeconds(usage.phases[phase]));
    }
  }

  void RecordBucketRequest(const BucketRequest& request) override {
    if (bucket_) bucket_->Record(request);
  }

  void SetDataRootReadable(bool readable) override {
    families_.root_readable.Add({}).Set(readable ? 1 : 0);
  }

  void SetReloadFailing(const std::string& flag, bool failing) override {
    families_.reload_failing.Add({{"flag", flag}}).Set(failing ? 1 : 0);
  }

  void SetCertificateExpiry(absl::Time expiry) override {
    families_.expiry.Add({}).Set(static_cast<double>(absl::ToUnixSeconds(expiry)));
  }

 private:
  // Only the page's one thread runs this.
  std::string Scrape() {
    const absl::Time start = absl::Now();
    families_.in_flight.Set(static_cast<double>(admission_.calls()));
    families_.reserved.Set(static_cast<double>(admission_.reserved_bytes()));
    families_.waiting.Set(static_cast<double>(admission_.waiting_bytes()));
    families_.dropped_lines.Increment(static_cast<double>(log_.dropped_lines()) -
                                      families_.dropped_lines.Value());
    std::string text = prometheus::TextSerializer().Serialize(families_.registry.Collect());
    families_.scrapes.Increment();
    families_.scraped_bytes.Increment(static_cast<double>(text.size()));
    families_.scrape_micros.Observe(absl::ToDoubleMicroseconds(absl::Now() - start));
    return text;
  }

  const Admission& admission_;
  const Log& log_;
  Families families_;
  std::optional<BucketSeries> bucket_;
  std::unique_ptr<MetricsPage> page_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metrics>> Metrics::Serve(const Options& options,
                                                        const Admission& admission,
                                                        const Log& log) {
  auto metrics = std::make_unique<ExposedMetrics>(options, admission, log);
  RETURN_IF_ERROR(metrics->Listen(options.metrics_listen));
  return metrics;
}

}  // namespace restride::server
