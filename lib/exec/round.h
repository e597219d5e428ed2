// Planning which blocks are loaded when.
#ifndef RESTRIDE_EXEC_ROUND_H_
#define RESTRIDE_EXEC_ROUND_H_

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "exec/source.h"

namespace restride::internal {

using BlockId = std::pair<const Source*, int64_t>;

// A range of a node, for which each block is fetched and decoded once. It is read in steps, and as
// much of a block as the round needs is held from the first step that needs it to the last.
struct Round {
  struct Step {
    ByteRange range;
    int blocks_end = 0;     // it needs none of the blocks from this one on
    int64_t new_bytes = 0;  // of those that it is the first to need
  };

  struct Block {
    const Source* source;
    int64_t index;
    int first_step;
    int last_step;
    Excerpt excerpt;
    int64_t fetched_bytes = 0;

    int64_t bytes() const { return Buffer::Footprint(excerpt.bytes()); }
  };

  ByteRange range;
  Backing least_backing = Backing::kBlocks;  // of the sources that it covers
  // The steps follow the blocks and not the range, so all of the range is held until they end.
  bool reordered = false;
  bool cut_short = false;  // to keep the plan small, and not for lack of room
  std::vector<Step> steps{};
  std::deque<Block> blocks{};  // in order of their first steps
  absl::flat_hash_map<BlockId, int> numbers{};

  int64_t least_bytes = 0;    // of blocks at once, if the steps are read one by one
  int64_t ample_bytes = 0;    // if they are read side by side
  int64_t scratch_bytes = 0;  // for each block that is being loaded
  int64_t bookmark_bytes = 0;
  double cost = 0;     // of loading, as bytes moved
  int64_t effort = 0;  // of planning, in needs

  // Apart from the blocks and their scratch.
  int64_t fixed_bytes() const { return bookmark_bytes + (reordered ? range.size() : 0); }
};

struct RoundTerms {
  ByteRange range;  // all that is yet to be read
  int64_t length;   // to try first
  int threads;
  int64_t most_bytes;
  Backing least_backing;
  bool is_first;  // no round has come before
  bool thorough;  // it may take long, if that saves decoding blocks again
  // Is told the size of the plan as that grows. False means that it should grow no more.
  absl::FunctionRef<absl::StatusOr<bool>(int64_t plan_bytes)> afford;
};

// A round at the start of the range, about as long as fits. If not even one element does, it is for
// one element all the same.
absl::StatusOr<Round> PlanRound(const Node& node, const RoundTerms& terms);

// The effort within which a plan takes some tens of milliseconds.
inline constexpr int64_t kBriefEffort = 2 << 20;
// A round seldom has more, so that the first bytes of a very long result come soon.
inline constexpr int64_t kFewBlocks = 16 << 10;

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_ROUND_H_
