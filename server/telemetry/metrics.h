#ifndef RESTRIDE_SERVER_TELEMETRY_METRICS_H_
#define RESTRIDE_SERVER_TELEMETRY_METRICS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/admission/admission.h"
#include "server/telemetry/account.h"
#include "server/telemetry/log.h"

namespace restride::internal {
struct BucketRequest;
}  // namespace restride::internal

namespace restride::server {

// Prometheus metrics, served over HTTP for as long as the object lives. Thread-safe.
class Metrics {
 public:
  // `admission` and `log` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Metrics>> Serve(const Options& options,
                                                        const Admission& admission, const Log& log);
  virtual ~Metrics() = default;

  // With the port that the system chose for port 0.
  virtual const std::string& address() const = 0;

  // Makes the method's series appear, at 0, so that a rate sees its first call too. Labels are the
  // program's own names, never a client's text.
  virtual void AddMethod(const std::string& method) = 0;
  virtual void RecordCall(const std::string& method, const absl::Status& status, const Usage& usage,
                          int64_t bytes_received, int64_t bytes_sent) = 0;

  // Only if the data root is a bucket. It does not block.
  virtual void RecordBucketRequest(const internal::BucketRequest& request) = 0;

  virtual void SetDataRootReadable(bool readable) = 0;
  virtual void SetReloadFailing(const std::string& flag, bool failing) = 0;
  virtual void SetCertificateExpiry(absl::Time expiry) = 0;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_TELEMETRY_METRICS_H_
