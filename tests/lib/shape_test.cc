#include "restride/shape.h"

#include "restride/dtype.h"
#include "tests/support/testing.h"

namespace restride {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(ShapeTest, ByteCountRefusesWhatCannotBeAddressed) {
  EXPECT_EQ(*ByteCount({Dtype::kComplex128, {}}), 16);
  EXPECT_EQ(*ByteCount({Dtype::kInt16, {int64_t{1} << 40, 0}}), 0);
  EXPECT_EQ(*ByteCount({Dtype::kUint8, {1 << 30, 1 << 30}}), int64_t{1} << 60);
  EXPECT_THAT(ByteCount({Dtype::kInt16, {1 << 30, 1 << 30}}), IsInvalid("overflows"));
  EXPECT_THAT(ByteCount({Dtype::kUint8, {INT64_MAX, 0, INT64_MAX}}), IsInvalid("overflows"));
  EXPECT_THAT(ByteCount({Dtype::kUint8, {2, -3}}), IsInvalid("extent -3"));
  EXPECT_THAT(ByteCount({Dtype::kUint8, Shape(33, 1)}), Fails("LIMIT_EXCEEDED", "32"));
}

TEST(ShapeTest, AxesAndPositionsCountFromEitherEnd) {
  EXPECT_THAT(*CanonicalAxes({-3, 2, 1}, 3), ElementsAre(0, 2, 1));
  EXPECT_THAT(CanonicalAxes({0, -1}, 1), IsInvalid("axis 0 twice"));
  for (const int64_t axis : {int64_t{3}, int64_t{-4}, INT64_MIN, INT64_MAX, int64_t{1} << 32}) {
    EXPECT_THAT(CanonicalAxis(axis, 3), IsInvalid("-3 to 2"));
  }
  EXPECT_THAT(CanonicalAxis(0, 0), IsInvalid("no axes"));
  EXPECT_EQ(*CanonicalPosition(-1, 3), 3);
  EXPECT_EQ(*CanonicalPosition(-4, 3), 0);
  EXPECT_EQ(*CanonicalPosition(0, 0), 0);
  EXPECT_THAT(CanonicalPosition(4, 3), IsInvalid("-4 to 3"));
}

TEST(ShapeTest, DropsAndSwapsAxes) {
  EXPECT_THAT(*DropAxes({2, 3, 4, 5}, {-1, 1}), ElementsAre(2, 4));
  EXPECT_THAT(DropAxes({2, 3}, {2}), IsInvalid("out of range"));
  EXPECT_THAT(*SwapAxesPermutation(-1, 1, 4), ElementsAre(0, 3, 2, 1));
  EXPECT_THAT(*SwapAxesPermutation(1, -1, 2), ElementsAre(0, 1));
  EXPECT_THAT(SwapAxesPermutation(0, 2, 2), IsInvalid("second: axis 2"));
}

TEST(ShapeTest, Broadcasts) {
  EXPECT_THAT(*BroadcastShapes({}), IsEmpty());
  EXPECT_THAT(*BroadcastShapes({{8, 1, 6}, {7, 1}, {}}), ElementsAre(8, 7, 6));
  EXPECT_THAT(*BroadcastShapes({{2, 0}, {2, 1}}), ElementsAre(2, 0));
  EXPECT_THAT(BroadcastShapes({{1}, {5, 0}, {2}}),
              IsInvalid("[5, 0] and [2] do not broadcast: on axis -1"));
  EXPECT_THAT(BroadcastShapes({{INT64_MAX, 1}, {INT64_MAX}}), IsInvalid("overflows"));
}

TEST(DtypeTest, ParsesItsOwnNamesAndTheCommonOnes) {
  for (const Dtype dtype : AllDtypes()) EXPECT_EQ(*ParseDtype(DtypeName(dtype)), dtype);
  EXPECT_EQ(*ParseDtype(" Half"), Dtype::kFloat16);
  EXPECT_EQ(*ParseDtype("BF16"), Dtype::kBfloat16);
  for (const char* ambiguous : {"", "float", "int", "u8"}) {
    EXPECT_THAT(ParseDtype(ambiguous), IsInvalid("float32"));
  }
}

}  // namespace
}  // namespace restride
