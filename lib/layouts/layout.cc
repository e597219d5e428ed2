#include "layouts/layout.h"

#include <numeric>

#include "base/errors.h"
#include "layouts/format_table.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

constexpr int64_t kCubeRows = 16;  // the outer block of every fractal format
constexpr int64_t kMaxBlockSize = 1 << 16;

// A format over the last `blocks.size()` axes of a tensor. Any axes before those stay in place.
struct Recipe {
  Shape blocks;                  // for each axis its block size, or 0 if it is not split
  std::vector<int> permutation;  // of the axes after splitting
  int merged = 1;                // how many leading axes then become one
};

Recipe RecipeOf(Format format, int64_t block) {
  switch (format) {
    case Format::kNd:
    case Format::kNchw:
      return {};
    case Format::kNcdhw:
      return {{0, 0, 0, 0, 0}, {0, 1, 2, 3, 4}};
    case Format::kNhwc:
      return {{0, 0, 0, 0}, {0, 2, 3, 1}};
    case Format::kNdhwc:
      return {{0, 0, 0, 0, 0}, {0, 2, 3, 4, 1}};
    case Format::kNc1hwc0:
    case Format::kNc4hw4:  // n c1 c0 h w
      return {{0, block, 0, 0}, {0, 1, 3, 4, 2}};
    case Format::kC4nhw4:
      return {{0, block, 0, 0}, {1, 0, 3, 4, 2}};
    case Format::kNdc1hwc0:  // n c1 c0 d h w
      return {{0, block, 0, 0, 0}, {0, 3, 1, 4, 5, 2}};
    case Format::kFractalZ:  // n1 n0 c1 c0 h w
      return {{kCubeRows, block, 0, 0}, {2, 4, 5, 0, 1, 3}, 3};
    case Format::kFractalZ3d:  // n1 n0 c1 c0 d h w
      return {{kCubeRows, block, 0, 0, 0}, {4, 2, 5, 6, 0, 1, 3}, 4};
    default:  // the FRACTAL_NZ family: i1 i0 j1 j0
      return {{kCubeRows, block}, {2, 0, 1, 3}};
  }
}

// Zero for a format without blocks.
int64_t DefaultBlockSize(Format format, Dtype dtype) {
  switch (format) {
    case Format::kFractalNzBlock2:
      return 2;
    case Format::kFractalNzBlock4:
    case Format::kNc4hw4:
    case Format::kC4nhw4:
      return 4;
    case Format::kNc1hwc0:
    case Format::kNdc1hwc0:
    case Format::kFractalZ:
    case Format::kFractalZ3d:
    case Format::kFractalNzBlock16:
      return 16;
    case Format::kFractalNzBlock32:
      return 32;
    case Format::kFractalNz:
      return ItemSize(dtype) == 1 ? 32 : 16;
    default:
      return 0;
  }
}

absl::StatusOr<int64_t> BlockSize(Format format, Dtype dtype, std::optional<int64_t> requested) {
  if (format == Format::kFractalNzBlock8) {
    return Invalid(
        "format FRACTAL_NZ_C0_8 has no storage shape in torch_npu; to convert, use FRACTAL_NZ "
        "with block_size 8");
  }
  const int64_t standard = DefaultBlockSize(format, dtype);
  if (!requested) return standard;
  if (standard == 0) {
    return Invalid("block_size is %d, but %s has no blocks; leave it out", *requested,
                   FormatName(format));
  }
  if (IsFractalNz(format) && format != Format::kFractalNz && *requested != standard) {
    return Invalid("block_size is %d, but that of %s is in its name; use FRACTAL_NZ", *requested,
                   FormatName(format));
  }
  if (*requested < 1 || *requested > kMaxBlockSize) {
    return Invalid("block_size is %d; it must be 1 to %d", *requested, kMaxBlockSize);
  }
  return *requested;
}

Shape LiftToNchw(Shape shape) {
  if (shape.size() >= 4) return shape;
  shape.insert(shape.begin(), 1);
  shape.resize(4, 1);
  return shape;
}

}  // namespace

bool IsFractalNz(Format format) { return format != Format::kNd && BaseOf(format) == Format::kNd; }

Shape LiftToMatrix(Shape shape) {
  if (shape.size() < 2) shape.resize(2, 1);
  return shape;
}

absl::StatusOr<Layout> LayoutOf(const TensorSpec& logical, Format format,
                                std::optional<int64_t> block_size) {
  if (!IsKnown(format)) return Invalid("%d is not a format", static_cast<int>(format));
  RETURN_IF_ERROR(ByteCount(logical).status());
  ASSIGN_OR_RETURN(const int64_t block, BlockSize(format, logical.dtype, block_size));
  const Recipe recipe = RecipeOf(format, block);

  Layout layout;
  layout.lifted = BaseOf(format) == Format::kNchw ? LiftToNchw(logical.shape) : logical.shape;
  const int leading = static_cast<int>(std::ssize(layout.lifted) - std::ssize(recipe.blocks));
  const bool takes_leading = recipe.blocks.empty() || IsFractalNz(format);
  if (leading < 0 || (leading > 0 && !takes_leading)) {
    const char* slack = BaseOf(format) == Format::kNchw ? " or less" : "";
    return Invalid("shape %s has rank %d; format %s needs rank %d%s", ToString(logical.shape),
                   logical.shape.size(), FormatName(format), recipe.blocks.size(),
                   takes_leading ? " or more" : slack);
  }

  for (int axis = 0; axis < std::ssize(layout.lifted); ++axis) {
    const int64_t extent = layout.lifted[axis];
    const int64_t size = axis < leading ? 0 : recipe.blocks[axis - leading];
    layout.padded.push_back(size == 0 ? extent : RoundUp(extent, size));
    layout.split.push_back(size == 0 ? extent : CeilDiv(extent, size));
    if (size != 0) layout.split.push_back(size);
  }
  layout.permutation.resize(leading);
  std::iota(layout.permutation.begin(), layout.permutation.end(), 0);
  for (const int axis : recipe.permutation) layout.permutation.push_back(leading + axis);

  for (int i = 0; i < std::ssize(layout.permutation); ++i) {
    const int64_t extent = layout.split[layout.permutation[i]];
    if (i > 0 && i < recipe.merged) {
      layout.storage.back() *= extent;
    } else {
      layout.storage.push_back(extent);
    }
  }
  return layout;
}

}  // namespace restride::internal
