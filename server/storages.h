#ifndef RESTRIDE_SERVER_STORAGES_H_
#define RESTRIDE_SERVER_STORAGES_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/options.h"
#include "server/telemetry/log.h"
#include "server/telemetry/metrics.h"
#include "storage/storage.h"

namespace restride::server {

// Gives each call its storage. Nothing else in the server knows whether that is a folder or a
// bucket.
class Storages {
 public:
  // Fails if the data root cannot be read. `options` and `metrics`, which may be null, must outlive
  // the result.
  static absl::StatusOr<std::unique_ptr<Storages>> Open(const Options& options, const Log& log,
                                                        Metrics* metrics);
  virtual ~Storages() = default;

  // `folder` is all that the call may reach, or empty for the whole. This object must outlive the
  // result. Thread-safe.
  virtual std::unique_ptr<internal::Storage> ForCall(const internal::Waiter& waiter,
                                                     const std::string& folder) const = 0;

  // Whether the data root can be read, or nothing if there is no news. It may block. One thread
  // calls it, as often as it likes.
  virtual std::optional<absl::Status> Poll() { return std::nullopt; }
};

// Fails, saying what to write instead, for a URL that is not a bucket's.
absl::Status CheckPathOrBucket(const std::string& text);

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_STORAGES_H_
