#ifndef RESTRIDE_FORMATS_HDF5_CHUNKS_H_
#define RESTRIDE_FORMATS_HDF5_CHUNKS_H_

#include <cstdint>
#include <memory>

#include "formats/chunked_array.h"
#include "hdf5/protocol.h"

namespace restride::internal {

// `file_number` is as in a Question.
std::shared_ptr<const ChunkLocator> MakeHdf5Locator(std::shared_ptr<const SourceFile> file,
                                                    uint64_t file_number,
                                                    const hdf5::Dataset& dataset);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_HDF5_CHUNKS_H_
