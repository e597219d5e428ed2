// Where each look at storage is a request, a guess at what a folder holds saves several. It can
// decide what a path means only if that has two meanings, as a folder with two kinds of store has.
#ifndef RESTRIDE_FORMATS_STORE_GUESS_H_
#define RESTRIDE_FORMATS_STORE_GUESS_H_

#include <optional>
#include <string>
#include <vector>

#include "formats/file_format.h"

namespace restride::internal {

// The format that the path had a moment ago as a store, or that its name suggests. Null if it is
// more likely a file. `cache` may be null.
const FileFormat* GuessStore(const Storage& storage, HeaderCache* cache, const std::string& path);

void RememberStore(const Storage& storage, HeaderCache* cache, const std::string& path,
                   const FileFormat& format);

// The paths that will be asked for to open a tensor, if the guess is right.
std::vector<std::string> FilesOfStore(const std::string& path, const FileFormat& format,
                                      const std::optional<std::string>& tensor);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_STORE_GUESS_H_
