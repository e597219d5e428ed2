#ifndef RESTRIDE_CLIENT_CLI_OVERWRITING_H_
#define RESTRIDE_CLIENT_CLI_OVERWRITING_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "restride/client.h"

namespace restride::cli {

// Fails if `output` is a file of any input, by any name, and holds tensors other than those that
// are read, which would be lost. The inputs' paths are as typed: local, or after kRemotePrefix.
absl::Status CheckNoTensorIsLost(const std::vector<RemoteFile>& inputs, const std::string& output,
                                 const Client& client);

// The name of the tensor in `output` if that is a file of an input and has names, or else `name`.
absl::StatusOr<std::string> NameToKeep(const std::vector<RemoteFile>& inputs,
                                       const std::string& output, const Client& client,
                                       const std::string& name);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_OVERWRITING_H_
