// The variables and the two files in which AWS's tools keep their settings.
#ifndef RESTRIDE_S3_PROFILE_H_
#define RESTRIDE_S3_PROFILE_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace restride::internal::s3 {

// Of the environment, without white space at its ends. One that is not set is empty.
std::string Variable(const char* name);

// The names are in lower case. A setting that is indented below another is "outer.inner".
using Section = std::map<std::string, std::string, std::less<>>;

// Empty if it is not there.
std::string ValueIn(const Section& section, std::string_view name);

struct Profile {
  std::string name;
  Section config;
  Section credentials;
  Section services;  // the section of the config file that the profile names

  // From the credentials file, or else the config file.
  std::string Get(std::string_view setting) const;

  // From the variable, or else as above.
  std::string Get(const char* variable, std::string_view setting) const;

  // For messages: `the profile "ml"`.
  std::string Title() const;
};

// Files that are absent count as empty. No error quotes a line, since any may hold a secret.
absl::StatusOr<Profile> ReadProfile();

// Splits as a shell does, with its quotes and backslashes, but expands nothing. Empty if a quote is
// left open.
std::vector<std::string> SplitWords(std::string_view text);

// All of a file of settings or of a token, less any byte-order mark.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_PROFILE_H_
