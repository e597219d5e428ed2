#ifndef RESTRIDE_SERVER_LOG_H_
#define RESTRIDE_SERVER_LOG_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "server/options.h"

namespace spdlog {
class logger;
}  // namespace spdlog

namespace restride::server {

// Writes one line for each event to standard error, as text or JSON. Values are quoted and escaped
// in both, so no client's text can start a line or forge a field. Thread-safe.
class Log {
 public:
  using Fields = std::vector<std::pair<const char*, std::variant<std::string, int64_t>>>;

  explicit Log(const Options& options);

  // `event` is the program's own text.
  void Info(std::string_view event, const Fields& fields = {}) const;
  void Warning(std::string_view event, const Fields& fields = {}) const;
  void Error(std::string_view event, const Fields& fields = {}) const;

 private:
  std::string Format(std::string_view event, const Fields& fields) const;

  bool json_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_LOG_H_
