// Version tokens. Replicas of different releases must agree on them.
#ifndef RESTRIDE_FORMATS_VERSION_H_
#define RESTRIDE_FORMATS_VERSION_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "storage/storage.h"

namespace restride::internal {

// Of a header's bytes. It depends on neither the process nor the standard library.
uint64_t Digest(std::string_view header);

// From the version of the file and from its header.
std::string VersionOf(const FileState& state, uint64_t header_digest);

// Any version will do if `required` is empty.
absl::Status CheckVersion(const std::string& version, const std::string& required);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_VERSION_H_
