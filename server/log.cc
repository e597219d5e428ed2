#include "server/log.h"

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace restride::server {

Log::Log(const Options& options)
    : json_(options.log_format == "json"),
      logger_(std::make_shared<spdlog::logger>("restride",
                                               std::make_shared<spdlog::sinks::stderr_sink_mt>())) {
  logger_->set_level(spdlog::level::from_str(options.log_level));
  logger_->set_pattern(
      json_ ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})" : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
      spdlog::pattern_time_type::utc);
}

std::string Log::Format(std::string_view event, const Fields& fields) const {
  using Json = nlohmann::json;
  std::string line = json_ ? absl::StrFormat(R"("event":"%s")", event) : std::string(event);
  for (const auto& [key, value] : fields) {
    const std::string text = std::visit([](const auto& v) { return Json(v); }, value)
                                 .dump(-1, ' ', true, Json::error_handler_t::replace);
    line +=
        json_ ? absl::StrFormat(R"(,"%s":%s)", key, text) : absl::StrFormat(" %s=%s", key, text);
  }
  return line;
}

void Log::Info(std::string_view event, const Fields& fields) const {
  if (logger_->should_log(spdlog::level::info)) logger_->info(Format(event, fields));
}

void Log::Warning(std::string_view event, const Fields& fields) const {
  logger_->warn(Format(event, fields));
}

void Log::Error(std::string_view event, const Fields& fields) const {
  logger_->error(Format(event, fields));
}

}  // namespace restride::server
