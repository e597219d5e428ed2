#ifndef RESTRIDE_EXEC_TILED_PASS_H_
#define RESTRIDE_EXEC_TILED_PASS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "exec/cuboids.h"
#include "exec/pass.h"

namespace restride::internal {

// A box of a tensor: on each axis, `count` neighbours from `first` on.
struct Region {
  Strides first;
  Strides count;

  int64_t elements() const;
};

// A region in memory. Neighbours on each axis are `strides` elements apart. That is 1 for the last
// axis, and an axis that a region has whole leaves no gap in the one before it. There is no padding
// and no alignment.
template <typename Byte>
struct Patch {
  Region region;
  Byte* data;  // the region's first element
  Strides strides;
};

using InputPatch = Patch<const std::byte>;
using OutputPatch = Patch<std::byte>;

// A pass that makes each box of its output from one box of its input, which has the same rank. It
// says which, and how. Ranges, threads, memory and what is needed of storage follow from that.
class TiledPass : public Pass {
 public:
  struct Terms {
    TensorSpec input;
    TensorSpec output;  // not empty
    std::string description;
    bool whole_pixels = false;  // no region cuts the last axis, which is short
    // The most input that one element or pixel takes. A region's is at most four times that, or
    // kTileBytes if that is more.
    int64_t least_input_bytes = 0;
    int64_t scratch_bytes = 0;  // the most that Compute allocates
    int64_t tallies = 0;        // if any, it must Survey all of the input first
    int64_t memory_bytes = 0;   // that the pass holds
    // If any: how far the passes before it reach past a region on each axis. Tiles are shaped for
    // that.
    std::vector<int64_t> margins{};
  };

  // A picture for training fits, and so stays in one piece and in a core's own cache.
  static constexpr int64_t kTileBytes = 1 << 20;
  // From an input patch's first element to its last, so that a kernel's offsets fit in 32 bits.
  static constexpr int64_t kMostSpanBytes = 1 << 30;

  struct Task {
    InputPatch input;  // what InputOf asked for
    OutputPatch output;
    absl::Span<const int64_t> tallies;
    std::byte* scratch;  // of Terms::scratch_bytes, aligned for any number
  };

  // It lies within the input, and may be empty. A smaller region needs no more than a larger one.
  virtual Region InputOf(const Region& output) const { return output; }

  // Adds to the tallies, which start at 0. The patches cover the input once, in any order.
  virtual void Survey(const InputPatch& /*input*/, absl::Span<int64_t> /*tallies*/) const {}

  // The value of an element must not depend on the region. No region has over kTileBytes.
  virtual void Compute(const Task& task) const = 0;

  const Terms& terms() const { return terms_; }

  const TensorSpec& output() const final { return terms_.output; }
  int64_t memory_bytes() const final;
  Estimate Meet(const Demand& demand, Input input) const final;
  absl::StatusOr<NodePtr> MakeNode(NodePtr input, const Wiring& wiring) const final;
  std::string Describe() const final;

 protected:
  explicit TiledPass(Terms terms) : terms_(std::move(terms)) {}

 private:
  const Terms terms_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_TILED_PASS_H_
