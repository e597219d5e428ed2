#ifndef RESTRIDE_TESTS_SUPPORT_BLOCKS_H_
#define RESTRIDE_TESTS_SUPPORT_BLOCKS_H_

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "exec/block_node.h"
#include "tensor/extents.h"

namespace restride::internal {

// A tensor in memory, served as blocks that it cuts out element by element.
class BlocksInMemory final : public Source {
 public:
  BlocksInMemory(const TensorSpec& spec, const Shape& block, absl::Span<const std::byte> data)
      : Source({.noun = "block", .block = BlockShape({spec.dtype, block})}),
        shape_(spec.shape),
        data_(data) {}

  Effort EffortFor(Box box) const override { return {.decoded = box}; }

  absl::StatusOr<std::optional<Extent>> Locate(int64_t /*block*/, Box /*box*/) const override {
    return std::nullopt;
  }

  absl::Status Decode(Decoding decoding, Excerpt& excerpt, const Run& /*run*/) const override {
    const BlockShape& block = layout().block;
    const Cuboid box = block.Packed(excerpt.hull());
    ASSIGN_OR_RETURN(Buffer decoded, Buffer::Allocate(block.Bytes(excerpt.hull())));
    for (int64_t i = 0; i < box.count(); ++i) {
      int64_t element = 0;
      int64_t stride = 1;
      int64_t number = decoding.block;
      for (size_t axis = shape_.size(); axis-- > 0; stride *= shape_[axis]) {
        const Side& side = box.sides[axis];
        const int64_t along = CeilDiv(shape_[axis], block.spec.shape[axis]);
        const int64_t first =
            std::exchange(number, number / along) % along * block.spec.shape[axis];
        element += (first + side.first + (i / side.dst_step % side.count)) * stride;
      }
      std::copy_n(&data_.at(element * block.width), block.width,
                  decoded.data() + (i * block.width));
    }
    return excerpt.Keep(excerpt.hull(), std::move(decoded), nullptr);
  }

  std::string NameOf(int64_t /*block*/) const override { return "a block"; }

 private:
  const Shape shape_;
  const absl::Span<const std::byte> data_;
};

// `data` must outlive the node.
inline NodePtr MakeBlocksInMemory(const TensorSpec& spec, const Shape& block,
                                  absl::Span<const std::byte> data) {
  return MakeBlockNode(spec, std::make_unique<BlocksInMemory>(spec, block, data));
}

}  // namespace restride::internal

#endif  // RESTRIDE_TESTS_SUPPORT_BLOCKS_H_
