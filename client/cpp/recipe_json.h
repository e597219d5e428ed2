#ifndef RESTRIDE_CLIENT_CPP_RECIPE_JSON_H_
#define RESTRIDE_CLIENT_CPP_RECIPE_JSON_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "restride/v1/recipe.pb.h"

namespace restride::internal {

// From UTF-8. It refuses a step or field that it does not know; the server checks the values.
absl::StatusOr<v1::Recipe> RecipeFromJson(std::string_view json);

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_RECIPE_JSON_H_
