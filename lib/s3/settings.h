// Where a bucket is, found as AWS's tools find it.
#ifndef RESTRIDE_S3_SETTINGS_H_
#define RESTRIDE_S3_SETTINGS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "s3/profile.h"

namespace restride::internal::s3 {

// What s3://bucket/path names.
struct Location {
  std::string bucket;
  std::string path;  // as typed, with no slash at either end; empty for the whole bucket
};

// Whether it begins with s3://, in any case.
bool IsLocation(std::string_view text);

// Of a location. If this fails, it may hold a secret, so no message may quote it.
absl::Status CheckHasNoKeys(std::string_view text);

// As with AWS's tools, nothing is decoded: %, + and ? are parts of the path.
absl::StatusOr<Location> ParseLocation(std::string_view text);

// An http or https URL without a query. Its URL is `origin + path`.
struct Endpoint {
  std::string origin;  // "https://host:port"
  std::string host;    // the Host header: with the port, unless that is the scheme's own
  std::string path;    // encoded; empty or "/a/b", with no slash at its end
  std::string name;    // the host alone; an IPv6 address has no brackets
};

// No error quotes the URL, which may hold a password.
absl::StatusOr<Endpoint> ParseEndpoint(std::string_view url);

struct Settings {
  std::string region = "us-east-1";
  Endpoint s3;            // with an empty origin for AWS itself
  Endpoint sts;           // likewise
  std::string ca_bundle;  // a file, or empty for the system's
  Profile profile;

  // Where the bucket's name goes. Unless the profile says, it is in the host for AWS alone.
  bool bucket_in_host = true;
};

// Reads the environment and the profile's files. It connects to nothing.
absl::StatusOr<Settings> FindSettings();

// An object is at `origin + path + "/" + EncodePath(key)`, and listings are at `origin + path`, or
// at "/" if the path is empty.
Endpoint BucketEndpoint(const Settings& settings, std::string_view bucket);

Endpoint StsEndpoint(const Settings& settings);

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_SETTINGS_H_
