#ifndef RESTRIDE_CLIENT_CLI_RECIPE_FILE_H_
#define RESTRIDE_CLIENT_CLI_RECIPE_FILE_H_

#include <string>

#include "absl/status/statusor.h"

namespace restride::cli {

// The text of a local file or a pipe, if it parses as a recipe. Errors name the path.
absl::StatusOr<std::string> ReadRecipe(const std::string& path);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_RECIPE_FILE_H_
