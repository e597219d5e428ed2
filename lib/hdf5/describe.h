#ifndef RESTRIDE_HDF5_DESCRIBE_H_
#define RESTRIDE_HDF5_DESCRIBE_H_

#include <hdf5.h>

#include "hdf5/protocol.h"

namespace restride::hdf5 {

// Null for anything but a few numbers or texts.
nlohmann::json ReadAttribute(hid_t attribute);

// The shape, the type, the chunks and the filters.
Dataset Summarise(hid_t dataset);

// That, and the attributes and where the data is.
Dataset Describe(hid_t dataset);

}  // namespace restride::hdf5

#endif  // RESTRIDE_HDF5_DESCRIBE_H_
