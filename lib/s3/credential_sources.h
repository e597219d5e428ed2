// The places that credentials come from, and the order in which they count.
#ifndef RESTRIDE_S3_CREDENTIAL_SOURCES_H_
#define RESTRIDE_S3_CREDENTIAL_SOURCES_H_

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "s3/credentials.h"
#include "s3/settings.h"
#include "s3/signature.h"

namespace restride::internal::s3 {

// Gets credentials anew, in a bounded time. It fails with UNAVAILABLE if another try might do
// better. No error quotes what a file, a program or a service gave.
using FetchCredentials = std::function<absl::StatusOr<Credentials>(const std::stop_token&)>;

struct CredentialSource {
  std::string name;  // for messages
  FetchCredentials fetch;
  bool is_fixed = false;  // it gives the same every time
};

// The first source that is set up, in the order of AWS's command line. One that is set up wrongly
// or is not supported is an error, since the next might stand for someone else. It asks none.
absl::StatusOr<CredentialSource> ChooseSource(const Settings& settings,
                                              const CredentialOptions& options);

// credential_process.cc: runs a command without a shell, and gives what it prints.
absl::StatusOr<std::string> OutputOf(const std::string& command, const std::stop_token& stop);

// credential_services.cc: the sources that are asked over HTTP.
absl::StatusOr<FetchCredentials> FromWebIdentity(const Settings& settings,
                                                 const std::string& token_file);
absl::StatusOr<FetchCredentials> FromContainer(const Settings& settings);
absl::StatusOr<FetchCredentials> FromInstance(const Settings& settings);

// Of the variables that name the container's service. Empty if they are not set.
absl::StatusOr<std::string> ContainerUrl();

absl::StatusOr<Endpoint> InstanceEndpoint(const Profile& profile);

// Checks that they can go in headers. `expiry` is empty if they last.
absl::StatusOr<Credentials> MakeCredentials(std::string key_id, std::string secret,
                                            std::string token, const std::string& expiry);

// From the JSON that programs and services give, which differ in their name for the token.
absl::StatusOr<Credentials> ParseCredentials(const std::string& json, const char* token_name);

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_CREDENTIAL_SOURCES_H_
