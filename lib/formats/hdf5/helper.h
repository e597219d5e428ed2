#ifndef RESTRIDE_FORMATS_HDF5_HELPER_H_
#define RESTRIDE_FORMATS_HDF5_HELPER_H_

#include "absl/status/statusor.h"
#include "hdf5/protocol.h"
#include "storage/storage.h"

namespace restride::internal {

// Puts a question about `file` to restride-hdf5, which lies beside this program, and reads for it
// what it asks for. A few run at once, from their first use until this process ends. If one crashes
// or loops, that is an error of this question alone. Nothing in an answer has been checked.
// Thread-safe.
absl::StatusOr<hdf5::Answer> AskHdf5Helper(const StorageFile& file, hdf5::Question question);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_HDF5_HELPER_H_
