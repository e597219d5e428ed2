#include "s3/settings.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"

namespace restride::internal::s3 {
namespace {

constexpr std::string_view kLocationScheme = "s3://";

// Whether it has letters, digits and `others`, and nothing else.
bool IsNameWith(std::string_view text, std::string_view others) {
  return !text.empty() && std::ranges::all_of(text, [others](char c) {
    return absl::ascii_isalnum(c) || others.find(c) != std::string_view::npos;
  });
}

// Not with a dot, which a certificate for *.HOST does not cover.
bool FitsInHost(std::string_view bucket) {
  return bucket.size() >= 3 && bucket.size() <= 63 && IsNameWith(bucket, "-") &&
         std::ranges::none_of(bucket, absl::ascii_isupper) && !bucket.starts_with('-') &&
         !bucket.ends_with('-');
}

bool IsIpAddress(const std::string& name) {
  return absl::StrContains(name, ':') || name.find_first_not_of("0123456789.") == std::string::npos;
}

std::string WithoutLastSlashes(std::string_view path) {
  return std::string(path.substr(0, path.find_last_not_of('/') + 1));
}

Endpoint AwsEndpoint(const char* service, const std::string& region) {
  constexpr std::pair<const char*, const char*> kOtherDomains[] = {
      {"cn-", "amazonaws.com.cn"}, {"eusc-", "amazonaws.eu"},     {"eu-isoe-", "cloud.adc-e.uk"},
      {"us-iso-", "c2s.ic.gov"},   {"us-isob-", "sc2s.sgov.gov"}, {"us-isof-", "csp.hci.ic.gov"}};
  const char* domain = "amazonaws.com";
  for (const auto& [prefix, other] : kOtherDomains) {
    if (region.starts_with(prefix)) domain = other;
  }
  const std::string host = absl::StrCat(service, ".", region, ".", domain);
  return {.origin = "https://" + host, .host = host, .path = "", .name = host};
}

// Each is where a value comes from, and the value.
using Choices = std::vector<std::pair<std::string, std::string>>;

Choices::value_type FirstGiven(const Choices& choices) {
  const auto found = std::ranges::find_if(choices, [](auto& one) { return !one.second.empty(); });
  return found == choices.end() ? Choices::value_type() : *found;
}

Choices::value_type FromVariable(const std::string& name) { return {name, Variable(name.c_str())}; }

bool IsTrue(const Profile& profile, const char* variable, const char* setting) {
  return absl::EqualsIgnoreCase(profile.Get(variable, setting), "true");
}

absl::StatusOr<Endpoint> ConfiguredEndpoint(const Profile& profile, const std::string& service) {
  if (IsTrue(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls")) {
    return Endpoint();
  }
  const auto [source, url] =
      FirstGiven({FromVariable("AWS_ENDPOINT_URL_" + absl::AsciiStrToUpper(service)),
                  FromVariable("AWS_ENDPOINT_URL"),
                  {"endpoint_url in the services of " + profile.Title(),
                   ValueIn(profile.services, service + ".endpoint_url")},
                  {"endpoint_url of " + profile.Title(), profile.Get("endpoint_url")}});
  if (url.empty()) return Endpoint();
  return AnnotateResult(ParseEndpoint(url), source);
}

}  // namespace

bool IsLocation(std::string_view text) {
  return absl::AsciiStrToLower(std::string(text.substr(0, kLocationScheme.size()))) ==
         kLocationScheme;
}

absl::Status CheckHasNoKeys(std::string_view text) {
  const size_t end = text.find_first_of("/:@", kLocationScheme.size());
  if (end == std::string_view::npos || text[end] == '/') return absl::OkStatus();
  return Invalid(
      "s3:// must be followed by the name of a bucket, with no keys, port or ARN; keys go in "
      "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a store's address in AWS_ENDPOINT_URL");
}

absl::StatusOr<Location> ParseLocation(std::string_view text) {
  if (!IsLocation(text)) return Invalid("%s is not of the form s3://bucket/path", Quoted(text));
  const std::string rest = WithoutLastSlashes(text.substr(kLocationScheme.size()));
  Location location;
  std::tie(location.bucket, location.path) =
      std::pair<std::string, std::string>(absl::StrSplit(rest, absl::MaxSplits('/', 1)));
  RETURN_IF_ERROR(CheckHasNoKeys(text));
  if (!IsNameWith(location.bucket, ".-_") || location.bucket.size() > 255 ||
      location.bucket.starts_with('.')) {
    return Invalid(
        "%s needs a bucket's name after s3://, of letters, digits, \".\", \"-\" and \"_\"",
        Quoted(text));
  }
  if (location.path.empty()) return location;
  for (const auto part : absl::StrSplit(location.path, '/')) {
    if (part.empty() || part == "." || part == ".." ||
        std::ranges::any_of(part, absl::ascii_iscntrl)) {
      return Invalid("the path of %s must have no \"//\", \".\", \"..\" or control character",
                     Quoted(text));
    }
  }
  return location;
}

absl::StatusOr<Endpoint> ParseEndpoint(std::string_view url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&parsed](CURLUPart which, unsigned flags = 0) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return std::string(text == nullptr ? "" : text);
  };
  const CURLUcode code = curl_url_set(parsed.get(), CURLUPART_URL, std::string(url).c_str(), 0);
  const std::string scheme = part(CURLUPART_SCHEME);
  if (code != CURLUE_OK || (scheme != "http" && scheme != "https")) {
    return Invalid("it must be a URL such as https://host or http://host:9000, and nothing more");
  }
  if (!(part(CURLUPART_USER) + part(CURLUPART_PASSWORD) + part(CURLUPART_QUERY) +
        part(CURLUPART_FRAGMENT))
           .empty()) {
    return Invalid("the URL must have no user, password, query or fragment");
  }
  const std::string name = absl::AsciiStrToLower(part(CURLUPART_HOST));
  const std::string port = part(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  const std::string host = port.empty() ? name : absl::StrCat(name, ":", port);
  return Endpoint{.origin = absl::StrCat(scheme, "://", host),
                  .host = host,
                  .path = WithoutLastSlashes(part(CURLUPART_PATH)),
                  .name = name.starts_with('[') ? name.substr(1, name.size() - 2) : name};
}

absl::StatusOr<Settings> FindSettings() {
  Settings settings;
  ASSIGN_OR_RETURN(settings.profile, ReadProfile());
  const Profile& profile = settings.profile;

  const auto [source, region] =
      FirstGiven({FromVariable("AWS_REGION"),
                  FromVariable("AWS_DEFAULT_REGION"),
                  {"region of " + profile.Title(), profile.Get("region")}});
  if (!region.empty()) settings.region = region;
  if (!IsNameWith(settings.region, "-_")) {
    return Invalid("%s is %s, but must be a name such as eu-west-1, with no quotes or comment",
                   source, Quoted(region));
  }

  ASSIGN_OR_RETURN(settings.s3, ConfiguredEndpoint(profile, "s3"));
  ASSIGN_OR_RETURN(settings.sts, ConfiguredEndpoint(profile, "sts"));
  if (settings.s3.origin.empty() && IsTrue(profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint")) {
    return Invalid(
        "use_fips_endpoint is not supported; name the endpoints in AWS_ENDPOINT_URL_S3 and "
        "AWS_ENDPOINT_URL_STS");
  }

  const std::string style = profile.Get("s3.addressing_style");
  if (!style.empty() && style != "auto" && style != "path" && style != "virtual") {
    return Invalid("addressing_style of %s is %s, but must be auto, path or virtual",
                   profile.Title(), Quoted(style));
  }
  settings.bucket_in_host = style == "virtual" || (style != "path" && settings.s3.origin.empty());
  settings.ca_bundle = profile.Get("AWS_CA_BUNDLE", "ca_bundle");
  return settings;
}

Endpoint BucketEndpoint(const Settings& settings, std::string_view bucket) {
  Endpoint endpoint = settings.s3.origin.empty() ? AwsEndpoint("s3", settings.region) : settings.s3;
  if (settings.bucket_in_host && FitsInHost(bucket) && !IsIpAddress(endpoint.name)) {
    const std::string label = std::string(bucket) + ".";
    endpoint.origin.insert(endpoint.origin.size() - endpoint.host.size(), label);
    endpoint.host.insert(0, label);
    endpoint.name.insert(0, label);
  } else {
    endpoint.path.append("/").append(bucket);
  }
  return endpoint;
}

Endpoint StsEndpoint(const Settings& settings) {
  return settings.sts.origin.empty() ? AwsEndpoint("sts", settings.region) : settings.sts;
}

}  // namespace restride::internal::s3
