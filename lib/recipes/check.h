#ifndef RESTRIDE_RECIPES_CHECK_H_
#define RESTRIDE_RECIPES_CHECK_H_

#include <string>

#include "absl/status/status.h"
#include "restride/dtype.h"
#include "restride/v1/recipe.pb.h"

namespace restride::recipes {

using Steps = google::protobuf::RepeatedPtrField<v1::Step>;

// In a list with one for each channel. It keeps a sample's trace within a message.
inline constexpr int kMaxChannelValues = 64;

// Finds all that is wrong whatever the picture and the seed, or that some seeds would make wrong.
// The error names the step.
absl::Status CheckRecipe(const v1::Recipe& recipe);

// Fails unless a step that has been checked takes values of this dtype.
absl::Status CheckDtype(const v1::Step& step, Dtype dtype);

// As in "steps[2].group.steps[0], blur". `step` lies within the recipe.
std::string NameOf(const v1::Step& step, const v1::Recipe& recipe);

}  // namespace restride::recipes

#endif  // RESTRIDE_RECIPES_CHECK_H_
