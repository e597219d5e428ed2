// NIfTI 1 and 2 in one file, as nibabel reads them.
#ifndef RESTRIDE_FORMATS_NIFTI_H_
#define RESTRIDE_FORMATS_NIFTI_H_

#include "formats/file_format.h"

namespace restride::internal {

extern const FileFormat kNiftiFormat;
extern const FileFormat kGzippedNiftiFormat;

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_NIFTI_H_
