// The arithmetic of the steps that move pixels, which is torchvision's.
#ifndef RESTRIDE_RECIPES_GEOMETRY_H_
#define RESTRIDE_RECIPES_GEOMETRY_H_

#include <array>
#include <cstdint>
#include <optional>

#include "recipes/numbers.h"
#include "restride/v1/recipe.pb.h"

namespace restride::recipes {

// The most pixels on a side, before and after each step.
inline constexpr int64_t kLongestSide = int64_t{1} << 30;

struct Size {
  int64_t height;
  int64_t width;

  bool operator==(const Size&) const = default;
};

// Pixels of a picture. They may reach outside it.
struct Rectangle {
  int64_t top;
  int64_t left;
  Size size;
};

// An affine map of (x, y), row-major.
struct Affine {
  std::array<double, 6> m = {1, 0, 0, 0, 1, 0};

  // This map and then the other.
  Affine Then(const Affine& next) const;
  bool operator==(const Affine&) const = default;
};

struct Motion {
  Affine forward;   // from the picture to the result
  Affine backward;  // and back
  Size size;        // of the result
};

inline Size SizeOf(const v1::Size& size) { return {size.height(), size.width()}; }

// All of these take steps that have been checked, and sides of 1 to kLongestSide.

Size Resized(Size picture, const v1::ResizeStep& step, Dice& dice);
Rectangle Middle(Size picture, const v1::CenterCropStep& step);
Rectangle Padded(Size picture, const v1::PadStep& step);
Rectangle Anywhere(Size picture, Size box, Dice& dice);  // which fits
Rectangle DrawCrop(Size picture, const v1::RandomResizedCropStep& step, Dice& dice);
std::optional<Rectangle> DrawErasure(Size picture, const v1::EraseStep& step, int64_t boxes,
                                     Dice& dice);
Motion DrawMotion(Size picture, const v1::AffineStep& step, Dice& dice);

}  // namespace restride::recipes

#endif  // RESTRIDE_RECIPES_GEOMETRY_H_
