// Pictures as sources.
#ifndef RESTRIDE_FORMATS_PICTURE_H_
#define RESTRIDE_FORMATS_PICTURE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "codecs/picture.h"
#include "formats/file_format.h"

namespace restride::internal {

// Recognises the pictures that are refused by name too.
extern const FileFormat kPictureFormat;

// The picture in a file, as height, width and channels. This reads its
// header. Errors of later reads begin with `name`.
absl::StatusOr<OpenTensor> OpenPicture(std::shared_ptr<const StorageFile> encoded,
                                       const PictureChoice& choice, std::string name);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_PICTURE_H_
