// The index of a checkpoint that is split over .safetensors files, as Hugging Face saves it.
#ifndef RESTRIDE_FORMATS_SAFETENSORS_SHARD_INDEX_H_
#define RESTRIDE_FORMATS_SAFETENSORS_SHARD_INDEX_H_

#include "formats/file_format.h"

namespace restride::internal {

extern const FileFormat kShardIndexFormat;

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_SAFETENSORS_SHARD_INDEX_H_
