// The header of the .safetensors format.
#ifndef RESTRIDE_FORMATS_SAFETENSORS_HEADER_H_
#define RESTRIDE_FORMATS_SAFETENSORS_HEADER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "restride/shape.h"
#include "restride/stored.h"

namespace restride::internal {

inline constexpr int64_t kMaxSafetensorsHeaderBytes = 16 << 20;
inline constexpr int kMaxSafetensorsNesting = 8;
inline constexpr size_t kMaxTensorNameBytes = 4096;

struct SafetensorsEntry {
  std::string dtype_name;      // as the file spells it
  std::optional<Dtype> dtype;  // absent if restride has no such dtype
  Shape shape;
  int64_t offset = 0;  // in the file
  int64_t bytes = 0;
};

using SafetensorsIndex = std::map<std::string, SafetensorsEntry>;

// The size of the whole header, from the first 8 bytes of the file.
absl::StatusOr<int64_t> SafetensorsHeaderSize(std::string_view start);

// `header` has that size. The tensors must fill the rest of the file exactly, without overlap.
// The texts in the metadata go into `metadata`, unless that is null.
absl::StatusOr<SafetensorsIndex> ParseSafetensorsHeader(std::string_view header, int64_t file_size,
                                                        Attributes* metadata = nullptr);

// For tensors with different names, whose data will lie in this order. Fails for complex128, which
// the format does not have. Those of the attributes that are single texts become the metadata.
absl::StatusOr<std::string> MakeSafetensorsHeader(
    const std::vector<std::pair<std::string, TensorSpec>>& tensors,
    const Attributes& attributes = {});

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_SAFETENSORS_HEADER_H_
