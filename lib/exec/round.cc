#include "exec/round.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

// A step is not cut any finer to bring in less than this.
constexpr int64_t kAmpleStepBytes = 4 << 20;
constexpr size_t kMostNeedsOfStep = 128 << 10;
// In the plan, and in the loader that carries it out.
constexpr int64_t kBytesPerBlock = 320;
constexpr int64_t kBytesPerStep = 128;
// Beside that of their needs, which count as 1 each.
constexpr int64_t kEffortOfBlock = kBriefEffort / kFewBlocks;
constexpr int64_t kEffortOfWalk = 32;
constexpr int64_t kThoroughEffort = 32 * kBriefEffort;

// Walks a range in steps and notes what they need, until the plan is as large as it may be.
class Walker {
 public:
  Walker(const Node& node, const RoundTerms& terms, int64_t most_blocks)
      : node_(node), terms_(terms), most_blocks_(most_blocks) {}

  // A step begins wherever new blocks are needed, and is found by doubling and halving. So the work
  // follows the blocks, and not the length of the range.
  absl::StatusOr<Round> InOrder(ByteRange range) && {
    // A range that needs little is one step.
    int64_t length = range.size();
    int64_t most_new_bytes = ample_bytes();
    for (int64_t at = range.begin; at < range.end && (at == range.begin || !full_);) {
      ByteRange step = StepAt(at, length, range.end);
      if (length <= kTaskBytes) {
        ASSIGN_OR_RETURN(step, Narrowed(step));
      } else {
        ASSIGN_OR_RETURN(const bool complete, Collect(step, std::exchange(most_new_bytes, 0)));
        length = round_.steps.empty() ? kTaskBytes : length / 2;
        if (!complete) continue;
      }
      most_new_bytes = 0;
      const bool is_new = round_.steps.empty() || !needs_.new_blocks.empty();
      if (is_new) round_.steps.push_back({{at, at}});
      at = round_.steps.back().range.end = step.end;
      RETURN_IF_ERROR(Commit());
      length = is_new ? std::min(2 * step.size(), kTaskBytes) : 2 * step.size();
    }
    round_.range = {range.begin, round_.steps.back().range.end};
    round_.cut_short = round_.range.end < range.end;
    return std::move(*this).Finish();
  }

  // With steps that need few blocks each, and those that need the same ones next to each other.
  // Nothing if the plan grows too large.
  absl::StatusOr<std::optional<Round>> ByBlocks(ByteRange range) && {
    std::vector<std::pair<std::pair<int64_t, int64_t>, ByteRange>> steps;  // after its last block
    absl::flat_hash_map<const Source*, int64_t> ranks;
    for (ByteRange step{range.begin - kTaskBytes, range.begin}; step.end < range.end;) {
      const int64_t length = std::min(2 * step.size(), kTaskBytes);
      ASSIGN_OR_RETURN(step, Narrowed(StepAt(step.end, length, range.end)));
      auto& last = steps.emplace_back(std::pair(-1, 0), step).first;
      for (const auto& [id, box] : needs_.all) {
        last = std::max(last, {ranks.try_emplace(id.first, ranks.size()).first->second, id.second});
      }
      RETURN_IF_ERROR(Grow(kBytesPerStep));
      if (full_) return std::nullopt;
    }
    std::ranges::stable_sort(steps, {}, [](const auto& step) { return step.first; });
    round_.effort = 0;
    for (const auto& [last, step] : steps) {
      RETURN_IF_ERROR(Collect(step).status());
      round_.steps.push_back({step});
      RETURN_IF_ERROR(Commit());
      if (full_) return std::nullopt;
    }
    round_.range = range;
    round_.reordered = true;
    return std::move(*this).Finish();
  }

 private:
  struct Need {
    BlockId id;
    Box box;
  };

  // Of one step.
  struct Needs {
    std::vector<Need> all;
    absl::flat_hash_set<BlockId> new_blocks;  // to the round
    int64_t new_bytes = 0;                    // roughly
  };

  int64_t ample_bytes() const { return std::min(kAmpleStepBytes, terms_.most_bytes / 8); }

  ByteRange StepAt(int64_t at, int64_t length, int64_t end) const {
    return {at, length < end - at ? std::min(node_.Cut({at, at + length}), end) : end};
  }

  absl::Status Grow(int64_t bytes) {
    plan_bytes_ += bytes;
    const int64_t all = plan_bytes_ + static_cast<int64_t>(needs_.all.capacity() * sizeof(Need));
    ASSIGN_OR_RETURN(const bool affordable, terms_.afford(all));
    full_ = full_ || !affordable || plan_bytes_ > std::max(terms_.most_bytes / 4, kTaskBytes) ||
            std::ssize(round_.blocks) > most_blocks_ ||
            round_.effort > (terms_.thorough ? kThoroughEffort : kBriefEffort);
    return absl::OkStatus();
  }

  // Lists the needs of a step. False if they are too many, or bring in too much.
  absl::StatusOr<bool> Collect(ByteRange step, int64_t most_new_bytes = kMaxTensorBytes) {
    needs_.all.clear();
    needs_.new_blocks.clear();
    needs_.new_bytes = 0;
    bool complete = true;
    const auto note = [&](const Source* source, int64_t index, const Cuboid& within) {
      const BlockShape& shape = source->layout().block;
      const Need need{{source, index}, shape.Around(within)};
      if (!round_.numbers.contains(need.id) && needs_.new_blocks.insert(need.id).second) {
        const int64_t bytes = shape.Bytes(source->EffortFor(need.box).decoded.value_or(need.box));
        needs_.new_bytes = std::min(needs_.new_bytes + bytes, kMaxTensorBytes);
      }
      complete = needs_.all.size() < kMostNeedsOfStep && needs_.new_bytes <= most_new_bytes;
      if (!complete) return absl::CancelledError();
      needs_.all.push_back(need);
      return needs_.all.size() % 4096 == 0 ? Grow(0) : absl::OkStatus();
    };
    int64_t forks = 0;
    const auto fork = [&] { return ++forks % 4096 == 0 ? Grow(0) : absl::OkStatus(); };
    const absl::Status status =
        node_.Needs({1, step.size(), {}, {{step.begin, 0}}}, {terms_.least_backing, note, fork});
    if (complete) RETURN_IF_ERROR(status);
    round_.effort += std::ssize(needs_.all) + kEffortOfWalk;
    RETURN_IF_ERROR(Grow(0));
    return complete;
  }

  // Halves a step while it brings in much, and its first half takes fewer blocks. Lists its needs.
  absl::StatusOr<ByteRange> Narrowed(ByteRange step) {
    ASSIGN_OR_RETURN(bool complete, Collect(step));
    while (step.size() > kMaxItemSize &&
           (!complete || (needs_.new_blocks.size() > 1 && needs_.new_bytes > ample_bytes()))) {
      ByteRange half{step.begin, step.begin + RoundUp(step.size() / 2, kMaxItemSize)};
      half.end = std::min(half.end, node_.Cut(half));
      Needs of_whole = std::exchange(needs_, {});
      const bool was_complete = complete;
      ASSIGN_OR_RETURN(complete, Collect(half));
      if (was_complete && 4 * needs_.new_blocks.size() > 3 * of_whole.new_blocks.size()) {
        needs_ = std::move(of_whole);
        break;
      }
      step = half;
    }
    return step;
  }

  // Gives the listed needs to the last step.
  absl::Status Commit() {
    const int step = static_cast<int>(round_.steps.size()) - 1;
    int64_t bytes = round_.steps[step].blocks_end == 0 ? kBytesPerStep : 0;
    for (const auto& [id, box] : needs_.all) {
      const auto [found, is_new] = round_.numbers.try_emplace(id, round_.blocks.size());
      if (is_new) {
        round_.blocks.push_back(
            {id.first, id.second, step, step, Excerpt(id.first->layout().block)});
        bytes += kBytesPerBlock;
        round_.effort += kEffortOfBlock;
      }
      Round::Block& block = round_.blocks[found->second];
      block.last_step = step;
      bytes -= block.excerpt.table_bytes();
      block.excerpt.Add(box);
      bytes += block.excerpt.table_bytes();
    }
    round_.steps[step].blocks_end = static_cast<int>(round_.blocks.size());
    return Grow(bytes);
  }

  Round Finish() && {
    const auto add = [](int64_t& sum, int64_t bytes) {
      sum = std::min(sum + bytes, kMaxTensorBytes);
    };
    const bool is_alone = terms_.is_first && round_.range.end == terms_.range.end;
    std::vector<int64_t> spent(round_.steps.size());
    int64_t all = 0;
    for (Round::Block& block : round_.blocks) {
      const Source::Layout& layout = block.source->layout();
      const Source::Effort effort = block.source->EffortFor(block.excerpt.hull());
      block.excerpt.Settle(effort.decoded);
      block.fetched_bytes = Buffer::Footprint(effort.fetched_bytes);
      int64_t scratch = block.fetched_bytes + effort.scratch_bytes;
      if (effort.decoded && !block.excerpt.is(*effort.decoded)) {
        scratch += Buffer::Footprint(layout.block.Bytes(*effort.decoded));
      }
      round_.scratch_bytes = std::max(round_.scratch_bytes, scratch);
      round_.cost += effort.cost;
      if (!is_alone) round_.bookmark_bytes += layout.bookmark_bytes;
      add(round_.steps[block.first_step].new_bytes, block.bytes());
      add(spent[block.last_step], block.bytes());
      add(all, block.bytes());
    }
    int64_t held = 0;
    int64_t largest = 0;
    for (size_t i = 0; i < spent.size(); held -= spent[i++]) {
      add(held, round_.steps[i].new_bytes);
      round_.least_bytes = std::max(round_.least_bytes, held);
      largest = std::max(largest, round_.steps[i].new_bytes);
    }
    const int64_t beside = largest <= all / terms_.threads ? terms_.threads * largest : all;
    round_.ample_bytes = std::min(round_.least_bytes + (node_.traits().ordered ? 0 : beside), all);
    round_.least_backing = terms_.least_backing;
    return std::move(round_);
  }

  const Node& node_;
  const RoundTerms& terms_;
  const int64_t most_blocks_;
  Round round_;
  Needs needs_;
  int64_t plan_bytes_ = 0;
  bool full_ = false;
};

// Where a round that must end soon had best do so: between two steps that share little. Of the last
// steps that is not known yet.
int64_t QuietestEnd(const Round& round) {
  std::vector<int64_t> shared(round.steps.size() + 1);
  for (const Round::Block& block : round.blocks) {
    ++shared[block.first_step + 1];
    --shared[block.last_step + 1];
  }
  std::partial_sum(shared.begin(), shared.end(), shared.begin());
  const int64_t steps = std::ssize(round.steps);
  if (steps < 8) return round.range.end;
  const auto least =
      std::prev(std::min_element(std::reverse_iterator(shared.begin() + (steps * 3 / 4)),
                                 std::reverse_iterator(shared.begin() + (steps / 4)))
                    .base());
  return round.steps[least - shared.begin()].range.begin;
}

// Whether later rounds may well decode the same blocks again.
bool LeavesMostUnused(const Round& round) {
  double balance = 0;
  for (const Round::Block& block : round.blocks) {
    const BlockShape& shape = block.source->layout().block;
    balance += static_cast<double>(shape.Bytes(shape.whole) - (2 * block.excerpt.bytes()));
  }
  return balance > 0;
}

}  // namespace

absl::StatusOr<Round> PlanRound(const Node& node, const RoundTerms& terms) {
  // How many times too large it is. Past a point, thinner rounds would be a waste of time.
  const auto excess = [&](const Round& round) {
    const int64_t room = std::max({terms.most_bytes - round.scratch_bytes,
                                   (terms.most_bytes / 8) + 1, round.scratch_bytes / 2});
    return CeilDiv(round.least_bytes + round.fixed_bytes(), room);
  };
  const int64_t begin = terms.range.begin;
  int64_t length = std::min(terms.length, terms.range.size());
  int64_t most_blocks = kFewBlocks;
  int64_t effort = 0;
  std::optional<Round> longer;  // that would do, but for its scratch
  bool cut_short = false;
  while (true) {
    ASSIGN_OR_RETURN(Round round,
                     Walker(node, terms, most_blocks).InOrder({begin, begin + length}));
    round.effort = effort += round.effort;
    length = round.range.size();
    const int64_t times = excess(round);
    if (times <= 1 && round.cut_short && !cut_short) {
      if (terms.thorough && std::ssize(round.blocks) > most_blocks && LeavesMostUnused(round)) {
        most_blocks *= 4;
        length = terms.range.size();
      } else {
        length = QuietestEnd(round) - begin;
        cut_short = true;
      }
      continue;
    }
    round.cut_short = round.cut_short || cut_short;
    if (longer && longer->scratch_bytes <= round.scratch_bytes) return *std::move(longer);
    if (length <= kMaxItemSize || (times <= 1 && round.scratch_bytes <= terms.most_bytes))
      return round;
    if (times <= 1) {
      // That of a picture, for one, shrinks with the round.
      longer = std::move(round);
      length = RoundUp(length / 2, kMaxItemSize);
      continue;
    }
    // An upload can be read only in its order.
    if (length < std::min(round.least_bytes, terms.most_bytes) && !node.traits().streamed &&
        !node.traits().ordered) {
      const ByteRange range = std::exchange(round, {}).range;
      ASSIGN_OR_RETURN(std::optional<Round> turned,
                       Walker(node, terms, most_blocks).ByBlocks(range));
      if (turned && excess(*turned) <= 1 && turned->scratch_bytes <= terms.most_bytes) {
        turned->effort += effort;
        return *std::move(turned);
      }
    }
    length = std::max<int64_t>(RoundUp(CeilDiv(length, times), kMaxItemSize), kMaxItemSize);
    cut_short = false;
  }
}

}  // namespace restride::internal
