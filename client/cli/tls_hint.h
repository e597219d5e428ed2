#ifndef RESTRIDE_CLIENT_CLI_TLS_HINT_H_
#define RESTRIDE_CLIENT_CLI_TLS_HINT_H_

#include <string>

#include "absl/status/status.h"

namespace restride::cli {

// Adds to the error of a call that reached no service, if one of `addresses` turns out to disagree
// with the call about TLS. gRPC says only "Socket closed", so this sends each a health check the
// other way, which holds nothing of the user's. It takes at most a second, and silences gRPC's log.
absl::Status WithTlsHint(const absl::Status& status, const std::string& addresses, bool used_tls);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_TLS_HINT_H_
