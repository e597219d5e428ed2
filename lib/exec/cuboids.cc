#include "exec/cuboids.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/errors.h"
#include "exec/node.h"
#include "kernels/copier.h"

namespace restride::internal {
namespace {

constexpr int kFewCuboids = 64;

class CuboidCutter {
 public:
  CuboidCutter(const Shape& shape, CuboidVisitor visit)
      : shape_(shape), strides_(StridesOf(shape)), visit_(visit) {}

  // No loop steps backwards in the tensor.
  absl::Status Cut(const Piece& nest) const {
    Cuboid cuboid{.sides = {}, .dst = nest.origin.dst};
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      cuboid.sides.push_back({.first = nest.origin.src / strides_[axis] % shape_[axis]});
    }
    absl::InlinedVector<size_t, kInlineLoops> loop_on(shape_.size());
    for (size_t i = 0; i < nest.loops.size(); ++i) {
      const auto& [extent, step] = nest.loops[i];
      if (extent == 1) continue;
      size_t axis = 0;
      while (axis < shape_.size() && strides_[axis] > step.src) ++axis;
      if (axis == shape_.size() || step.src % strides_[axis] != 0) return Unroll(nest, i);
      Side& side = cuboid.sides[axis];
      if (side.count > 1) return Unroll(nest, extent < side.count ? i : loop_on[axis]);
      side = {side.first, extent, step.src / strides_[axis], step.dst};
      loop_on[axis] = i;
      if (side.first + ((extent - 1) * side.step) >= shape_[axis]) return Wrap(nest, i, axis, side);
    }
    return visit_(cuboid);
  }

 private:
  absl::Status Unroll(const Piece& nest, size_t loop) const {
    for (int64_t i = 0; i < nest.loops[loop].extent; ++i) {
      RETURN_IF_ERROR(Cut(Narrowed(nest, loop, i, 1)));
    }
    return absl::OkStatus();
  }

  // For a loop that runs over the end of its axis, into the next position of the one before.
  absl::Status Wrap(const Piece& nest, size_t loop, size_t axis, const Side& side) const {
    const int64_t extent = shape_[axis];
    for (int64_t done = 0; done < side.count;) {
      const int64_t first = (side.first + (done * side.step)) % extent;
      const int64_t count = std::min(CeilDiv(extent - first, side.step), side.count - done);
      const int64_t turns = count * side.step == extent ? (side.count - done) / count : 1;
      Piece part = Narrowed(nest, loop, done, count);
      if (turns > 1) part.loops.push_back({turns, nest.loops[loop].step * count});
      RETURN_IF_ERROR(Cut(part));
      done += turns * count;
    }
    return absl::OkStatus();
  }

  const Shape& shape_;
  const Strides strides_;
  CuboidVisitor visit_;
};

absl::Status ForEachRunFrom(const Runs& runs, size_t depth, Runs::Start at,
                            absl::FunctionRef<absl::Status(ByteRange, int64_t)> visit) {
  if (depth == runs.loops.size()) {
    return visit({at.src * runs.width, (at.src + runs.length) * runs.width}, at.dst * runs.width);
  }
  const auto& [extent, step] = runs.loops[depth];
  for (int64_t i = 0; i < extent; ++i) {
    RETURN_IF_ERROR(
        ForEachRunFrom(runs, depth + 1, {at.src + (i * step.src), at.dst + (i * step.dst)}, visit));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t Cuboid::count() const {
  int64_t count = 1;
  for (const Side& side : sides) count *= side.count;
  return count;
}

Strides DestinationSteps(const Cuboid& cuboid) {
  Strides steps;
  for (const Side& side : cuboid.sides) steps.push_back(side.dst_step);
  return steps;
}

Cuboid Cuboid::Packed() const {
  Cuboid packed{sides};
  int64_t stride = 1;
  for (auto side = packed.sides.rbegin(); side != packed.sides.rend(); ++side) {
    side->dst_step = std::exchange(stride, stride * side->count);
  }
  return packed;
}

Cuboid Cuboid::SplitOff(size_t axis, int64_t count) {
  Cuboid rest = *this;
  Side& side = rest.sides[axis];
  side.first += count * side.step;
  side.count -= count;
  rest.dst += count * side.dst_step;
  sides[axis].count = count;
  return rest;
}

Cuboid Cuboid::SplitInHalf() {
  const auto* const side = std::ranges::find_if(sides, [](const Side& s) { return s.count > 1; });
  return SplitOff(side - sides.begin(), side->count / 2);
}

Strides StridesOf(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

absl::Status ForEachRun(const Runs& runs,
                        absl::FunctionRef<absl::Status(ByteRange src, int64_t dst)> visit) {
  for (const Runs::Start& start : runs.starts) {
    RETURN_IF_ERROR(ForEachRunFrom(runs, 0, start, visit));
  }
  return absl::OkStatus();
}

absl::Status ForEachCuboid(const TensorSpec& spec, const Runs& runs, CuboidVisitor visit) {
  Piece nest{.origin = {}, .loops = {{runs.length, {.dst = 1, .src = 1}}}};
  Coord shift;
  for (const auto& [extent, given] : runs.loops) {
    const Coord step{.dst = given.dst, .src = given.src};
    if (step.src < 0) shift = shift + step * (extent - 1);
    nest.loops.push_back({extent, step.src < 0 ? step * -1 : step});
  }
  const CuboidCutter cutter(spec.shape, visit);
  const int64_t per_element = ItemSize(spec.dtype) / runs.width;
  for (const auto& [src, dst] : runs.starts) {
    nest.origin = shift + Coord{.dst = dst, .src = src / per_element};
    nest.loops[0].extent = CeilDiv(src + runs.length, per_element) - (src / per_element);
    RETURN_IF_ERROR(cutter.Cut(nest));
  }
  return absl::OkStatus();
}

absl::Status CoverWithCuboids(const TensorSpec& spec, const Runs& runs, CuboidVisitor visit) {
  const auto [low, high] =
      RangeOf({.origin = {}, .loops = {runs.loops.begin(), runs.loops.end()}}, &Coord::src);
  const int64_t hull = high - low + runs.length;
  const int64_t run_and_gap = runs.length + (kMaxGapBytes / runs.width);
  auto spanned = static_cast<double>(run_and_gap);
  for (const Loop& loop : runs.loops) spanned *= static_cast<double>(loop.extent);
  if (runs.loops.empty() || spanned < static_cast<double>(hull)) {
    return ForEachCuboid(spec, runs, visit);
  }
  for (const Runs::Start& start : runs.starts) {
    int count = 0;
    absl::Status status =
        ForEachCuboid(spec, {runs.width, runs.length, runs.loops, {start}}, [&](const Cuboid& one) {
          return ++count <= kFewCuboids ? visit(one) : absl::CancelledError();
        });
    if (count > kFewCuboids) {
      status = ForEachCuboid(spec, {runs.width, hull, {}, {{start.src + low, 0}}}, visit);
    }
    RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status AsRuns(const TensorSpec& spec, const Cuboid& cuboid, RunsVisitor visit) {
  Loops loops;
  int64_t first = 0;
  int64_t length = 1;
  int64_t stride = 1;
  for (size_t axis = spec.shape.size(); axis-- > 0; stride *= spec.shape[axis]) {
    const Side& side = cuboid.sides[axis];
    first += side.first * stride;
    if (side.count == 1) continue;
    if (side.dst_step == length && side.step * stride == length) {
      length *= side.count;
    } else {
      loops.insert(loops.begin(), {side.count, {.dst = side.dst_step, .src = side.step * stride}});
    }
  }
  return visit({ItemSize(spec.dtype), length, loops, {{first, cuboid.dst}}});
}

absl::Status ReadPacked(const TensorSpec& spec, const Runs& runs, std::byte* out,
                        absl::FunctionRef<absl::Status(const Cuboid&, std::byte* to)> read) {
  const int64_t width = runs.width;
  const auto read_part = [&](const auto& again, Cuboid part) -> absl::Status {
    Cuboid packed = part.Packed();
    const auto agree = [](const Side& a, const Side& b) {
      return a.count == 1 || a.dst_step == b.dst_step;
    };
    if (std::ranges::equal(part.sides, packed.sides, agree)) {
      return read(packed, out + (part.dst * width));
    }
    if (part.count() * width > kPackingBytes) {
      Cuboid rest = part.SplitInHalf();
      RETURN_IF_ERROR(again(again, std::move(part)));
      return again(again, std::move(rest));
    }
    ASSIGN_OR_RETURN(const Buffer buffer, Buffer::Allocate(part.count() * width));
    RETURN_IF_ERROR(read(packed, buffer.data()));
    Strides strides;
    for (size_t axis = 0; axis < part.sides.size(); ++axis) {
      strides.push_back(packed.sides[axis].dst_step);
      part.sides[axis].step = 1;
    }
    CopyCuboid(part, width, buffer.data(), strides, out);
    return absl::OkStatus();
  };
  return ForEachCuboid(spec, runs,
                       [&](const Cuboid& whole) { return read_part(read_part, whole); });
}

void CopyCuboid(const Cuboid& cuboid, int64_t width, const std::byte* from,
                absl::Span<const int64_t> strides, std::byte* out) {
  std::byte* to = out + (cuboid.dst * width);
  Dims dims;
  for (size_t axis = 0; axis < cuboid.sides.size(); ++axis) {
    const Side& side = cuboid.sides[axis];
    if (side.count == 1) continue;
    Dim dim{.extent = side.count,
            .dst = side.dst_step * width,
            .src = side.step * strides[axis] * width};
    if (dim.dst < 0) {
      from += (dim.extent - 1) * dim.src;
      to += (dim.extent - 1) * dim.dst;
      dim = {.extent = dim.extent, .dst = -dim.dst, .src = -dim.src};
    }
    dims.push_back(dim);
  }
  if (dims.empty() || (dims.size() == 1 && dims[0].dst == width && dims[0].src == width)) {
    std::memcpy(to, from, dims.empty() ? width : dims[0].extent * width);
    return;
  }
  std::ranges::sort(dims, std::greater(), &Dim::dst);
  Copier::Shared(width, dims)->Run(to, from);
}

}  // namespace restride::internal
