#include "recipes/geometry.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/portable_math.h"
#include "ops/spatial.h"

namespace restride::recipes {
namespace {

using internal::portable::CosDegrees;
using internal::portable::SinDegrees;

constexpr int kTries = 10;

// Halves go to even, as in Python. What is far too long stays too long.
int64_t Rounded(double length) {
  return static_cast<int64_t>(std::nearbyint(std::min(length, 2.0 * kLongestSide)));
}

double Area(Size size) { return static_cast<double>(size.height * size.width); }

// The longer and the shorter side, if `ratio` is above 1.
std::pair<int64_t, int64_t> DrawSides(double area, const v1::Interval& ratio, Dice& dice) {
  const double drawn = dice.LogUniform(ratio);
  return {Rounded(std::sqrt(area * drawn)), Rounded(std::sqrt(area / drawn))};
}

double DrawShift(const v1::Amount& number, v1::ShiftUnit unit, int64_t side, Dice& dice) {
  const double shift = dice.Draw(number);
  if (unit == v1::SHIFT_UNIT_UNSPECIFIED) return shift;
  const double pixels = shift * static_cast<double>(side);
  if (unit == v1::SHIFT_UNIT_SIDE_ROUNDED) return std::nearbyint(pixels);
  return unit == v1::SHIFT_UNIT_SIDE_TRUNCATED ? std::trunc(pixels) : pixels;
}

double DrawSlope(const v1::Amount& number, bool in_degrees, Dice& dice) {
  const double shear = dice.Draw(number);
  return in_degrees ? SinDegrees(shear) / CosDegrees(shear) : shear;
}

Affine Shift(double x, double y) { return {{1, 0, x, 0, 1, y}}; }

// The whole pixels that one row of the map spreads the picture over.
int64_t Spread(Size picture, const double* row, bool turns_about_middle) {
  const double across = row[0] * static_cast<double>(picture.width);
  const double down = row[1] * static_cast<double>(picture.height);
  const double low = row[2] + std::min(across, 0.0) + std::min(down, 0.0);
  const double span = std::abs(across) + std::abs(down);
  // A right angle leaves no border, even if the middle lies between two pixels.
  if (turns_about_middle && span == std::round(span)) return Rounded(span);
  return Rounded(std::ceil(low + span) - std::floor(low));
}

}  // namespace

Affine Affine::Then(const Affine& next) const {
  const auto& n = next.m;
  return {{(n[0] * m[0]) + (n[1] * m[3]), (n[0] * m[1]) + (n[1] * m[4]),
           (n[0] * m[2]) + (n[1] * m[5]) + n[2], (n[3] * m[0]) + (n[4] * m[3]),
           (n[3] * m[1]) + (n[4] * m[4]), (n[3] * m[2]) + (n[4] * m[5]) + n[5]}};
}

Size Resized(Size picture, const v1::ResizeStep& step, Dice& dice) {
  if (step.has_size()) return SizeOf(step.size());
  int64_t shorter = std::min(picture.height, picture.width);
  int64_t longer = std::max(picture.height, picture.width);
  if (step.has_shorter()) {
    const auto drawn = static_cast<int64_t>(dice.Draw(step.shorter()));
    longer = drawn * longer / shorter;
    shorter = drawn;
  }
  if (step.has_longer() && (longer > step.longer() || !step.has_shorter())) {
    shorter = step.longer() * shorter / longer;
    longer = step.longer();
  }
  return picture.width <= picture.height ? Size{longer, shorter} : Size{shorter, longer};
}

Rectangle Middle(Size picture, const v1::CenterCropStep& step) {
  const Size kept = SizeOf(step.size());
  const auto start = [&step](int64_t extent, int64_t side) {
    return step.round_down() ? (extent - side) >> 1 : internal::StartOfMiddle(extent, side);
  };
  return {start(picture.height, kept.height), start(picture.width, kept.width), kept};
}

Rectangle Padded(Size picture, const v1::PadStep& step) {
  return {
      -step.top(),
      -step.left(),
      {step.top() + picture.height + step.bottom(), step.left() + picture.width + step.right()}};
}

Rectangle Anywhere(Size picture, Size box, Dice& dice) {
  const int64_t top = dice.Below(picture.height - box.height + 1);
  return {top, dice.Below(picture.width - box.width + 1), box};
}

Rectangle DrawCrop(Size picture, const v1::RandomResizedCropStep& step, Dice& dice) {
  for (int i = 0; i < kTries; ++i) {
    const double area = Area(picture) * dice.Uniform(step.area());
    const auto [width, height] = DrawSides(area, step.ratio(), dice);
    if (width > 0 && width <= picture.width && height > 0 && height <= picture.height) {
      return Anywhere(picture, {height, width}, dice);
    }
  }
  const auto height = static_cast<double>(picture.height);
  const auto width = static_cast<double>(picture.width);
  Size box = picture;
  if (width / height < step.ratio().low()) {
    box.height = std::max<int64_t>(Rounded(width / step.ratio().low()), 1);
  } else if (width / height > step.ratio().high()) {
    box.width = std::max<int64_t>(Rounded(height * step.ratio().high()), 1);
  }
  return {(picture.height - box.height) / 2, (picture.width - box.width) / 2, box};
}

std::optional<Rectangle> DrawErasure(Size picture, const v1::EraseStep& step, int64_t boxes,
                                     Dice& dice) {
  for (int i = 0; i < kTries; ++i) {
    const double area = Area(picture) * dice.Uniform(step.area()) / static_cast<double>(boxes);
    const auto [height, width] = DrawSides(area, step.ratio(), dice);
    if (height < picture.height && width < picture.width) {
      return Anywhere(picture, {height, width}, dice);
    }
  }
  return std::nullopt;
}

Motion DrawMotion(Size picture, const v1::AffineStep& step, Dice& dice) {
  const double degrees = dice.Draw(step.degrees());
  const double shift_x = DrawShift(step.shift_x(), step.shift_unit(), picture.width, dice);
  const double shift_y = DrawShift(step.shift_y(), step.shift_unit(), picture.height, dice);
  const double scale = step.has_scale() ? dice.Draw(step.scale()) : 1;
  const double slope_x = DrawSlope(step.shear_x(), step.shear_in_degrees(), dice);
  const double slope_y = DrawSlope(step.shear_y(), step.shear_in_degrees(), dice);
  const double x = step.has_center() ? step.center().x() : static_cast<double>(picture.width) / 2;
  const double y = step.has_center() ? step.center().y() : static_cast<double>(picture.height) / 2;

  // The shears and the rotation, whose determinant is 1. Since y points down, so does the angle.
  const double cos = CosDegrees(degrees);
  const double sin = SinDegrees(-degrees);
  const double a = cos + (sin * slope_y);
  const double b = 0 - (a * slope_x) - sin;
  const double c = sin - (cos * slope_y);
  const double d = cos - (c * slope_x);
  Motion motion{
      Shift(-x, -y).Then({{a * scale, b * scale, x + shift_x, c * scale, d * scale, y + shift_y}}),
      Shift(-x - shift_x, -y - shift_y)
          .Then({{d / scale, (0 - b) / scale, x, (0 - c) / scale, a / scale, y}}),
      picture};
  if (!step.expand()) return motion;

  // About another centre, Pillow measures with the way back.
  const auto& m = (step.has_center() ? motion.backward : motion.forward).m;
  motion.size = {Spread(picture, &m[3], !step.has_center()),
                 Spread(picture, m.data(), !step.has_center())};
  const double left = static_cast<double>(motion.size.width - picture.width) / 2;
  const double top = static_cast<double>(motion.size.height - picture.height) / 2;
  motion.forward = motion.forward.Then(Shift(left, top));
  motion.backward = Shift(-left, -top).Then(motion.backward);
  return motion;
}

}  // namespace restride::recipes
