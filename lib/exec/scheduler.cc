#include "exec/scheduler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

// The memory of a plan is asked for in such amounts.
constexpr int64_t kPlanStepBytes = 64 << 10;
// With less, fetching ahead would keep too few reads in flight to help.
constexpr int64_t kLeastAheadBytes = 64 << 10;

// Decoding a picture in ever more parts would take time as the square of its size.
constexpr int64_t kMostPartsOfBlock = 4;

// Makes `held` at least `wanted`, if the call can have that.
bool GrowTo(int64_t& held, int64_t wanted, const Run& run) {
  if (wanted > held && (run.grow == nullptr || (*run.grow)(wanted - held))) held = wanted;
  return held >= wanted;
}

// A round with room to spare is followed by a longer one.
int64_t NextLength(const Round& round, int64_t most_bytes) {
  const bool roomy =
      round.least_bytes + round.fixed_bytes() + round.scratch_bytes <= most_bytes / 2 &&
      std::ssize(round.blocks) < kFewBlocks / 4;
  return round.range.size() * (roomy ? 2 : 1);
}

// Counts how often blocks are decoded.
class Tally {
 public:
  void Add(const Round& round) {
    for (const Round::Block& block : round.blocks) {
      const Source::Layout& layout = block.source->layout();
      if (sources_.insert(block.source).second) stored_ += static_cast<double>(layout.block_count);
      noun_ = noun_.empty() || noun_ == layout.noun ? layout.noun : "block";
      Use& use = uses_[{block.source, block.index}];
      most_times_ = std::max(most_times_, ++use.times);
      use.bytes =
          std::min(use.bytes + block.excerpt.bytes(), layout.block.Bytes(layout.block.whole));
      if (layout.bookmark_bytes == 0) largest_ = std::max(largest_, use.bytes);
      ++decodes_;
    }
  }

  // The most that is taken of one block whose decoding starts afresh each time.
  int64_t largest() const { return largest_; }

  // For a range that is `scale` times what was planned.
  std::string Describe(double scale, bool all_sources) const {
    if (uses_.empty()) return "";
    double blocks = static_cast<double>(uses_.size()) * scale;
    if (all_sources) blocks = std::min(blocks, stored_);
    const double times =
        std::max<double>(most_times_, std::ceil((decodes_ * scale / blocks) - 0.05));
    return absl::StrFormat("decode %s%.0f %s%s, each %s\n", scale > 1 ? "about " : "", blocks,
                           noun_, blocks == 1 ? "" : "s",
                           times == 1 ? "once"
                                      : absl::StrFormat("up to %s%.0f times, for lack of memory",
                                                        scale > 1 ? "about " : "", times));
  }

 private:
  struct Use {
    int times = 0;
    int64_t bytes = 0;
  };

  absl::flat_hash_map<BlockId, Use> uses_;
  int64_t largest_ = 0;
  absl::flat_hash_set<const Source*> sources_;
  std::string_view noun_;
  double stored_ = 0;
  double decodes_ = 0;
  int most_times_ = 0;
};

}  // namespace

Scheduler::Scheduler(NodePtr input, ByteRange range, const Limits& limits)
    : Node(Above(*input, input->size())), input_(std::move(input)), range_(range), limits_(limits) {
  progress_.position = range.begin;
}

absl::StatusOr<std::shared_ptr<const Scheduler>> Scheduler::Plan(NodePtr input, ByteRange range,
                                                                 const Limits& limits,
                                                                 Meter meter) {
  std::shared_ptr<Scheduler> scheduler(new Scheduler(std::move(input), range, limits));
  const Lock lock(scheduler->mutex_);
  if (scheduler->traits().backing == Backing::kBlocks) {
    RETURN_IF_ERROR(scheduler->MakeForecast(meter));
  }
  return scheduler;
}

absl::Status Scheduler::MakeForecast(Meter meter) {
  const auto afford = [&](int64_t bytes) -> absl::StatusOr<bool> {
    mutex_.AssertHeld();
    const int64_t more = RoundUp(std::max<int64_t>(bytes - progress_.plan_bytes, 0), 4096);
    progress_.plan_bytes += more;
    RETURN_IF_ERROR(meter(more));
    return true;
  };
  Tally tally;
  ByteRange rest = range_;
  for (int64_t length = INT64_MAX, effort = 0; !rest.empty() && effort < kBriefEffort;) {
    const bool is_first = rest.begin == range_.begin;
    ASSIGN_OR_RETURN(Round round,
                     PlanRound(*input_, {rest, length, limits_.threads, limits_.block_bytes,
                                         Backing::kBlocks, is_first, false, afford}));
    tally.Add(round);
    forecast_.cost += round.cost;
    const auto [least, ample] = RoomFor(round);
    forecast_.memory_bytes = std::max(forecast_.memory_bytes, ample);
    effort += round.effort;
    rest.begin = round.range.end;
    length = NextLength(round, limits_.block_bytes);
    if (is_first && !round.cut_short) progress_.first_round = std::move(round);
  }
  progress_.room_bytes = forecast_.memory_bytes =
      std::max(forecast_.memory_bytes, tally.largest() / kMostPartsOfBlock);
  const double scale = static_cast<double>(range_.size()) /
                       static_cast<double>(std::max<int64_t>(rest.begin - range_.begin, 1));
  forecast_.cost *= scale;
  forecast_.text = tally.Describe(scale, traits().joins == 0);
  return absl::OkStatus();
}

std::pair<int64_t, int64_t> Scheduler::RoomFor(const Round& round) const {
  for (const Round::Block& block : round.blocks) {
    const int64_t held = block.source->layout().held_bytes;
    if (held > 0 && progress_.sources.insert(block.source).second) progress_.held_bytes += held;
  }
  const int64_t decoders = std::min<int64_t>(limits_.threads, std::ssize(round.blocks));
  const int64_t least = round.fixed_bytes() + round.least_bytes + round.scratch_bytes;
  const int64_t ample =
      round.fixed_bytes() + round.ample_bytes +
      (decoders * std::min(round.scratch_bytes, kMaxTensorBytes / limits_.threads));
  return {progress_.held_bytes + least,
          progress_.held_bytes + std::max(least, std::min(ample, limits_.block_bytes))};
}

absl::Status Scheduler::Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const {
  // A loader that the run has already is that of a scheduler further up.
  const auto directly = [&] {
    Run own = run;
    own.loader = nullptr;
    return input_->Read(offset, out, own);
  };
  if (traits().backing != Backing::kBlocks && !run.storage_waits()) return directly();
  const Lock lock(mutex_);
  Progress& now = progress_;
  while (!out.empty()) {
    // Taken out, so that an error or a jump is followed by a new round.
    std::unique_ptr<Loader> loader = std::move(now.loader);
    if (!loader || offset != now.position || offset == loader->round().range.end) {
      loader.reset();
      now.position = offset;
      RETURN_IF_ERROR(BeginRound(run));
      loader = std::move(now.loader);
      if (!loader) return directly();
    }
    if (run.storage_waits()) {
      int64_t bytes = std::min(limits_.ahead_bytes, loader->ample_ahead_bytes());
      while (bytes >= kLeastAheadBytes && !GrowTo(now.ahead_bytes, bytes, run)) bytes /= 2;
      loader->FetchAhead(now.ahead_bytes);
    }
    const absl::Span<std::byte> part = out.subspan(0, loader->round().range.end - offset);
    RETURN_IF_ERROR(loader->Read(offset, part, run));
    now.position = offset += std::ssize(part);
    out.remove_prefix(part.size());
    if (offset < range_.end) now.loader = std::move(loader);
  }
  return absl::OkStatus();
}

absl::StatusOr<Round> Scheduler::NextRound(int64_t most_bytes, const Run& run) const {
  Progress& now = progress_;
  const bool waits = run.storage_waits();
  std::optional<Round> first = std::exchange(now.first_round, std::nullopt);
  if (first && first->range.begin == now.position && !waits) return *std::move(first);
  first.reset();
  const auto afford = [&](int64_t bytes) -> absl::StatusOr<bool> {
    mutex_.AssertHeld();
    RETURN_IF_ERROR(run.CheckStop());
    return bytes <= now.plan_bytes || GrowTo(now.plan_bytes, bytes + kPlanStepBytes, run);
  };
  return PlanRound(*input_, {{now.position, range_.end},
                             now.length,
                             limits_.threads,
                             most_bytes,
                             waits ? Backing::kFiles : Backing::kBlocks,
                             now.position == range_.begin,
                             true,
                             afford});
}

absl::Status Scheduler::BeginRound(const Run& run) const {
  Progress& now = progress_;
  int64_t most_bytes = limits_.block_bytes;
  Round round;
  int64_t least = 0;
  // If the reservation cannot grow, a shorter round makes do with what there is.
  for (;; most_bytes = std::max(most_bytes / 4, now.room_bytes - now.held_bytes)) {
    ASSIGN_OR_RETURN(round, NextRound(most_bytes, run));
    int64_t ample = 0;
    std::tie(least, ample) = RoomFor(round);
    if (GrowTo(now.room_bytes, ample, run) || GrowTo(now.room_bytes, least, run)) break;
    if (traits().backing != Backing::kBlocks) return absl::OkStatus();
    if (most_bytes > std::max<int64_t>(now.room_bytes - now.held_bytes, 0)) continue;
    if (least - now.held_bytes > limits_.block_bytes) {
      return Error(Reason::kOverMemoryBudget,
                   "decoding a later part of the result takes %d bytes of memory; this call may "
                   "have %d for it (--memory-budget)",
                   least - now.held_bytes, limits_.block_bytes);
    }
    return Error(Reason::kBusy, "the server has no room now to decode %d bytes; try again", least);
  }
  now.length = NextLength(round, most_bytes);

  Bookmarks bookmarks;
  for (const Round::Block& block : round.blocks) {
    const int64_t bytes = round.bookmark_bytes > 0 ? block.source->layout().bookmark_bytes : 0;
    if (bytes > 0) bookmarks.try_emplace(block.source, std::move(now.bookmarks[block.source]));
  }
  now.bookmarks = std::move(bookmarks);
  for (auto& [source, buffer] : now.bookmarks) {
    if (buffer.data() != nullptr) continue;
    ASSIGN_OR_RETURN(buffer, Buffer::Allocate(source->layout().bookmark_bytes, run.buffers));
    std::fill_n(buffer.data(), sizeof(int64_t), std::byte{0});
  }

  // Each further thread needs scratch, and is of use only if there is room for its blocks too.
  const int64_t spare = now.room_bytes - least;
  const int64_t for_blocks = (round.ample_bytes - round.least_bytes) / limits_.threads;
  const int64_t helpers = std::min<int64_t>(
      spare / std::max<int64_t>(round.scratch_bytes + (for_blocks / 2), 1), limits_.threads - 1);
  const Loader::Room room{round.least_bytes + spare - (helpers * round.scratch_bytes),
                          static_cast<int>(helpers) + 1};
  now.loader = std::make_unique<Loader>(*input_, std::move(round), room, now.bookmarks);
  return absl::OkStatus();
}

}  // namespace restride::internal
