#ifndef RESTRIDE_S3_HEDGING_H_
#define RESTRIDE_S3_HEDGING_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

namespace restride::internal::s3 {

// Decides when a request is so slow that a twin should be sent beside it. Twins are rationed, so
// that they add little to the bill, or to the load of a store that is slow for all. Not
// thread-safe.
class Hedging {
 public:
  using Clock = std::chrono::steady_clock;

  // For each request whose reply has begun.
  void NoteReply(Clock::time_point sent, Clock::time_point now) {
    last_answered_ = std::max(last_answered_, sent);
    ration_ = std::min(ration_ + kTwinsPerReply, kMostSaved);
    latencies_[count_++ % latencies_.size()] = now - sent;
    if (count_ > 32 && count_ % 32 != 0) return;
    auto sorted = latencies_;
    const auto size = static_cast<ptrdiff_t>(std::min(count_, sorted.size()));
    auto* const ninth_decile = sorted.begin() + (size * 9 / 10);
    std::nth_element(sorted.begin(), ninth_decile, sorted.begin() + size);
    slow_ = std::max<Clock::duration>(2 * *ninth_decile, kNeverSlow);
  }

  // Few healthy requests are silent for longer.
  Clock::duration slow() const { return slow_; }

  // Whether a request that has been silent since `heard` gets its twin now.
  bool Grants(Clock::time_point heard, Clock::time_point now) {
    // Until a later one has overtaken it, the whole store may have paused.
    if (ration_ < 1 || now - heard < (last_answered_ > heard ? slow_ : 4 * slow_)) return false;
    ration_ -= 1;
    return true;
  }

 private:
  static constexpr double kTwinsPerReply = 0.03;
  static constexpr double kMostSaved = 8;
  static constexpr std::chrono::milliseconds kNeverSlow{50};

  std::array<Clock::duration, 256> latencies_{};
  size_t count_ = 0;
  Clock::duration slow_ = std::chrono::milliseconds(250);
  Clock::time_point last_answered_;
  double ration_ = 2;
};

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_HEDGING_H_
