// Makes files of streams, since formats seek, chains read in any order, and a call that is retried
// starts again. A stream can be read once, so its file lasts as long as the process. Not
// thread-safe.
#ifndef RESTRIDE_CLIENT_CLI_PIPED_INPUTS_H_
#define RESTRIDE_CLIENT_CLI_PIPED_INPUTS_H_

#include <string>

#include "absl/status/statusor.h"

namespace restride::cli {

// A path at which this process can open the local input `path` any number of times. For a stream,
// that is a scratch file with all that it held; anything else keeps its path.
absl::StatusOr<std::string> RereadablePath(const std::string& path);

// The same error, with those inputs named as they were typed.
absl::Status WithPipesNamed(const absl::Status& status);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_PIPED_INPUTS_H_
