#include "client/cli/recipe_file.h"

#include <cstdint>

#include "base/errors.h"
#include "client/cli/commands.h"
#include "client/cli/piped_inputs.h"
#include "client/cpp/recipe_json.h"
#include "storage/file.h"

namespace restride::cli {
namespace {

constexpr int64_t kMaxRecipeBytes = 16 << 20;

absl::StatusOr<std::string> ReadRecipeAt(const std::string& path) {
  if (IsRemote(path)) return internal::Invalid("a recipe must be a file on this machine");
  ASSIGN_OR_RETURN(const internal::File file, internal::File::Open(path));
  if (file.size() > kMaxRecipeBytes) {
    return internal::Invalid("it has %d bytes; a recipe has at most %d", file.size(),
                             kMaxRecipeBytes);
  }
  ASSIGN_OR_RETURN(std::string json, file.ReadString(0, file.size()));
  RETURN_IF_ERROR(internal::RecipeFromJson(json).status());
  return json;
}

}  // namespace

absl::StatusOr<std::string> ReadRecipe(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string readable, RereadablePath(path));
  return internal::AnnotateResult(ReadRecipeAt(readable), internal::Quoted(readable));
}

}  // namespace restride::cli
