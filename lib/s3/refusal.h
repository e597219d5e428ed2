#ifndef RESTRIDE_S3_REFUSAL_H_
#define RESTRIDE_S3_REFUSAL_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "s3/http.h"

namespace restride::internal::s3 {

// What a reply that is no success means.
struct Refusal {
  enum class Remedy : uint8_t { kNone, kRetry, kOtherCredentials };

  // Only that of an absent object can pass for a fault of the data. Of the reply's body it quotes
  // no more than the code, since stores echo credentials there.
  absl::Status error;
  Remedy remedy = Remedy::kNone;
};

// As whom, and for where, a request was signed.
struct Asker {
  std::string_view region;
  std::string_view source;  // of the credentials; empty if it is anonymous
};

Refusal ReadRefusal(const HttpResponse& reply, const Asker& asker);

// The same for a request that got no whole reply.
Refusal ReadFailure(const absl::Status& failure);

// For a store that does not keep to the protocol. `what` follows "the store ".
absl::Status StoreFault(std::string_view what);

absl::Status ObjectAbsent();

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_REFUSAL_H_
