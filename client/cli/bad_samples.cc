#include "client/cli/bad_samples.h"

#include <iostream>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "client/cli/piped_inputs.h"

namespace restride::cli {

void BadSamples::Add(int64_t input, const std::string& path, const absl::Status& status) {
  if (by_input_.contains(input)) return;
  const std::string message(WithPipesNamed(status).message());
  const std::string reason = ErrorReason(status);
  by_input_[input] = {{"input", input},
                      {"path", path},
                      {"code", absl::StatusCodeToString(status.code())},
                      {"reason", reason},
                      {"message", message}};
  const std::string quoted = internal::Quoted(WithoutRemotePrefix(path));
  std::cerr << absl::StrFormat("restride: zeros for input %d: %s%s [%s]\n", input,
                               absl::StrContains(message, quoted) ? "" : quoted + ": ", message,
                               reason);
}

Json BadSamples::AsJson() const {
  Json list = Json::array();
  for (const auto& [input, json] : by_input_) list.push_back(json);
  return list;
}

}  // namespace restride::cli
