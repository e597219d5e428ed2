#ifndef RESTRIDE_CLIENT_CLI_BAD_SAMPLES_H_
#define RESTRIDE_CLIENT_CLI_BAD_SAMPLES_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "client/cli/printing.h"

namespace restride::cli {

// The inputs that a recipe went on without.
class BadSamples {
 public:
  // Names it on standard error, unless that input has been added before.
  void Add(int64_t input, const std::string& path, const absl::Status& status);

  // For --json.
  Json AsJson() const;

 private:
  std::map<int64_t, Json> by_input_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_BAD_SAMPLES_H_
