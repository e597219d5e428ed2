#include "exec/block_node.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "exec/loader.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

class BlockNode final : public Node {
 public:
  BlockNode(TensorSpec spec, std::unique_ptr<const Source> source,
            const std::vector<int>& axis_order)
      : Node(
            {.size = ElementCount(spec.shape) * ItemSize(spec.dtype), .backing = Backing::kBlocks}),
        spec_(std::move(spec)),
        source_(std::move(source)),
        block_axes_(spec_.shape.size()) {
    for (int i = 0; i < std::ssize(block_axes_); ++i) {
      block_axes_[axis_order.empty() ? i : axis_order[i]] = i;
    }
  }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    const int64_t width = ItemSize(spec_.dtype);
    return ReadByElements(width, offset, out, [&](int64_t begin, int64_t end, std::byte* to) {
      return ReadRuns({width, end - begin, {}, {{begin, 0}}}, to, run);
    });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    return ForEachCuboid(spec_, runs, [&](const Cuboid& cuboid) {
      return ByBlocks(cuboid, [&](int64_t block, const Cuboid& within) {
        RETURN_IF_ERROR(run.CheckStop());
        ASSIGN_OR_RETURN(const bool copied, run.loader->Copy(*source_, block, within, out, run));
        return copied ? absl::OkStatus()
                      : run.loader->CopyUnscheduled(*source_, block, within, out, run);
      });
    });
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    return CoverWithCuboids(spec_, runs, [&](const Cuboid& cuboid) {
      return ByBlocks(cuboid, [&](int64_t block, const Cuboid& within) {
        return visitor.visit(source_.get(), block, within);
      });
    });
  }

 private:
  using BlockVisitor = absl::FunctionRef<absl::Status(int64_t block, const Cuboid& within)>;

  absl::Status ByBlocks(const Cuboid& cuboid, BlockVisitor visit) const {
    Cuboid within = cuboid;
    return CutFrom(0, cuboid, 0, within, visit);
  }

  // `block` and `within` account for the axes before this one.
  absl::Status CutFrom(size_t axis, const Cuboid& cuboid, int64_t block, Cuboid& within,
                       BlockVisitor visit) const {
    if (axis == cuboid.sides.size()) return visit(block, within);
    const Side& side = cuboid.sides[axis];
    const int64_t extent = source_->layout().block.spec.shape[block_axes_[axis]];
    const int64_t first_block = block * CeilDiv(spec_.shape[axis], extent);
    const int64_t dst = within.dst;
    for (int64_t done = 0; done < side.count;) {
      const int64_t at = side.first + (done * side.step);
      const int64_t count = std::min(CeilDiv(extent - (at % extent), side.step), side.count - done);
      within.sides[block_axes_[axis]] = {at % extent, count, side.step, side.dst_step};
      within.dst = dst + (done * side.dst_step);
      RETURN_IF_ERROR(CutFrom(axis + 1, cuboid, first_block + (at / extent), within, visit));
      done += count;
    }
    return absl::OkStatus();
  }

  const TensorSpec spec_;
  const std::unique_ptr<const Source> source_;
  std::vector<int> block_axes_;  // for each of the tensor's
};

}  // namespace

NodePtr MakeBlockNode(TensorSpec spec, std::unique_ptr<const Source> source,
                      const std::vector<int>& axis_order) {
  return std::make_shared<BlockNode>(std::move(spec), std::move(source), axis_order);
}

}  // namespace restride::internal
