#ifndef RESTRIDE_FORMATS_PYTHON_JSON_H_
#define RESTRIDE_FORMATS_PYTHON_JSON_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"
#include "storage/storage.h"

namespace restride::internal {

// JSON as Python writes it, where NaN, Infinity and -Infinity are numbers, and text may hold half
// of a surrogate pair, which becomes U+FFFD. `cover` is asked for the memory of the tree. Deep
// nesting is refused, so the result is safe to walk by recursion.
absl::StatusOr<nlohmann::json> ParsePythonJson(std::string_view text, const Cover& cover);

// Null if `object` is not one, or has no such member.
const nlohmann::json& MemberOf(const nlohmann::json& object, const char* name);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_PYTHON_JSON_H_
