// The variables and the two files in which AWS's tools keep their settings.
#ifndef RESTRIDE_S3_PROFILE_H_
#define RESTRIDE_S3_PROFILE_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace restride::internal::s3 {

// Of the environment. One that is not set is empty.
std::string Variable(const char* name);

// The names are in lower case. A setting that is indented below another is "outer.inner".
using Section = std::map<std::string, std::string, std::less<>>;

// Empty if it is not there.
std::string ValueIn(const Section& section, std::string_view name);

struct Profile {
  std::string name;
  bool is_chosen = false;  // by a variable, or else it is the default
  Section config;
  Section credentials;
  Section services;  // the section of the config file that the profile names

  // From the credentials file, or else the config file.
  std::string Get(std::string_view setting) const;
};

std::string ConfigPath();
std::string CredentialsPath();

// Files that are absent count as empty. No error quotes a line, since any may hold a secret.
absl::StatusOr<Profile> ReadProfile();

// All of a file of settings or of a token, which may be a pipe. If it is absent, the code is
// NOT_FOUND.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_PROFILE_H_
