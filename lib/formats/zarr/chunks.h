#ifndef RESTRIDE_FORMATS_ZARR_CHUNKS_H_
#define RESTRIDE_FORMATS_ZARR_CHUNKS_H_

#include <memory>
#include <string>

#include "formats/chunked_array.h"
#include "formats/zarr/metadata.h"

namespace restride::internal {

// Finds the chunks of the array in `folder`, in files of their own or in shards. A file stays open
// only while it is read. The storage must outlive the result.
std::shared_ptr<const ChunkLocator> MakeZarrLocator(const Storage& storage, std::string folder,
                                                    const ZarrArray& array);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_ZARR_CHUNKS_H_
