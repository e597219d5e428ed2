#include "server/admission/admission.h"

#include <atomic>
#include <future>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "server/admission/watchdog.h"
#include "tests/support/testing.h"

namespace restride::server {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr absl::Duration kLong = absl::Hours(1);

bool Never() { return false; }

void WaitUntil(absl::FunctionRef<bool()> condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

Options Budget(int64_t bytes, absl::Duration queue_timeout) {
  Options options;
  options.memory_budget = bytes;
  options.queue_timeout = queue_timeout;
  return options;
}

absl::StatusOr<Permit> Reserve(Admission& admission, int64_t bytes, int64_t held_bytes = 0,
                               const char* client = "a") {
  return admission.Reserve(admission.TicketFor(client), bytes, held_bytes, nullptr, Never);
}

absl::StatusOr<Permit> TakeSlot(Admission& admission, const char* client) {
  return admission.TakeReadingSlot(admission.TicketFor(client), Never);
}

TEST(AdmissionTest, TellsNeverFromNotNow) {
  Admission admission(Budget(64 * kMiB, absl::Milliseconds(1)));
  EXPECT_THAT(Reserve(admission, 61 * kMiB), Fails("OVER_MEMORY_BUDGET", "--memory-budget"));
  const auto all = Reserve(admission, 60 * kMiB);
  ASSERT_THAT(all, IsOk());
  EXPECT_THAT(Reserve(admission, 4096), Fails("BUSY", "try again"));
  EXPECT_THAT(Reserve(admission, 4096, 0, "b"), IsOk());
  EXPECT_EQ(admission.reserved_bytes(), 60 * kMiB);
}

TEST(AdmissionTest, TheQueueHoldsOneLargeRequestAndRefusesMoreAtOnce) {
  Admission admission(Budget(64 * kMiB, kLong));
  Permit all = *Reserve(admission, 60 * kMiB);
  auto first =
      std::async(std::launch::async, [&] { return Reserve(admission, 16 * kMiB, 15 * kMiB); });
  WaitUntil([&] { return admission.waiting_bytes() > 0; });
  EXPECT_THAT(Reserve(admission, 16 * kMiB, 15 * kMiB), Fails("BUSY", ""));
  all.reset();
  EXPECT_THAT(first.get(), IsOk());
}

TEST(AdmissionTest, KeepsAReadingSlotForAClientWithoutOneAndTheLastForASmallSender) {
  Admission admission(Budget(64 * kMiB, absl::ZeroDuration()));
  const Permit first = *TakeSlot(admission, "a");
  const Permit second = *TakeSlot(admission, "a");
  EXPECT_THAT(TakeSlot(admission, "a"), Fails("BUSY", "reading"));
  const auto kept = TakeSlot(admission, "b");
  EXPECT_THAT(kept, IsOk());
  EXPECT_THAT(TakeSlot(admission, "c"), Fails("BUSY", "reading"));
  admission.RecordRequest(admission.TicketFor("small"), 4096);
  EXPECT_THAT(TakeSlot(admission, "small"), IsOk());
}

TEST(AdmissionTest, ReadsSmallSendersFirstThenTheNewestOfTheUnknown) {
  Admission admission(Budget(64 * kMiB, kLong));
  admission.RecordRequest(admission.TicketFor("small"), 4096);
  admission.RecordRequest(admission.TicketFor("large"), 15 * kMiB);
  admission.RecordRequest(admission.TicketFor("last"), 4096);
  std::vector<Permit> slots;
  for (const char* client : {"x", "y", "z", "last"}) slots.push_back(*TakeSlot(admission, client));
  ASSERT_THAT(admission.TakeReadingSlot(admission.TicketFor("retrying"), [] { return true; }),
              Fails("BUSY", ""));

  std::vector<std::string> served;  // the one free slot guards it
  std::atomic<int> queued = 0;
  std::vector<std::jthread> calls;
  for (const char* client : {"large", "new", "small", "newer", "retrying"}) {
    calls.emplace_back([&, client] {
      bool polled = false;  // which happens only in the queue
      const auto slot = admission.TakeReadingSlot(admission.TicketFor(client), [&] {
        if (!std::exchange(polled, true)) ++queued;
        return false;
      });
      served.emplace_back(client);
    });
    WaitUntil([&] { return queued == std::ssize(calls); });
  }
  slots.front().reset();
  calls.clear();
  EXPECT_THAT(served, testing::ElementsAre("small", "newer", "new", "large", "retrying"));
}

TEST(AdmissionTest, OnlyAClientBelowItsShareWaitsToEnter) {
  Options options = Budget(64 * kMiB, kLong);
  options.max_calls = 4;
  Admission admission(options);
  const auto enter = [&](const char* client) {
    return admission.Enter(admission.TicketFor(client), Never);
  };
  std::vector<Permit> calls;
  for (const char* client : {"a", "a", "a", "b"}) calls.push_back(*enter(client));
  EXPECT_THAT(enter("a"), Fails("BUSY", "--max-calls"));
  std::atomic<bool> queued = false;
  auto owed = std::async(std::launch::async, [&] {
    return admission.Enter(admission.TicketFor("c"), [&] { return !(queued = true); });
  });
  WaitUntil([&] { return queued.load(); });
  calls.front().reset();
  EXPECT_THAT(enter("a"), Fails("BUSY", "--max-calls"));
  EXPECT_THAT(owed.get(), IsOk());
}

TEST(WatchdogTest, EvictsAPeerThatTricklesButNotOneThatMovesData) {
  Options options;
  options.stall_timeout = absl::Milliseconds(300);
  Admission admission(options);
  Watchdog watchdog(options, admission);
  std::atomic<int> evictions = 0;
  Watchdog::Watch trickling(watchdog, [&] { ++evictions; });
  Watchdog::Watch flowing(watchdog, [] {});
  const Watchdog::Watch computing(watchdog, [] {});
  // Both wait all the time, and for longer than the timeout: only earned credit tells them apart.
  const absl::Time end = absl::Now() + (2 * options.stall_timeout);
  while (!trickling.evicted() || absl::Now() < end) {
    trickling.BeginWait();
    flowing.BeginWait();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    flowing.EndWait(kMiB);
    trickling.EndWait(1);
  }
  EXPECT_EQ(evictions, 1);
  EXPECT_FALSE(flowing.evicted() || computing.evicted());
}

TEST(WatchdogTest, OnlyASilentCallHasAHeartbeatAndABlockedOneIsEvictedInTheEnd) {
  Options options;
  options.stall_timeout = absl::Milliseconds(150);
  Admission admission(options);
  Watchdog watchdog(options, admission);
  std::atomic<bool> evicted = false;
  std::atomic<int> beats = 0;
  Watchdog::Watch silent(watchdog, [&] { evicted = true; });
  Watchdog::Watch talking(watchdog, [] {});
  const auto now = Watchdog::Clock::now();
  const Watchdog::Heartbeat unused(talking, now + std::chrono::hours(1), [] { ADD_FAILURE(); });
  {
    const Watchdog::Heartbeat heartbeat(silent, now, [&] {
      if (++beats == 5) WaitUntil([&] { return evicted.load(); });
    });
    WaitUntil([&] { return beats == 5; });
    EXPECT_FALSE(silent.evicted());
  }
  EXPECT_TRUE(silent.evicted());
  EXPECT_EQ(beats, 5);
}

TEST(WatchdogTest, ASlowSenderGivesUpItsSlotForMemory) {
  const Options options = Budget(128 * kMiB, kLong);
  Admission admission(options);
  Watchdog watchdog(options, admission);
  Permit slot = *TakeSlot(admission, "a");
  const auto other_slot = TakeSlot(admission, "a");
  Watchdog::Watch watch(watchdog, [] {});
  watch.BeginWait(&slot);
  EXPECT_THAT(TakeSlot(admission, "a"), IsOk());
  watch.EndWait(0);
  EXPECT_FALSE(watch.evicted());
  EXPECT_EQ(admission.reserved_bytes(), options.max_message_size);
}

}  // namespace
}  // namespace restride::server
