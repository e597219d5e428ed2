// HDF5, and so NetCDF-4 and MATLAB 7.3, with the values that h5py reads.
#ifndef RESTRIDE_FORMATS_HDF5_HDF5_H_
#define RESTRIDE_FORMATS_HDF5_HDF5_H_

#include "formats/file_format.h"

namespace restride::internal {

extern const FileFormat kHdf5Format;

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_HDF5_HDF5_H_
