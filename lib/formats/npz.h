// NumPy's .npz format: a zip archive of .npy files, stored or compressed.
#ifndef RESTRIDE_FORMATS_NPZ_H_
#define RESTRIDE_FORMATS_NPZ_H_

#include "formats/file_format.h"

namespace restride::internal {

extern const FileFormat kNpzFormat;

// For either generation of torch.save's files. The newer is a zip archive.
absl::Status RefuseTorchSave();

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_NPZ_H_
