#ifndef RESTRIDE_EXEC_EXCERPT_H_
#define RESTRIDE_EXEC_EXCERPT_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "base/buffer.h"
#include "exec/cuboids.h"

namespace restride::internal {

// The elements of a block between two corners, which are given by their flat indices.
struct Box {
  int64_t first = 0;
  int64_t last = 0;

  bool operator==(const Box&) const = default;
};

// A decoded block: a tensor in C order.
struct BlockShape {
  explicit BlockShape(TensorSpec of);

  Box Around(const Cuboid& cuboid) const;
  Box Hull(Box a, Box b) const;
  int64_t Bytes(Box box) const;
  Cuboid Packed(Box box) const;

  TensorSpec spec;
  Strides strides;
  int64_t width;
  Box whole;
};

// As much of one block as some reads need. First it learns the boxes, and then it is filled. Once
// it is, any number of threads may copy from it.
class Excerpt {
 public:
  // The shape must outlive it.
  explicit Excerpt(const BlockShape& shape) : shape_(&shape) {}

  // Boxes that fill much of their hull become one.
  void Add(Box box);
  // Ends the adding. If decoding makes a box that is not much larger, all of that is kept.
  void Settle(std::optional<Box> decoded);

  Box hull() const { return hull_; }
  bool is(Box box) const { return parts_.size() == 1 && parts_[0].box == box; }
  // Once it is settled: its size, and the first and last of its elements in flat order.
  int64_t bytes() const { return bytes_; }
  Interval span() const { return {parts_.front().box.first, parts_.back().reach}; }
  int64_t table_bytes() const { return static_cast<int64_t>(parts_.capacity() * sizeof(Part)); }

  // Fills it from a packed box that holds the hull, and keeps `data` if that is just what it needs.
  absl::Status Keep(Box box, Buffer data, BufferPool* pool);
  // Fills what it shares with a cuboid without steps, whose destinations lie in `data`.
  absl::Status Take(const Cuboid& cuboid, const std::byte* data, BufferPool* pool);
  // Makes every element `value`, which must outlive it.
  void Repeat(const std::byte* value) { repeated_ = value; }
  void Clear() { data_ = {}; }

  // False if it lacks any of the elements. Some may have been copied then.
  bool CopyOut(const Cuboid& wanted, std::byte* out) const;

 private:
  struct Part {
    Box box;
    int64_t place = 0;  // in the data
    int64_t reach = 0;  // the greatest last corner of this part and those before it
  };

  // Shows the parts whose flat range meets that of `box`, until `visit` returns false.
  template <typename Visit>
  void ForEachNear(Box box, Visit visit) const;

  const BlockShape* shape_;
  absl::InlinedVector<Part, 1> parts_;  // in order of their first corners, once it is settled
  Box hull_;
  int64_t bytes_ = 0;
  Buffer data_;
  const std::byte* repeated_ = nullptr;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_EXCERPT_H_
