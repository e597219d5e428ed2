#ifndef RESTRIDE_FORMATS_ZIP_CHECKSUM_H_
#define RESTRIDE_FORMATS_ZIP_CHECKSUM_H_

#include <memory>
#include <string>
#include <string_view>

#include "codecs/zip_directory.h"
#include "exec/node.h"
#include "storage/source_file.h"

namespace restride::internal {

// A tensor that follows `start` in a member which is not compressed. Reading all of it fails unless
// the member has its checksum. `name` goes into that error.
NodePtr WithZipChecksum(NodePtr tensor, std::shared_ptr<const SourceFile> file,
                        const ZipDirectory::Member& member, std::string_view start,
                        std::string name);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_ZIP_CHECKSUM_H_
