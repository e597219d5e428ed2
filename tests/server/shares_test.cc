#include "server/admission/shares.h"

#include <atomic>
#include <future>
#include <random>
#include <thread>
#include <vector>

#include "tests/support/testing.h"

namespace restride::server {
namespace {

class SharesTest : public testing::Test {
 protected:
  Permit Try(size_t client, int64_t amount) {
    return shares_.TryTake({{client, arrivals_++}, amount});
  }

  // Returns once it is in the queue.
  std::future<Permit> Enqueue(size_t client, int64_t amount) {
    const int64_t before = shares_.waiting();
    auto permit = std::async(std::launch::async, [=, this, arrival = arrivals_++] {
      return shares_.Take({{client, arrival}, amount}, absl::Hours(1),
                          [this] { return cancelled_.load(); });
    });
    while (shares_.waiting() == before) std::this_thread::yield();
    return permit;
  }

  Shares shares_{116, 16};
  std::atomic<int64_t> arrivals_ = 0;
  std::atomic<bool> cancelled_ = false;
};

TEST_F(SharesTest, AClientAloneMayHaveAllButTheReserve) {
  const Permit all = Try(1, 100);
  EXPECT_TRUE(all);
  EXPECT_FALSE(Try(1, 1));
  EXPECT_EQ(shares_.used(), 100);
}

TEST_F(SharesTest, NoFewClientsUseUpTheReserve) {
  std::vector<Permit> held;
  for (size_t client = 1; client <= 3; ++client) {
    while (Permit permit = Try(client, 2)) held.push_back(std::move(permit));
  }
  EXPECT_EQ(shares_.used(), 100 + 8 + 4);
  EXPECT_TRUE(Try(4, 2));
}

TEST_F(SharesTest, WhoeverHoldsLeastGoesFirstUntilTheyAreEqual) {
  std::vector<Permit> held(5);
  for (Permit& permit : held) permit = Try(1, 20);
  std::vector<std::future<Permit>> waiters;
  for (const size_t client : {1, 1, 1, 2, 2, 2, 2}) waiters.push_back(Enqueue(client, 20));
  held.resize(1);
  cancelled_ = true;
  std::vector<bool> granted;
  granted.reserve(waiters.size());
  for (auto& waiter : waiters) granted.push_back(held.emplace_back(waiter.get()) != nullptr);
  EXPECT_THAT(granted, testing::ElementsAre(true, true, false, true, true, false, false));
}

TEST_F(SharesTest, SmallerCallsPassALargeOneUntilTheyAreAllThatIsInItsWay) {
  for (const size_t other : {1, 2}) {
    const Permit its_own = Try(1, 2);
    Permit earlier = Try(3, 30);
    std::future<Permit> large = Enqueue(1, 90);
    Permit passing = Try(other, 20);
    EXPECT_TRUE(passing);
    earlier.reset();
    EXPECT_FALSE(Try(other, 20));
    EXPECT_TRUE(Try(4, 1));  // of the reserve
    passing.reset();
    EXPECT_TRUE(large.get());
  }
}

TEST_F(SharesTest, AClientThatHoldsMoreDoesNotPass) {
  const Permit most = Try(1, 70);
  std::future<Permit> modest = Enqueue(2, 40);
  EXPECT_FALSE(Try(1, 10));
  cancelled_ = true;
  EXPECT_FALSE(modest.get());
  EXPECT_TRUE(Try(1, 10));
}

TEST_F(SharesTest, ACallThatGrowsKeepsItsPlace) {
  const Ticket ticket{1, arrivals_++};
  Permit first = shares_.TryTake({ticket, 50});
  std::future<Permit> later = Enqueue(2, 60);
  Permit grown =
      shares_.Take({ticket, 70}, absl::ZeroDuration(), [] { return false; }, std::move(first));
  EXPECT_TRUE(grown);
  EXPECT_EQ(shares_.used(), 70);
  grown.reset();
  EXPECT_TRUE(later.get());
}

TEST_F(SharesTest, EveryCallGetsItsTurnWithinTheCapacity) {
  std::atomic<int64_t> in_use = 0;
  std::vector<std::jthread> threads;
  constexpr size_t kThreads = 8;
  threads.reserve(kThreads);
  for (size_t seed = 0; seed < kThreads; ++seed) {
    threads.emplace_back([&, seed] {
      std::minstd_rand random(seed + 1);
      for (int i = 0; i < 300; ++i) {
        const auto amount = static_cast<int64_t>(1 + (random() % (i % 2 == 0 ? 100 : 8)));
        const bool patient = i % 3 != 0;
        const Permit permit =
            shares_.Take({{seed % 3, arrivals_++}, amount},
                         patient ? absl::Minutes(1) : absl::Microseconds(i), [] { return false; });
        ASSERT_TRUE(permit || !patient);
        if (!permit) continue;
        EXPECT_LE(in_use += amount, 116);
        std::this_thread::yield();
        in_use -= amount;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(shares_.used() + shares_.waiting(), 0);
}

}  // namespace
}  // namespace restride::server
