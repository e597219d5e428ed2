#ifndef RESTRIDE_RECIPES_DRAW_H_
#define RESTRIDE_RECIPES_DRAW_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "recipes/geometry.h"
#include "recipes/numbers.h"
#include "restride/ops.h"
#include "restride/v1/recipe.pb.h"

namespace restride::recipes {

// A sample, as far as a recipe needs to know it.
struct Subject {
  TensorSpec picture;
  std::optional<Shape> mask{};
  ops::Scalar mask_fill{};
};

// Operations, each with the step that drew it. That is null for those that no step asked for.
struct DrawnChain {
  std::vector<Operation> operations;
  std::vector<const v1::Step*> steps;
};

// What one recipe drew for one sample. It points into the recipe.
struct Drawing {
  DrawnChain picture;
  DrawnChain mask;
  Affine matrix;                       // from the picture to the result
  const v1::Step* sized_by = nullptr;  // the last that had a say in the size, if any had
};

// These refuse a shape that is not a picture's, or not that of the picture's mask.
absl::Status CheckPictureShape(const Shape& picture);
absl::Status CheckMaskShape(const Shape& mask, const Shape& picture);

// For a recipe and a subject that have been checked. An error means that the picture does not suit
// a step, which it names. The operations have checks of their own, which may still fail.
absl::StatusOr<Drawing> Draw(const v1::Recipe& recipe, const Subject& subject, Dice dice);

}  // namespace restride::recipes

#endif  // RESTRIDE_RECIPES_DRAW_H_
