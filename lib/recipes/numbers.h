// Where chance comes from. Every bit of it is part of the contract.
#ifndef RESTRIDE_RECIPES_NUMBERS_H_
#define RESTRIDE_RECIPES_NUMBERS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "restride/v1/recipe.pb.h"

namespace restride::recipes {

// A stream of draws, each of which is a function of a key and of its own number.
class Dice {
 public:
  explicit Dice(uint64_t seed);

  // Another stream, which owes nothing to what this one has drawn.
  Dice For(uint64_t place) const;

  uint64_t Bits();
  double Fraction();           // from 0 up to 1
  int64_t Below(int64_t end);  // from 0 up to `end`, which is positive
  double Gaussian();

  // These are for messages that have been checked.
  double Uniform(const v1::Interval& interval);
  double LogUniform(const v1::Interval& interval);
  double Draw(const v1::Amount& number);

 private:
  uint64_t key_;
  uint64_t count_ = 0;
};

// Larger numbers mean nothing for a picture, and so every draw fits an integer.
inline constexpr double kLargestNumber = 1 << 30;

struct Bounds {
  double low = -kLargestNumber;
  double high = kLargestNumber;
};

// These fail unless the message is valid, and all that it can give is allowed.
absl::Status Check(double value, Bounds allowed);
absl::Status Check(const v1::Interval& interval, Bounds allowed);
absl::Status Check(const v1::Amount& number, Bounds allowed);

// The least and the most that a valid number can be.
Bounds BoundsOf(const v1::Amount& number);

}  // namespace restride::recipes

#endif  // RESTRIDE_RECIPES_NUMBERS_H_
