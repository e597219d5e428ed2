#include "s3/refusal.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "s3/xml.h"
#include "storage/storage.h"

namespace restride::internal::s3 {
namespace {

// As a code or a region is. Anything else is not fit to be quoted.
std::string WordOrNothing(std::string_view text) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.'; };
  return text.size() <= 48 && std::ranges::all_of(text, fits) ? std::string(text) : "";
}

template <typename... Args>
absl::Status SetUpFault(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return AsFaultOfStorage(Error(Reason::kNoDataRoot, format, args...));
}

std::string SkewAgainst(const HttpResponse& reply) {
  absl::Time theirs;
  if (!absl::ParseTime("%a, %d %b %Y %H:%M:%S GMT", std::string(reply.Header("date")), &theirs,
                       nullptr)) {
    return "";
  }
  const absl::Duration skew =
      absl::Trunc(absl::AbsDuration(absl::Now() - theirs), absl::Minutes(1));
  return skew > absl::ZeroDuration() ? ", by " + absl::FormatDuration(skew) : "";
}

}  // namespace

Refusal ReadRefusal(const HttpResponse& reply, const Asker& asker) {
  using enum Refusal::Remedy;
  const int status = reply.status;
  const std::string code = WordOrNothing(XmlText(reply.body, "Error/Code"));
  const auto is = [&](std::initializer_list<std::string_view> codes) {
    return std::ranges::count(codes, code) > 0;
  };
  const std::string answer = std::to_string(status) + (code.empty() ? "" : " " + code);
  const std::string source(asker.source);

  // A 404 from a proxy on the way says nothing of the object.
  if (status == 404 && is({"NoSuchKey"})) return {ObjectAbsent()};
  if (status == 412) return {ChangedWhileRead()};
  if ((status >= 500 && status != 501) || status == 408 || status == 429 ||
      is({"RequestTimeout", "SlowDown"}) || code.find("Throttl") != std::string::npos) {
    return {absl::UnavailableError("the store answered " + answer), kRetry};
  }
  if (is({"NoSuchBucket", "InvalidBucketName"})) {
    return {SetUpFault("the bucket does not exist (%s)", answer)};
  }
  if (is({"RequestTimeTooSkewed"})) {
    return {SetUpFault("the server's clock differs too much from the store's%s (%s)",
                       SkewAgainst(reply), answer)};
  }
  if (is({"ExpiredToken", "TokenRefreshRequired"})) {
    return {SetUpFault("the credentials from %s have expired (%s)", source, answer),
            kOtherCredentials};
  }
  if (is({"InvalidAccessKeyId", "InvalidToken", "InvalidTokenId"})) {
    return {SetUpFault("the store does not know the credentials from %s (%s)", source, answer),
            kOtherCredentials};
  }
  std::string region = WordOrNothing(reply.Header("x-amz-bucket-region"));
  if (region.empty()) region = WordOrNothing(XmlText(reply.body, "Error/Region"));
  // A store names the region in other refusals too, where it is not the cause.
  if (status <= 400 && !region.empty() && region != asker.region) {
    return {SetUpFault("the bucket is in the region %s, not %s; set AWS_REGION (%s)", region,
                       std::string(asker.region), answer)};
  }
  if (is({"AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion",
          "PermanentRedirect"})) {
    return {SetUpFault("the bucket is not in the region %s; set AWS_REGION (%s)",
                       std::string(asker.region), answer)};
  }
  if (is({"SignatureDoesNotMatch"})) {
    return {
        SetUpFault("the store refuses the signature, so the secret key of the credentials from "
                   "%s is wrong, or a proxy has changed the request (%s)",
                   source, answer)};
  }
  if (status >= 300 && status < 400) {
    return {
        SetUpFault("the store answered with a redirect, which is never followed; check "
                   "AWS_ENDPOINT_URL and AWS_REGION (%s)",
                   answer)};
  }
  if (is({"InvalidObjectState"})) {
    return {StoreFault("has archived the object; restore it first (" + answer + ")")};
  }
  if (status == 401 || status == 403) {
    return {StoreFault(absl::StrFormat(
        "has denied access to %s, as it does for what is absent too unless listing is allowed (%s)",
        source.empty() ? "anonymous requests" : "the credentials from " + source, answer))};
  }
  if (!code.empty()) return {StoreFault("answered " + answer)};
  return {SetUpFault("the store answered %s, and not as S3 does; check AWS_ENDPOINT_URL", answer)};
}

Refusal ReadFailure(const absl::Status& failure) {
  if (absl::IsUnavailable(failure)) return {failure, Refusal::Remedy::kRetry};
  return {SetUpFault("the store cannot be asked: %s", failure.message())};
}

absl::Status StoreFault(std::string_view what) {
  return AsFaultOfStorage(Error(Reason::kStorageFailed, "the store %s", std::string(what)));
}

absl::Status ObjectAbsent() { return Error(Reason::kFileNotFound, "No such file or directory"); }

}  // namespace restride::internal::s3
