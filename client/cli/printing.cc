#include "client/cli/printing.h"

#include <unistd.h>

#include <iostream>

#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/streams.h"

namespace restride::cli {
namespace {

// A service in this process keeps no log to look the id up in.
std::string LoggedRequestId(const Arguments& arguments, const absl::Status& status) {
  return arguments.server.empty() ? "" : ErrorRequestId(status);
}

void PrintErrorObject(const Arguments& arguments, const absl::Status& status) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const Json error = {{"code", absl::StatusCodeToString(status.code())},
                      {"reason", or_null(ErrorReason(status))},
                      {"message", std::string(status.message())},
                      {"request_id", or_null(LoggedRequestId(arguments, status))}};
  Print(arguments, {{"error", error}}, "").IgnoreError();
}

}  // namespace

absl::Status PrintText(const std::string& text) {
  return internal::Annotate(WriteAll(STDOUT_FILENO, text), "cannot write to standard output");
}

absl::Status Print(const Arguments& arguments, const Json& json, const std::string& text) {
  const std::string printed =
      arguments.json ? json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n" : text;
  if (!SharesStandardOutput(arguments.output)) return PrintText(printed);
  if (arguments.json) std::cerr << printed;
  return absl::OkStatus();
}

void PrintFailure(const Arguments& arguments, const absl::Status& status) {
  const std::string reason = ErrorReason(status);
  const std::string id = LoggedRequestId(arguments, status);
  // In one write, since the commands of a pipeline tend to fail together.
  std::cerr << absl::StrFormat("restride: %s: %s%s%s\n", absl::StatusCodeToString(status.code()),
                               status.message(),
                               id.empty() ? "" : " (request " + internal::Quoted(id) + ")",
                               reason.empty() ? "" : " [" + reason + "]");
  PrintErrorObject(arguments, status);
}

void PrintBadUsage(const Arguments& arguments, const absl::Status& status,
                   const std::string& advice) {
  std::cerr << absl::StrFormat("restride: %s\n%s", status.message(), advice);
  PrintErrorObject(arguments, status);
}

std::string AsLines(const Json& json) {
  std::string text;
  for (const auto& [key, value] : json.items()) {
    std::string shown = value.is_string() ? value.get<std::string>() : value.dump();
    if (value.is_array()) shown = "[" + absl::StrJoin(value.get<Shape>(), ", ") + "]";
    absl::StrAppendFormat(&text, "%s: %s\n", key, shown);
  }
  return text;
}

}  // namespace restride::cli
