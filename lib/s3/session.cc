#include "s3/session.h"

#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal::s3 {
namespace {

// The waiter's patience is with each stretch of this size. It is small, since a transfer may have
// only a hundredth of a slow link.
constexpr int64_t kBytesOfProgress = 16 << 10;

struct AbandonTransfer {
  void operator()(Transfer* /*same*/) const { transfer->Abandon(); }

  std::shared_ptr<Transfer> transfer;
};

}  // namespace

Pending<absl::StatusOr<Transfer::Result>> Session::Begin(std::shared_ptr<Transfer> transfer,
                                                         Need need) const {
  if (need == Need::kNow) ++stalls_;
  std::unique_ptr<Transfer, AbandonTransfer> wanted(transfer.get(), {transfer});
  dispatcher_.Submit(lane_, std::move(transfer), need == Need::kNow);
  return [this, wanted = std::move(wanted)]() mutable -> absl::StatusOr<Transfer::Result> {
    const auto awaited = std::move(wanted);
    RETURN_IF_ERROR(Await(*awaited));
    return awaited->TakeResult();
  };
}

absl::Status Session::Await(Transfer& transfer) const {
  using Clock = std::chrono::steady_clock;
  // Until it is its turn, the progress of those before it counts.
  const auto progress = [&] {
    return std::pair(transfer.was_asked() ? -1 : lane_->ended(),
                     transfer.bytes_received() / kBytesOfProgress);
  };
  std::pair<int64_t, int64_t> reached = progress();
  Clock::time_point since = Clock::now();
  std::optional<StandIn> stand_in;
  while (true) {
    if (waiter_.stop != nullptr) RETURN_IF_ERROR(waiter_.stop->Check());
    if (auto end = transfer.WaitUntil(Clock::now() + StandIn::kWorthwhileAfter)) return *end;
    const Clock::time_point now = Clock::now();
    if (const auto further = progress(); std::exchange(reached, further) != further) since = now;
    if (absl::FromChrono(now - since) >= waiter_.patience) break;
    if (!stand_in) stand_in.emplace();
  }
  const absl::Status setback = transfer.last_setback();
  return Error(Reason::kStorageTimeout, "storage has not answered for %s (--storage-timeout)%s%s",
               absl::FormatDuration(waiter_.patience), setback.ok() ? "" : "; at the last try, ",
               setback.message());
}

}  // namespace restride::internal::s3
