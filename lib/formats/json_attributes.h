#ifndef RESTRIDE_FORMATS_JSON_ATTRIBUTES_H_
#define RESTRIDE_FORMATS_JSON_ATTRIBUTES_H_

#include <memory>

#include "formats/file_format.h"
#include "nlohmann/json_fwd.hpp"

namespace restride::internal {

// The members of an object that are numbers, UTF-8 text, or short lists of them.
std::shared_ptr<const Attributes> AttributesFromJson(const nlohmann::json& object);

int64_t MemoryBytesOf(const Attributes& attributes);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_JSON_ATTRIBUTES_H_
