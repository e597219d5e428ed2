#ifndef RESTRIDE_BASE_METER_H_
#define RESTRIDE_BASE_METER_H_

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace restride::internal {

// Is told of memory that planning is about to hold, and may refuse it or call the work off.
using Meter = absl::FunctionRef<absl::Status(int64_t bytes)>;

inline absl::Status Unmetered(int64_t /*bytes*/) { return absl::OkStatus(); }

// For trials, each of which gives its memory back before the next: only the largest is charged for.
class TrialMeter {
 public:
  explicit TrialMeter(Meter meter) : meter_(meter) {}

  void BeginTrial() { held_ = 0; }

  absl::Status operator()(int64_t bytes) const {
    held_ += bytes;
    const int64_t more = std::max<int64_t>(held_ - charged_, 0);
    charged_ += more;
    return meter_(more);
  }

 private:
  const Meter meter_;
  mutable int64_t held_ = 0;
  mutable int64_t charged_ = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_BASE_METER_H_
