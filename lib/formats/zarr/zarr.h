// Zarr 2 and 3. A store is a folder, which stands for the file of metadata in it.
#ifndef RESTRIDE_FORMATS_ZARR_ZARR_H_
#define RESTRIDE_FORMATS_ZARR_ZARR_H_

#include "formats/file_format.h"

namespace restride::internal {

extern const FileFormat kZarr3Format;
extern const FileFormat kZarr2ArrayFormat;
extern const FileFormat kZarr2GroupFormat;
extern const FileFormat kZarr2AttributesFormat;

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_ZARR_ZARR_H_
