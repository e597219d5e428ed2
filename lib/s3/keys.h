// Which key a path stands for.
#ifndef RESTRIDE_S3_KEYS_H_
#define RESTRIDE_S3_KEYS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace restride::internal::s3 {

// The same path with no part that is empty, "." or "..". It is empty for the top. Fails if it
// leaves that, or if a store might take it to.
absl::StatusOr<std::string> PlainPathOf(const std::string& path);

// Whether it can name nothing but a folder, as one that ends with a slash does.
bool NamesFolder(std::string_view path);

// Whether it can be one part of a plain path. A key may have others, and then no path leads to it.
bool IsPlainName(std::string_view name);

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_KEYS_H_
