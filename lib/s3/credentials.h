// Credentials that stay good for as long as the program runs.
#ifndef RESTRIDE_S3_CREDENTIALS_H_
#define RESTRIDE_S3_CREDENTIALS_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "s3/settings.h"
#include "s3/signature.h"

namespace restride::internal::s3 {

struct CredentialOptions {
  bool anonymous = false;     // --s3-anonymous
  bool ask_instance = false;  // --s3-instance-credentials

  // Told of each renewal, good or failed, on the keeper's thread. May be empty.
  std::function<void(const absl::Status&)> on_renewal;
};

// Renews credentials on a thread of its own before they expire. If that fails, it keeps the old
// ones and tries again. Thread-safe, and no method waits for a renewal.
class CredentialKeeper {
 public:
  // Gets the first credentials, which can take seconds. An error names the source and the cause.
  static absl::StatusOr<std::unique_ptr<CredentialKeeper>> Start(const Settings& settings,
                                                                 CredentialOptions options);
  virtual ~CredentialKeeper() = default;

  // Never null. The pointer changes when the credentials do, and only then.
  virtual std::shared_ptr<const Credentials> Current() const = 0;

  // Says that the store has refused these as expired or unknown, which starts a renewal unless
  // they have been replaced. True if others have come or may come: then retry as after a 503, with
  // Current(). False if they are those of the environment, or lasting keys that a renewal has
  // only confirmed.
  virtual bool Refused(const std::shared_ptr<const Credentials>& credentials) = 0;

  // For messages, such as `the environment` or `credential_process of the profile "ml"`.
  virtual const std::string& source() const = 0;
};

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_CREDENTIALS_H_
