#include "exec/chunked_node.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "exec/cuboids.h"
#include "kernels/copier.h"

namespace restride::internal {
namespace {

// What a read takes from one chunk, in bytes.
struct Portion {
  int64_t chunk = 0;
  int64_t src = 0;
  int64_t dst = 0;
  Dims dims{};
};

// Enough to keep all threads busy, while their list stays small beside one chunk.
constexpr size_t kPortionsAtOnce = 512;

class ChunkedNode final : public Node {
 public:
  ChunkedNode(ChunkGrid grid, std::unique_ptr<const ChunkSource> chunks)
      : Node(TraitsOf(grid)),
        grid_(std::move(grid)),
        chunks_(std::move(chunks)),
        width_(ItemSize(grid_.spec.dtype)),
        strides_(grid_.chunk_shape.size()) {
    int64_t stride = width_;
    for (auto axis = grid_.axis_order.rbegin(); axis != grid_.axis_order.rend(); ++axis) {
      strides_[*axis] = stride;
      stride *= grid_.chunk_shape[*axis];
    }
  }

  const ChunkSource* chunks() const override { return chunks_.get(); }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    return ReadByElements(width_, offset, out, [&](int64_t begin, int64_t end, std::byte* to) {
      return ReadRuns({width_, end - begin, {}, {{begin, 0}}}, to, run);
    });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    std::vector<Portion> portions;
    RETURN_IF_ERROR(ForEachPortion(runs, [&](const Portion& portion) {
      portions.push_back(portion);
      return portions.size() < kPortionsAtOnce ? absl::OkStatus() : Drain(portions, out, run);
    }));
    return Drain(portions, out, run);
  }

  absl::Status Foresee(ByteRange range, ChunkVisitor visit) const override {
    const int64_t begin = range.begin / width_;
    return ForeseeRuns({width_, CeilDiv(range.end, width_) - begin, {}, {{begin, 0}}}, visit);
  }

  absl::Status ForeseeRuns(const Runs& runs, ChunkVisitor visit) const override {
    return ForEachPortion(
        runs, [&](const Portion& portion) { return visit(chunks_.get(), portion.chunk); });
  }

 private:
  using PortionVisitor = absl::FunctionRef<absl::Status(const Portion&)>;

  static Traits TraitsOf(const ChunkGrid& grid) {
    const Shape& shape = grid.spec.shape;
    const int64_t width = ItemSize(grid.spec.dtype);
    // A gap that is shorter than any stretch of one chunk lies in chunks that are read anyway.
    int64_t stretch = width;
    for (size_t axis = shape.size(); axis-- > 0 && ElementCount(shape) > 0;) {
      stretch *= ((shape[axis] - 1) % grid.chunk_shape[axis]) + 1;
      if (shape[axis] > grid.chunk_shape[axis]) break;
    }
    return {.size = ElementCount(shape) * width,
            .scratch_bytes = kPortionsAtOnce * sizeof(Portion),
            .chunked = true,
            .max_gap_bytes = std::min(stretch - width, kMaxGapBytes)};
  }

  absl::Status ForEachPortion(const Runs& runs, PortionVisitor visit) const {
    return ForEachCuboid(grid_.spec.shape, runs, [&](const Cuboid& cuboid) {
      Portion portion{.dst = cuboid.dst * width_};
      return CutFrom(0, cuboid, portion, visit);
    });
  }

  // `portion` accounts for the axes before this one, and is left as it was found.
  absl::Status CutFrom(size_t axis, const Cuboid& cuboid, Portion& portion,
                       PortionVisitor visit) const {
    if (axis == cuboid.sides.size()) return visit(portion);
    const Side& side = cuboid.sides[axis];
    const int64_t extent = grid_.chunk_shape[axis];
    const auto [chunk, src, dst] = std::tuple(portion.chunk, portion.src, portion.dst);
    for (int64_t done = 0; done < side.count;) {
      const int64_t at = side.first + (done * side.step);
      const int64_t count = std::min(CeilDiv(extent - (at % extent), side.step), side.count - done);
      portion.chunk = (chunk * CeilDiv(grid_.spec.shape[axis], extent)) + (at / extent);
      portion.src = src + (at % extent * strides_[axis]);
      portion.dst = dst + (done * side.dst_step * width_);
      if (count > 1) {
        portion.dims.push_back(
            {.extent = count, .dst = side.dst_step * width_, .src = side.step * strides_[axis]});
      }
      RETURN_IF_ERROR(CutFrom(axis + 1, cuboid, portion, visit));
      if (count > 1) portion.dims.pop_back();
      done += count;
    }
    std::tie(portion.chunk, portion.src, portion.dst) = std::tie(chunk, src, dst);
    return absl::OkStatus();
  }

  // Copies the portions, with each chunk in hand once, and empties the list.
  absl::Status Drain(std::vector<Portion>& portions, std::byte* out, const Run& run) const {
    RETURN_IF_ERROR(run.CheckStop());
    if (!std::ranges::is_sorted(portions, {}, &Portion::chunk)) {
      std::ranges::sort(portions, {}, &Portion::chunk);
    }
    std::vector<absl::Span<Portion>> awaited;
    for (size_t i = 0, end = 0; i < portions.size(); i = end) {
      while (end < portions.size() && portions[end].chunk == portions[i].chunk) ++end;
      const absl::Span<Portion> group(&portions[i], end - i);
      const auto cached =
          run.cache != nullptr ? run.cache->Find({chunks_.get(), group[0].chunk}) : std::nullopt;
      if (cached) {
        Copy(group, cached->get(), out);
      } else {
        awaited.push_back(group);
      }
    }
    RETURN_IF_ERROR(run.ForEachRead(std::ssize(awaited), run.thread_count(), [&](int64_t i) {
      ASSIGN_OR_RETURN(const auto chunk, chunks_->Get(awaited[i][0].chunk, run));
      Copy(awaited[i], chunk.get(), out);
      return absl::OkStatus();
    }));
    portions.clear();
    return absl::OkStatus();
  }

  void Copy(absl::Span<Portion> portions, const std::byte* chunk, std::byte* out) const {
    for (Portion& portion : portions) {
      const std::byte* from = chunk != nullptr ? chunk + portion.src : grid_.fill.data();
      std::byte* to = out + portion.dst;
      for (Dim& dim : portion.dims) {
        if (chunk == nullptr) dim.src = 0;
        if (dim.dst > 0) continue;
        from += (dim.extent - 1) * dim.src;
        to += (dim.extent - 1) * dim.dst;
        dim = {.extent = dim.extent, .dst = -dim.dst, .src = -dim.src};
      }
      const Dims& dims = portion.dims;
      if (dims.empty() || (dims.size() == 1 && dims[0].dst == width_ && dims[0].src == width_)) {
        std::memcpy(to, from, dims.empty() ? width_ : dims[0].extent * width_);
        continue;
      }
      std::ranges::sort(portion.dims, std::greater(), &Dim::dst);
      Copier::Shared(width_, dims)->Run(to, from);
    }
  }

  const ChunkGrid grid_;
  const std::unique_ptr<const ChunkSource> chunks_;
  const int64_t width_;
  std::vector<int64_t> strides_;  // within a chunk, in bytes
};

}  // namespace

NodePtr MakeChunkedNode(ChunkGrid grid, std::unique_ptr<const ChunkSource> chunks) {
  return std::make_shared<ChunkedNode>(std::move(grid), std::move(chunks));
}

}  // namespace restride::internal
