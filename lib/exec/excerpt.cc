#include "exec/excerpt.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

// Keeping a box apart is worth it only to save this many bytes.
constexpr int64_t kCostOfPart = 64;

// The destination of the first element of `part`, which lies in `whole`.
int64_t PlaceIn(const Cuboid& whole, const Cuboid& part) {
  int64_t place = whole.dst;
  for (size_t axis = 0; axis < whole.sides.size(); ++axis) {
    place += (part.sides[axis].first - whole.sides[axis].first) * whole.sides[axis].dst_step;
  }
  return place;
}

}  // namespace

BlockShape::BlockShape(TensorSpec of)
    : spec(std::move(of)),
      strides(StridesOf(spec.shape)),
      width(ItemSize(spec.dtype)),
      whole{0, ElementCount(spec.shape) - 1} {}

Box BlockShape::Around(const Cuboid& cuboid) const {
  Box box;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    box.first += cuboid.sides[axis].first * strides[axis];
    box.last += cuboid.sides[axis].last() * strides[axis];
  }
  return box;
}

Box BlockShape::Hull(Box a, Box b) const {
  Box hull;
  for (const int64_t stride : strides) {
    hull.first += std::min(a.first / stride, b.first / stride) * stride;
    hull.last += std::max(a.last / stride, b.last / stride) * stride;
    a = {a.first % stride, a.last % stride};
    b = {b.first % stride, b.last % stride};
  }
  return hull;
}

int64_t BlockShape::Bytes(Box box) const {
  if (box == whole) return (whole.last + 1) * width;
  int64_t bytes = width;
  for (const int64_t stride : strides) {
    bytes *= (box.last / stride) - (box.first / stride) + 1;
    box = {box.first % stride, box.last % stride};
  }
  return bytes;
}

Cuboid BlockShape::Packed(Box box) const {
  Cuboid cuboid;
  for (const int64_t stride : strides) {
    cuboid.sides.push_back({box.first / stride, (box.last / stride) - (box.first / stride) + 1});
    box = {box.first % stride, box.last % stride};
  }
  return cuboid.Packed();
}

void Excerpt::Add(Box box) {
  if (is(shape_->whole)) return;
  const int64_t bytes = shape_->Bytes(box);
  if (parts_.empty()) {
    parts_.push_back({hull_ = box});
    bytes_ = bytes;
    return;
  }
  Box& latest = parts_.back().box;
  const Box joined = shape_->Hull(latest, box);
  if (joined == latest) return;
  hull_ = parts_.size() == 1 ? joined : shape_->Hull(hull_, box);
  const int64_t hull_bytes = shape_->Bytes(hull_);
  bytes_ = std::min(bytes_ + bytes + kCostOfPart, hull_bytes);
  if (2 * bytes_ >= hull_bytes) {
    parts_.assign(1, {hull_});
  } else if (shape_->Bytes(joined) <= shape_->Bytes(latest) + bytes + kCostOfPart) {
    latest = joined;
  } else {
    parts_.push_back({box});
  }
}

void Excerpt::Settle(std::optional<Box> decoded) {
  std::ranges::sort(parts_, {}, [](const Part& part) { return part.box.first; });
  bytes_ = 0;
  int64_t reach = 0;
  const int64_t most = shape_->Bytes(decoded.value_or(hull_));
  for (Part& part : parts_) {
    part.place = bytes_;
    part.reach = reach = std::max(reach, part.box.last);
    bytes_ = std::min(bytes_ + shape_->Bytes(part.box), most);
  }
  if (bytes_ <= most / 8 * 5) return;
  const Box all = decoded.value_or(hull_);
  parts_.assign(1, {all, 0, all.last});
  bytes_ = most;
}

template <typename Visit>
void Excerpt::ForEachNear(Box box, Visit visit) const {
  const auto* part =
      std::ranges::upper_bound(parts_, box.last, {}, [](const Part& p) { return p.box.first; });
  while (part != parts_.begin() && std::prev(part)->reach >= box.first) {
    --part;
    if (part->box.last >= box.first && !visit(*part)) return;
  }
}

absl::Status Excerpt::Keep(Box box, Buffer data, BufferPool* pool) {
  if (!is(box)) return Take(shape_->Packed(box), data.data(), pool);
  data_ = std::move(data);
  return absl::OkStatus();
}

absl::Status Excerpt::Take(const Cuboid& cuboid, const std::byte* data, BufferPool* pool) {
  if (data_.data() == nullptr) {
    ASSIGN_OR_RETURN(data_, Buffer::Allocate(bytes_, pool));
  }
  const Strides steps = DestinationSteps(cuboid);
  ForEachNear(shape_->Around(cuboid), [&](const Part& part) {
    Cuboid shared = shape_->Packed(part.box);
    for (size_t axis = 0; axis < steps.size(); ++axis) {
      Side& side = shared.sides[axis];
      const int64_t first = std::max(side.first, cuboid.sides[axis].first);
      const int64_t last = std::min(side.last(), cuboid.sides[axis].last());
      if (first > last) return true;
      shared.dst += (first - side.first) * side.dst_step;
      side = {first, last + 1 - first, 1, side.dst_step};
    }
    CopyCuboid(shared, shape_->width, data + (PlaceIn(cuboid, shared) * shape_->width), steps,
               data_.data() + part.place);
    return true;
  });
  return absl::OkStatus();
}

bool Excerpt::CopyOut(const Cuboid& wanted, std::byte* out) const {
  const int64_t width = shape_->width;
  if (repeated_ != nullptr) {
    CopyCuboid(wanted, width, repeated_, Strides(wanted.sides.size()), out);
    return true;
  }
  if (is(shape_->whole)) {
    const std::byte* const from = data_.data() + (shape_->Around(wanted).first * width);
    CopyCuboid(wanted, width, from, shape_->strides, out);
    return true;
  }
  // The part with the first element gives what it has, and the rest is looked for again.
  std::vector<Cuboid> rest;
  for (Cuboid next = wanted;; rest.pop_back()) {
    bool found = false;
    const int64_t corner = shape_->Around(next).first;
    ForEachNear({corner, corner}, [&](const Part& part) {
      const Cuboid held = shape_->Packed(part.box);
      found = std::ranges::equal(next.sides, held.sides, [](const Side& a, const Side& b) {
        return a.first >= b.first && a.first <= b.last();
      });
      if (!found) return true;
      for (size_t axis = 0; axis < held.sides.size(); ++axis) {
        const Side side = next.sides[axis];
        if (side.last() <= held.sides[axis].last()) continue;
        rest.push_back(
            next.SplitOff(axis, ((held.sides[axis].last() - side.first) / side.step) + 1));
      }
      CopyCuboid(next, width, data_.data() + part.place + (PlaceIn(held, next) * width),
                 DestinationSteps(held), out);
      return false;
    });
    if (!found || rest.empty()) return found;
    next = std::move(rest.back());
  }
}

}  // namespace restride::internal
