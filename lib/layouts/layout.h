#ifndef RESTRIDE_LAYOUTS_LAYOUT_H_
#define RESTRIDE_LAYOUTS_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "restride/format.h"

namespace restride::internal {

// Where a format puts each element, as steps from the logical shape to the storage shape.
struct Layout {
  Shape lifted;                  // reshape to the rank that the format expects,
  Shape padded;                  // append zeros up to whole blocks,
  Shape split;                   // reshape each blocked axis to (blocks, block),
  std::vector<int> permutation;  // transpose,
  Shape storage;                 // and reshape.
};

// The shapes may be too large for a tensor, but no extent has overflowed.
absl::StatusOr<Layout> LayoutOf(const TensorSpec& logical, Format format,
                                std::optional<int64_t> block_size);

bool IsFractalNz(Format format);

// Raises a lower rank to 2, as torch_npu does.
Shape LiftToMatrix(Shape shape);

}  // namespace restride::internal

#endif  // RESTRIDE_LAYOUTS_LAYOUT_H_
