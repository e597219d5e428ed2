#include "s3/credentials.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <thread>
#include <tuple>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "base/mutex.h"
#include "s3/credential_sources.h"

namespace restride::internal::s3 {
namespace {

constexpr int kTriesAtStart = 3;
constexpr absl::Duration kRenewalMargin = absl::Minutes(15);
constexpr absl::Duration kLongestSleep = absl::Hours(24);

// Between tries. It doubles for as long as they bring nothing new.
constexpr absl::Duration kFirstRenewalPause = absl::Milliseconds(250);
constexpr absl::Duration kLongestRenewalPause = absl::Seconds(30);
constexpr absl::Duration kLongestPauseWhenRefused = absl::Seconds(2);

// After this, a refusal waits for another look at the source, whose keys may have been rotated.
constexpr absl::Duration kConfirmationLasts = absl::Seconds(10);

absl::StatusOr<Credentials> FetchUnexpired(const CredentialSource& source,
                                           const std::stop_token& stop) {
  absl::StatusOr<Credentials> fetched = source.fetch(stop);
  if (fetched.ok() && fetched->expiry <= absl::Now()) {
    fetched = Invalid("they expired at %s, unless this machine's clock is wrong",
                      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", fetched->expiry, absl::UTCTimeZone()));
  }
  return AnnotateResult(std::move(fetched), "credentials from " + source.name);
}

// A service may give the same ones until shortly before their end, so this halves what is left.
absl::Duration TimeToRenewal(const Credentials& credentials) {
  const absl::Duration left = credentials.expiry - absl::Now();
  return std::clamp(std::max(left - kRenewalMargin, left / 2), kFirstRenewalPause, kLongestSleep);
}

class RenewingKeeper final : public CredentialKeeper {
 public:
  RenewingKeeper(CredentialSource source, Credentials first, CredentialOptions options)
      : source_(std::move(source)),
        options_(std::move(options)),
        current_(std::make_shared<const Credentials>(std::move(first))) {
    if (source_.is_fixed) return;
    thread_ = std::jthread([this](const std::stop_token& stop) { KeepRenewing(stop); });
  }

  std::shared_ptr<const Credentials> Current() const override {
    const Lock lock(mutex_);
    return current_;
  }

  bool Refused(const std::shared_ptr<const Credentials>& credentials) override {
    if (source_.is_fixed) return false;
    const Lock lock(mutex_);
    if (credentials != current_) return true;
    if (!std::exchange(is_refused_, true)) changed_.notify_all();
    return !current_->token.empty() || absl::Now() > confirmed_at_ + kConfirmationLasts;
  }

  const std::string& source() const override { return source_.name; }

 private:
  void KeepRenewing(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] {
      const Lock lock(mutex_);
      changed_.notify_all();
    });
    absl::Duration pause = kFirstRenewalPause;
    while (AwaitTurn(pause, stop)) {
      const absl::StatusOr<Credentials> fetched = FetchUnexpired(source_, stop);
      if (stop.stop_requested()) return;
      pause = Take(fetched) ? kFirstRenewalPause : std::min(2 * pause, kLongestRenewalPause);
      if (options_.on_renewal) options_.on_renewal(fetched.status());
    }
  }

  // False at a stop.
  bool AwaitTurn(absl::Duration pause, const std::stop_token& stop) {
    const auto start = std::chrono::steady_clock::now();
    const Lock lock(mutex_);
    const absl::Duration planned = has_failed_ ? pause : TimeToRenewal(*current_);
    const absl::Duration hurried = std::min({planned, pause, kLongestPauseWhenRefused});
    while (!stop.stop_requested()) {
      const auto turn = start + absl::ToChronoNanoseconds(is_refused_ ? hurried : planned);
      if (!mutex_.WaitUntil(changed_, turn)) return true;
    }
    return false;
  }

  // Whether they are new.
  bool Take(const absl::StatusOr<Credentials>& fetched) {
    const auto parts = [](const Credentials& c) {
      return std::tie(c.key_id, c.secret, c.token, c.expiry);
    };
    const Lock lock(mutex_);
    const bool was_refused = std::exchange(is_refused_, false);
    has_failed_ = !fetched.ok();
    if (has_failed_) return false;
    const bool is_new = parts(*fetched) != parts(*current_);
    if (is_new) current_ = std::make_shared<const Credentials>(*fetched);
    confirmed_at_ = was_refused && !is_new ? absl::Now() : absl::InfinitePast();
    return is_new;
  }

  const CredentialSource source_;
  const CredentialOptions options_;
  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const Credentials> current_ ABSL_GUARDED_BY(mutex_);
  bool is_refused_ ABSL_GUARDED_BY(mutex_) = false;  // since the last try
  // When the source gave the same ones after a refusal.
  absl::Time confirmed_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  bool has_failed_ ABSL_GUARDED_BY(mutex_) = false;  // the last try
  std::jthread thread_;                              // last, so that it ends first
};

}  // namespace

absl::StatusOr<std::unique_ptr<CredentialKeeper>> CredentialKeeper::Start(
    const Settings& settings, CredentialOptions options) {
  ASSIGN_OR_RETURN(CredentialSource source, ChooseSource(settings, options));
  absl::StatusOr<Credentials> first = FetchUnexpired(source, {});
  for (int tries = 1; tries < kTriesAtStart && absl::IsUnavailable(first.status()); ++tries) {
    absl::SleepFor(tries * kFirstRenewalPause);
    first = FetchUnexpired(source, {});
  }
  RETURN_IF_ERROR(first.status());
  return std::make_unique<RenewingKeeper>(std::move(source), *std::move(first), std::move(options));
}

}  // namespace restride::internal::s3
