#ifndef RESTRIDE_RECIPES_TRANSPARENCY_H_
#define RESTRIDE_RECIPES_TRANSPARENCY_H_

#include <vector>

#include "codecs/picture.h"
#include "restride/v1/batch.pb.h"

namespace restride::recipes {

// How each source must be opened for `Recipe.on_white`. Empty if no recipe asks for that. The batch
// need not have been checked.
std::vector<internal::Transparency> TransparencyOfSources(const v1::Batch& batch);

}  // namespace restride::recipes

#endif  // RESTRIDE_RECIPES_TRANSPARENCY_H_
