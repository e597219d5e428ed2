#include "graph/chunk_schedule.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/errors.h"
#include "exec/chunk_source.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

// Chunks in flight get this much memory, or enough for kAmpleFlight, within an eighth of the
// budget.
constexpr int64_t kFlightBytes = 32 << 20;
constexpr int64_t kAmpleFlight = 16;
// From quick storage, just enough are loaded at once to keep the threads busy.
constexpr int kChunksPerThread = 8;
constexpr int kMostStepsAhead = 1024;
constexpr size_t kMostChunksAhead = 16 << 10;

// Decoding a byte takes about as long as moving this many, and finding a chunk as moving the next.
constexpr double kCostOfDecodedByte = 4;
constexpr double kCostOfChunk = 32 << 10;

using ChunkId = std::pair<const ChunkSource*, int64_t>;

// Ends a walk early, and goes no further than this file.
absl::Status SeenEnough() { return absl::OutOfRangeError(""); }

// Plays the uses of chunks against a cache that drops the least recently used.
class Rehearsal {
 public:
  explicit Rehearsal(int64_t most_room) : most_room_(most_room) {}

  absl::Status BeginStep() {
    step_start_ = sums_.size();
    step_bytes_ = 0;
    return Spend(kEffortOfStep);
  }

  absl::Status Use(const ChunkSource& source, int64_t index) {
    Last& last = last_[{&source, index}];
    // The order within a step is not known, so all of its chunks count as in use together.
    if (last.use >= step_start_) return Spend(1);
    const int64_t bytes = source.cached_bytes();
    step_bytes_ += bytes;
    int64_t distance = INT64_MAX;
    if (last.use == 0) {
      all_bytes += bytes;
      if (sources.insert(&source).second)
        stored_chunks += static_cast<double>(source.sizes().count);
    } else {
      distance = SumTo(sums_.size() - 1) - SumTo(last.use - 1);
      wanted_bytes = std::max(wanted_bytes, distance);
      for (size_t i = last.use; i < sums_.size(); i += i & -i) sums_[i] -= bytes;
    }
    wanted_bytes = std::max(wanted_bytes, step_bytes_);
    if (distance > most_room_) {
      ++decodes;
      cost += kCostOfChunk + (kCostOfDecodedByte * static_cast<double>(bytes));
    }
    last.use = sums_.size();
    sums_.push_back(bytes + SumTo(last.use - 1) - SumTo(last.use & (last.use - 1)));
    return Spend(kEffortOfUse);
  }

  double chunks() const { return static_cast<double>(last_.size()); }

  absl::flat_hash_set<const ChunkSource*> sources;
  double stored_chunks = 0;  // that those have in all
  int64_t all_bytes = 0;     // of the chunks that were used
  int64_t wanted_bytes = 0;  // the least room in which none is decoded again
  double decodes = 0;
  double cost = 0;

 private:
  // These hold a rehearsal to some tens of milliseconds and a few megabytes.
  static constexpr int64_t kMostEffort = 1 << 20;
  static constexpr int64_t kEffortOfUse = 8;
  static constexpr int64_t kEffortOfStep = 32;

  struct Last {
    size_t use = 0;  // counted from 1
  };

  absl::Status Spend(int64_t effort) {
    return (effort_ += effort) <= kMostEffort ? absl::OkStatus() : SeenEnough();
  }

  int64_t SumTo(size_t use) const {
    int64_t sum = 0;
    for (; use > 0; use &= use - 1) sum += sums_[use];
    return sum;
  }

  const int64_t most_room_;
  absl::flat_hash_map<ChunkId, Last> last_;
  // A Fenwick tree over the uses, in which the last use of each chunk counts its bytes.
  std::vector<int64_t> sums_ = {0};
  size_t step_start_ = 0;
  int64_t step_bytes_ = 0;
  int64_t effort_ = 0;
};

}  // namespace

ChunkSchedule::ChunkSchedule(NodePtr root, ByteRange range, int64_t step_bytes)
    : root_(std::move(root)), range_(range), step_bytes_(step_bytes) {}

absl::StatusOr<std::unique_ptr<ChunkSchedule>> ChunkSchedule::Plan(
    NodePtr root, ByteRange range, absl::Span<const NodePtr> sources, const Limits& limits,
    Meter meter) {
  std::unique_ptr<ChunkSchedule> plan(new ChunkSchedule(std::move(root), range, limits.step_bytes));
  // Half the budget, and what rounding up the buffers adds to that. But no call may have the last
  // sixteenth, and chunks in flight may need most of an eighth.
  const int64_t sixteenth = limits.memory_budget / 16;
  const int64_t most_room = std::min(9 * sixteenth, (sixteenth / 4 * 53) - limits.other_bytes);
  Rehearsal rehearsal(most_room);
  const auto use = [&](const ChunkSource* source, int64_t i) { return rehearsal.Use(*source, i); };
  int64_t at = range.begin;
  while (at < range.end && !plan->estimated_) {
    RETURN_IF_ERROR(meter(0));
    const ByteRange step = plan->StepAt(at);
    plan->estimated_ = !rehearsal.BeginStep().ok() || !plan->root_->Foresee(step, use).ok();
    at = step.end;
  }

  int64_t largest = 0;
  for (const NodePtr& node : sources) {
    const ChunkSource* const source = node->chunks();
    if (source == nullptr || !(plan->estimated_ || rehearsal.sources.contains(source))) continue;
    largest = std::max(largest, source->cached_bytes());
    plan->scratch_bytes_ = std::max(plan->scratch_bytes_, source->sizes().scratch_bytes);
    plan->held_bytes_ += source->sizes().held_bytes;
  }
  if (largest == 0) return plan;

  const double scale = static_cast<double>(range.size()) / static_cast<double>(at - range.begin);
  plan->chunks_ = std::min(rehearsal.chunks() * scale, rehearsal.stored_chunks);
  plan->decodes_ = rehearsal.decodes * scale;
  plan->cost_ = rehearsal.cost * scale;
  plan->wanted_bytes_ = rehearsal.wanted_bytes;

  const int64_t each = largest + plan->scratch_bytes_;
  const int64_t ample =
      std::max(kFlightBytes, std::max<int64_t>(kAmpleFlight, limits.threads) * each);
  int64_t flight = std::min<int64_t>(std::min(ample, limits.memory_budget / 8) / each, kMostReads);
  int64_t room = rehearsal.wanted_bytes + (flight * largest);
  if (!plan->estimated_) {
    flight = std::min(flight, static_cast<int64_t>(rehearsal.chunks()));
    room = std::min(room, rehearsal.all_bytes);
  } else if (rehearsal.all_bytes <= 2 * rehearsal.wanted_bytes ||
             rehearsal.decodes * scale > 2 * rehearsal.stored_chunks) {
    room = most_room;  // the start did not show how long chunks stay in use
  }
  plan->flight_ = static_cast<int>(std::max<int64_t>(flight, 1));
  plan->room_ = std::max(largest, std::min(room, most_room));
  return plan;
}

ByteRange ChunkSchedule::StepAt(int64_t offset) const {
  const int64_t wanted = offset + kTaskBytes;
  const int64_t end = wanted < range_.end ? root_->Cut({offset, wanted}) : range_.end;
  return {offset, std::min({end, offset + step_bytes_, range_.end})};
}

std::string ChunkSchedule::Describe() const {
  const std::string count = absl::StrFormat("decode %s%.0f chunk%s", estimated_ ? "about " : "",
                                            chunks_, chunks_ == 1 ? "" : "s");
  if (wanted_bytes_ <= room_) return count + ", each once\n";
  // The rehearsal does not know that threads which run side by side may share a chunk.
  return absl::StrFormat(
      "%s, each up to about %.1f times: %d bytes of them are in use, and %d fit\n", count,
      decodes_ / chunks_, wanted_bytes_, room_);
}

absl::StatusOr<int64_t> ChunkSchedule::LoadFrom(int64_t offset, const Run& run) const {
  const Lock lock(mutex_);
  if (offset >= loaded_.begin && offset < loaded_.end) return loaded_.end;
  const size_t enough =
      run.slow() ? flight_ : std::min(flight_, kChunksPerThread * run.thread_count());
  absl::flat_hash_set<ChunkId> used;
  int64_t used_bytes = 0;
  std::vector<ChunkId> absent;
  const auto use = [&](const ChunkSource* source, int64_t index) {
    if (!used.insert({source, index}).second) return absl::OkStatus();
    used_bytes += source->cached_bytes();
    if (used_bytes > room_ || used.size() > kMostChunksAhead) return SeenEnough();
    // Finding a chunk also keeps it from making way for those that are loaded next.
    if (!run.cache->Find({source, index})) absent.emplace_back(source, index);
    return absl::OkStatus();
  };
  int64_t end = offset;
  for (int steps = 0; steps < kMostStepsAhead && end < range_.end && absent.size() < enough;
       ++steps) {
    RETURN_IF_ERROR(run.CheckStop());
    const ByteRange step = StepAt(end);
    const size_t before = absent.size();
    const bool fits = root_->Foresee(step, use).ok();
    // A first step that does not fit is left to get its chunks as it reads them.
    if (steps == 0) end = step.end;
    if (!fits || (before > 0 && absent.size() > enough)) {
      absent.resize(before);
      break;
    }
    end = step.end;
  }
  RETURN_IF_ERROR(run.ForEachRead(
      std::ssize(absent), std::min(run.thread_count(), flight_),
      [&](int64_t i) { return absent[i].first->Get(absent[i].second, run).status(); }));
  loaded_ = {offset, end};
  return end;
}

}  // namespace restride::internal
