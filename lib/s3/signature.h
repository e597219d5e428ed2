// AWS's Signature Version 4, for requests to S3 that have no body.
#ifndef RESTRIDE_S3_SIGNATURE_H_
#define RESTRIDE_S3_SIGNATURE_H_

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/time.h"

namespace restride::internal::s3 {

// None of it may reach a log or an error.
struct Credentials {
  std::string key_id;  // empty if requests are anonymous
  std::string secret;
  std::string token;  // of a session, or empty
  absl::Time expiry = absl::InfiniteFuture();
};

using Fields = std::vector<std::pair<std::string, std::string>>;

// Encodes all but letters, digits, "-._~" and slashes.
std::string EncodePath(std::string_view path);

// "a=1&b=2" from plain names and values: encoded, and in the order that a signature needs.
std::string EncodeQuery(Fields parameters);

// Each part exactly as it is sent.
struct RequestToSign {
  std::string_view method = "GET";
  std::string_view host;   // Endpoint::host
  std::string_view path;   // encoded, from its first slash
  std::string_view query;  // from EncodeQuery
};

// Keeps the day's signing key. Not thread-safe.
class Signer {
 public:
  explicit Signer(std::string region) : region_(std::move(region)) {}

  // The headers to send beside the request's own; none if `credentials` are anonymous. Only the
  // host and these are signed, so Range and If-Match can be added freely. They hold secrets, and
  // are good for 15 minutes: sign each attempt anew.
  Fields Sign(const RequestToSign& request, const Credentials& credentials, absl::Time now);

 private:
  std::string region_;
  std::string scope_;   // of key_
  std::string secret_;  // likewise
  std::array<unsigned char, 32> key_{};
};

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_SIGNATURE_H_
