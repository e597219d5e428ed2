#include "server/admission/reservation.h"

#include "tests/support/testing.h"

namespace restride::server {
namespace {

class ReservationTest : public testing::Test {
 protected:
  static constexpr int64_t kMessage = 1000;
  static constexpr int64_t kSixteenth = 4 << 20;

  ReservationTest() {
    const Ticket ticket = admission_.TicketFor("a");
    memory_.Begin(ticket, *admission_.TakeReadingSlot(ticket, [] { return false; }), kMessage);
  }

  static Options SmallBudget() {
    Options options;
    options.memory_budget = 16 * kSixteenth;
    return options;
  }

  Admission admission_{SmallBudget()};
  Account account_;
  Reservation memory_{admission_, account_, [] { return false; }};
};

TEST_F(ReservationTest, TheSlotCoversALittleUntilSomethingTakesAWhile) {
  EXPECT_THAT(memory_.Grow(500), IsOk());
  EXPECT_EQ(admission_.reserved_bytes(), 0);
  EXPECT_THAT(memory_.Grow(0, 200), IsOk());
  EXPECT_EQ(admission_.reserved_bytes(), kMessage + 700);
  memory_.EndUnlessCommitted();
  EXPECT_EQ(admission_.reserved_bytes(), 0);
}

TEST_F(ReservationTest, ACommitKeepsJustWhatIsHeld) {
  EXPECT_THAT(memory_.Grow(10, 8 * kSixteenth), IsOk());
  EXPECT_TRUE(memory_.TryGrow(20));
  EXPECT_THAT(memory_.Commit(kSixteenth), IsOk());
  memory_.EndUnlessCommitted();
  EXPECT_EQ(admission_.reserved_bytes(), kMessage + 30 + kSixteenth);
  EXPECT_EQ(memory_.bytes(), admission_.reserved_bytes());
}

TEST_F(ReservationTest, ItNeverGrowsPastWhatOneCallMayHave) {
  EXPECT_THAT(memory_.Commit(14 * kSixteenth), IsOk());
  EXPECT_FALSE(memory_.TryGrow(kSixteenth));
  EXPECT_TRUE(memory_.TryGrow(kSixteenth - kMessage));
  EXPECT_EQ(admission_.reserved_bytes(), 15 * kSixteenth);
}

}  // namespace
}  // namespace restride::server
