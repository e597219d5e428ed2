#include "client/cli/tls_hint.h"

#include <future>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "client/cpp/channels.h"
#include "client/cpp/exchange.h"
#include "grpc/support/log.h"
#include "restride/status.h"

namespace restride::cli {
namespace {

bool AnswersHealthCheck(const std::string& address, bool with_tls) {
  ClientOptions options;
  if (with_tls) options.tls.emplace();
  const absl::Status status = internal::CheckHealthOnce(
      internal::OpenChannel(address, options, {}, true), absl::Seconds(1));
  // A certificate that we do not trust is an answer too.
  return status.ok() || absl::IsUnimplemented(status) ||
         absl::StrContains(status.message(), "certificate verify failed") ||
         absl::StrContains(status.message(), "CERTIFICATE_VERIFY_FAILED");
}

}  // namespace

absl::Status WithTlsHint(const absl::Status& status, const std::string& addresses, bool used_tls) {
  if (!ErrorReason(status).empty() || !ErrorRequestId(status).empty() ||
      !(absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status))) {
    return status;
  }
  const auto listed = internal::SplitAddresses(addresses);
  if (!listed.ok()) return status;  // as without a server
#ifdef RESTRIDE_GRPC_HAS_LOG_FUNCTION
  gpr_set_log_function([](gpr_log_func_args*) {});  // these handshakes are meant to fail
#endif
  std::vector<std::pair<std::string, std::future<bool>>> answers;
  for (const std::string& address : *listed) {
    answers.emplace_back(address,
                         std::async(std::launch::async, AnswersHealthCheck, address, !used_tls));
  }
  for (auto& [address, answer] : answers) {
    if (!answer.get()) continue;
    const char* const hint =
        used_tls ? "does not speak TLS; leave out the --tls flags and RESTRIDE_TLS_CA"
                 : "expects TLS, and this call was in plain text; add --tls, or --tls-ca FILE";
    return internal::Reworded(status,
                              absl::StrFormat("%s %s (%s)", address, hint, status.message()));
  }
  return status;
}

}  // namespace restride::cli
