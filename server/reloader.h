#ifndef RESTRIDE_SERVER_RELOADER_H_
#define RESTRIDE_SERVER_RELOADER_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "server/telemetry/log.h"
#include "server/telemetry/metrics.h"

namespace restride::server {

// Follows the file that a flag names, and keeps its last good content in force. Not thread-safe.
class Reloader {
 public:
  using Read = std::function<absl::StatusOr<std::string>()>;
  using Apply = std::function<absl::Status(const std::string&)>;  // leaves a safe state if it fails

  // Reads and applies the file once. `flag` has no dashes before it. `metrics` may be null.
  static absl::StatusOr<Reloader> Start(std::string flag, Read read, Apply apply, const Log& log,
                                        Metrics* metrics);

  // Acts on a change once two polls in a row have seen it, since half a file may well parse.
  void Poll();

  // For how many polls in a row the file could not be read. After more than one, it is applied
  // again when it returns, changed or not.
  int64_t polls_unreadable() const { return polls_unreadable_; }

 private:
  Reloader(std::string flag, Read read, Apply apply, Log log, Metrics* metrics,
           const std::string& content);

  std::string flag_;
  Read read_;
  Apply apply_;
  Log log_;
  Metrics* metrics_;
  absl::StatusOr<std::string> seen_;     // by the last poll
  absl::StatusOr<std::string> handled_;  // applied, or reported as bad
  int64_t polls_unreadable_ = 0;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_RELOADER_H_
