// Numbers as NumPy 2.3 and later print them by default, and ml_dtypes those that it adds.
#ifndef RESTRIDE_CLIENT_CLI_NUMBER_TEXT_H_
#define RESTRIDE_CLIENT_CLI_NUMBER_TEXT_H_

#include <string>
#include <vector>

#include "client/cli/elements.h"
#include "restride/dtype.h"

namespace restride::cli {

// On its own, as from str().
std::string ScalarText(Dtype dtype, const Element& value);

// In an array, where they share a notation and a width.
std::vector<std::string> AlignedTexts(Dtype dtype, const Elements& values);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_NUMBER_TEXT_H_
