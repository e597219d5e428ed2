#include "server/reloader.h"

#include <utility>

#include "base/errors.h"

namespace restride::server {

Reloader::Reloader(std::string flag, Read read, Apply apply, Log log, Metrics* metrics,
                   const std::string& content)
    : flag_(std::move(flag)),
      read_(std::move(read)),
      apply_(std::move(apply)),
      log_(std::move(log)),
      metrics_(metrics),
      seen_(content),
      handled_(content) {}

absl::StatusOr<Reloader> Reloader::Start(std::string flag, Read read, Apply apply, const Log& log,
                                         Metrics* metrics) {
  ASSIGN_OR_ANNOTATE(const std::string content, read(), "--" + flag);
  RETURN_IF_ERROR(internal::Annotate(apply(content), "--" + flag));
  if (metrics != nullptr) metrics->SetReloadFailing(flag, false);
  return Reloader(std::move(flag), std::move(read), std::move(apply), log, metrics, content);
}

void Reloader::Poll() {
  const absl::StatusOr<std::string> content = read_();
  if (content.ok()) {
    if (std::exchange(polls_unreadable_, 0) > 1) handled_ = absl::NotFoundError("");
  } else if (!absl::IsUnavailable(content.status())) {
    ++polls_unreadable_;
  }
  if (std::exchange(seen_, content) != content || content == handled_) return;
  const absl::Status status = content.ok() ? apply_(*content) : content.status();
  if (absl::IsUnavailable(status)) return;  // a lack of descriptors says nothing of the file
  handled_ = content;
  if (metrics_ != nullptr) metrics_->SetReloadFailing(flag_, !status.ok());
  if (status.ok()) return log_.Info("reloaded", {{"flag", flag_}});
  log_.Warning("not reloaded", {{"flag", flag_}, {"cause", std::string(status.message())}});
}

}  // namespace restride::server
