#include "storage/waiter.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "restride/thread_pool.h"
#include "storage/file.h"
#include "tests/support/testing.h"

namespace restride::internal {
namespace {

// Blocks its operations until it ends.
class StalledDisk {
 public:
  ~StalledDisk() { recovery_.set_value(); }

  absl::Status Read(const Waiter& waiter) const {
    const auto read = [recovered = recovered_, begun = begun_]() -> absl::StatusOr<int> {
      ++*begun;
      recovered.wait();
      return 0;
    };
    return waiter.Await<int>(read).status();
  }

  int begun() const { return *begun_; }

 private:
  std::promise<void> recovery_;
  std::shared_future<void> recovered_ = recovery_.get_future().share();
  std::shared_ptr<std::atomic<int>> begun_ = std::make_shared<std::atomic<int>>();
};

TEST(WaiterTest, WalksAwayAtAStopOrAtTheEndOfItsPatience) {
  const StalledDisk disk;
  EXPECT_THAT(disk.Read({.patience = absl::Milliseconds(1)}), Fails("STORAGE_TIMEOUT", "for 1ms"));
  const StopToken stop(
      [&] { return disk.begun() < 2 ? absl::OkStatus() : absl::CancelledError(); });
  EXPECT_TRUE(absl::IsCancelled(disk.Read({.stop = &stop})));
}

TEST(WaiterTest, AClientWhoseReadsAllBlockLeavesThreadsForAnother) {
  const StalledDisk disk;
  const Waiter greedy{.patience = absl::Milliseconds(1), .client = 1};
  std::vector<std::jthread> threads(16);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 17; ++i) EXPECT_FALSE(disk.Read(greedy).ok());
    });
  }
  threads.clear();
  EXPECT_THAT(disk.Read(greedy), Fails("STORAGE_TIMEOUT", "hold all the threads"));
  EXPECT_EQ(Waiter{.client = 2}.Await<int>([] { return 7; }).value_or(0), 7);
}

TEST(WaiterTest, AThreadOfAPoolThatWaitsHasAStandIn) {
  ThreadPool pool(2);
  const StalledDisk disk;
  std::atomic<bool> over = false;
  const StopToken stop([&] { return over ? absl::CancelledError() : absl::OkStatus(); });
  const std::jthread stalled_call([&] {
    pool.ParallelFor(2, [&](int64_t) { EXPECT_FALSE(disk.Read({.stop = &stop}).ok()); });
  });
  while (disk.begun() < 2) std::this_thread::yield();
  std::latch both_run(2);
  pool.ParallelFor(2, [&](int64_t) { both_run.arrive_and_wait(); });
  over = true;
}

// A read past the end is never answered at once, whatever the page cache holds.
TEST(PaceTest, AFewWaitsAmongManyQuickReadsDoNotMakeStorageSlow) {
  const auto descriptor =
      std::make_shared<const Descriptor>(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  const FileState state = StateOf(*descriptor).value();
  std::byte byte{};
  ASSERT_EQ(pread(descriptor->get(), &byte, 1, 0), 1);
  if (const iovec one{&byte, 1}; preadv2(descriptor->get(), &one, 1, 0, RWF_NOWAIT) != 1) {
    GTEST_SKIP() << "this file system cannot tell what it has in memory";
  }
  const auto waits_until_slow = [&](int quick_reads) {
    const auto pace = std::make_shared<const Pace>(Waiter());
    const File file(descriptor, state, pace, true);
    for (int i = 0; i < quick_reads; ++i) EXPECT_TRUE(file.ReadAt(0, {&byte, 1}).ok());
    int waits = 0;
    for (; !pace->waits() && waits < 100; ++waits) {
      EXPECT_THAT(file.ReadAt(state.size, {&byte, 1}), Fails("SOURCE_CHANGED", "cut short"));
    }
    return waits;
  };
  EXPECT_EQ(waits_until_slow(0), 1);
  EXPECT_EQ(waits_until_slow(16), 1);
  EXPECT_EQ(waits_until_slow(64), 5);
  EXPECT_EQ(waits_until_slow(2560), 15);
}

}  // namespace
}  // namespace restride::internal
