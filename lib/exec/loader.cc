#include "exec/loader.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {
namespace {

// So that the first of the results come soon, a batch keeps storage busy for this many turns at
// most.
constexpr int kMostTurnsInBatch = 16;
// Each block of a batch brings this much room for the gaps that join reads.
constexpr int64_t kGapBytesOfBlock = 4 << 10;
constexpr int64_t kAmpleGapBytesOfBlock = 64 << 10;

}  // namespace

Loader::Loader(const Node& node, Round round, Room room, const Bookmarks& bookmarks)
    : node_(node),
      round_(std::move(round)),
      room_(room),
      bookmarks_(bookmarks),
      slots_(round_.blocks.size()),
      last_of_(round_.steps.size()) {
  for (int i = 0; i < std::ssize(round_.blocks); ++i) {
    last_of_[round_.blocks[i].last_step].push_back(i);
    const int64_t fetched = round_.blocks[i].fetched_bytes;
    if (fetched > 0) ample_ahead_bytes_ += 2 * (fetched + kAmpleGapBytesOfBlock);
  }
}

absl::Status Loader::Read(int64_t offset, absl::Span<std::byte> out, Run run) {
  run.loader = this;
  if (!round_.reordered) return ReadSteps({offset, offset + std::ssize(out)}, out.data(), run);
  if (staged_.data() == nullptr) {
    ASSIGN_OR_RETURN(staged_, Buffer::Allocate(round_.range.size(), run.buffers));
    RETURN_IF_ERROR(ReadSteps(round_.range, staged_.data(), run));
  }
  std::copy_n(staged_.data() + (offset - round_.range.begin), out.size(), out.data());
  return absl::OkStatus();
}

absl::Status Loader::ReadSteps(ByteRange range, std::byte* out, const Run& run) {
  const auto bytes_of = [&](int step) {
    return step < std::ssize(round_.steps) ? Overlap(round_.steps[step].range, range).size() : 0;
  };
  Lock lock(mutex_);
  // The last read may have ended within its last step.
  if (next_step_ > 0 && bytes_of(next_step_ - 1) > 0) --next_step_;
  int step = next_step_;
  lock.unlock();
  for (int end = 0; bytes_of(step) > 0; step = end) {
    ASSIGN_OR_RETURN(const int at_hand, FetchFor(step, run));
    const auto is_short = [&](int i) { return bytes_of(i) <= kMostBytesForOneThread; };
    end = step + 1;
    while (end < at_hand && bytes_of(end) > 0 && is_short(end - 1) && is_short(end)) ++end;
    const auto take_steps = [&](int64_t /*thread*/) {
      while (const std::optional<int> next = BeginStep(end)) {
        RETURN_IF_ERROR(ReadStep(*next, range, out, run));
      }
      Lock again(mutex_);
      const int blocks_end = failed_ ? 0 : round_.steps[end - 1].blocks_end;
      again.unlock();
      return LoadUpTo(blocks_end, run);  // which helps those that are still at work
    };
    RETURN_IF_ERROR(run.ForEach(std::min(run.thread_count(), end - step), take_steps));
  }
  return absl::OkStatus();
}

absl::Status Loader::ReadStep(int step, ByteRange range, std::byte* out, Run run) {
  const ByteRange part = Overlap(round_.steps[step].range, range);
  bool failed = true;
  const absl::Cleanup end = [&] {
    EndStep(step, part.end == round_.steps[step].range.end, failed);
  };
  run.step = step;
  RETURN_IF_ERROR(run.CheckStop());
  RETURN_IF_ERROR(LoadUpTo(round_.steps[step].blocks_end, run));
  RETURN_IF_ERROR(
      node_.Read(part.begin, absl::MakeSpan(out + (part.begin - range.begin), part.size()), run));
  failed = false;
  return absl::OkStatus();
}

std::optional<int> Loader::BeginStep(int end) {
  const Lock lock(mutex_);
  WaitAside(mutex_, changed_, [&] {
    mutex_.AssertHeld();
    return failed_ || next_step_ >= end || running_.empty() ||
           held_bytes_ + round_.steps[next_step_].new_bytes <= room_.block_bytes;
  });
  if (failed_ || next_step_ >= end) return std::nullopt;
  if (next_step_ == begun_end_) held_bytes_ += round_.steps[begun_end_++].new_bytes;
  return running_.emplace_back(next_step_++);
}

void Loader::EndStep(int step, bool whole, bool failed) {
  const Lock lock(mutex_);
  std::erase(running_, step);
  failed_ = failed_ || failed;
  changed_.notify_all();
  if (failed_) return;
  if (whole) spent_.insert(spent_.end(), last_of_[step].begin(), last_of_[step].end());
  std::erase_if(spent_, [this](int number) {
    mutex_.AssertHeld();
    Round::Block& block = round_.blocks[number];
    const auto may_use = [&](int i) { return i >= block.first_step && i <= block.last_step; };
    // A block that was never used may still be with the thread that loads it.
    if (!slots_[number].ready || std::ranges::any_of(running_, may_use)) return false;
    block.excerpt.Clear();
    held_bytes_ -= block.bytes();
    return true;
  });
}

absl::Status Loader::LoadUpTo(int end, const Run& run) {
  const auto load = [&](int number) {
    Round::Block& block = round_.blocks[number];
    Slot& slot = slots_[number];
    const absl::Cleanup publish = [&] {
      const Lock lock(mutex_);
      slot.ready = true;
      changed_.notify_all();
    };
    slot.error = absl::ResourceExhaustedError("a block could not be loaded");  // if it throws
    const auto bookmarks = bookmarks_.find(block.source);
    slot.error = Load(block, std::exchange(slot.fetched, std::nullopt),
                      bookmarks != bookmarks_.end() ? bookmarks->second.data() : nullptr, run);
    // Any other error belongs to the step that reads the block.
    return IsInterruption(slot.error) && !IsFaultOfData(slot.error) ? slot.error : run.CheckStop();
  };
  const int left = end - loaded_end_;
  if (left <= 0) return absl::OkStatus();
  return run.ForEach(std::min({left, room_.decoders, run.thread_count()}), [&](int64_t) {
    for (int next = loaded_end_; next < end; next = loaded_end_) {
      if (loaded_end_.compare_exchange_weak(next, next + 1)) RETURN_IF_ERROR(load(next));
    }
    return absl::OkStatus();
  });
}

absl::Status Loader::Load(Round::Block& block, std::optional<Fetched> fetched, std::byte* bookmarks,
                          const Run& run) {
  {
    const Lock lock(mutex_);
    WaitAside(mutex_, changed_, [this] {
      mutex_.AssertHeld();
      return decoding_ < room_.decoders;
    });
    ++decoding_;
  }
  const absl::Cleanup end_turn = [this] {
    const Lock lock(mutex_);
    if (decoding_-- == room_.decoders) changed_.notify_all();
  };
  if (!fetched) fetched = Fetch(block, run);
  absl::Status status =
      fetched->ok()
          ? block.source->Decode({block.index, **std::move(fetched), bookmarks}, block.excerpt, run)
          : fetched->status();
  if (status.ok() || absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) return status;
  return Annotate(status, block.source->NameOf(block.index));
}

absl::StatusOr<bool> Loader::Copy(const Source& source, int64_t index, const Cuboid& within,
                                  std::byte* out, const Run& run) {
  const auto found = round_.numbers.find({&source, index});
  if (found == round_.numbers.end()) return false;
  const Round::Block& block = round_.blocks[found->second];
  if (run.step < block.first_step || run.step > block.last_step) return false;
  const Slot& slot = slots_[found->second];
  if (!slot.ready) {
    const Lock lock(mutex_);
    WaitAside(mutex_, changed_, [&] { return slot.ready.load(); });
  }
  RETURN_IF_ERROR(slot.error);
  return block.excerpt.CopyOut(within, out);
}

absl::Status Loader::CopyUnscheduled(const Source& source, int64_t index, const Cuboid& within,
                                     std::byte* out, const Run& run) {
  Round::Block block{&source, index, 0, 0, Excerpt(source.layout().block)};
  block.excerpt.Add(source.layout().block.Around(within));
  const Source::Effort effort = source.EffortFor(block.excerpt.hull());
  block.excerpt.Settle(effort.decoded);
  block.fetched_bytes = effort.fetched_bytes;
  RETURN_IF_ERROR(Load(block, std::nullopt, nullptr, run));
  block.excerpt.CopyOut(within, out);
  return absl::OkStatus();
}

absl::StatusOr<int> Loader::FetchFor(int step, const Run& run) {
  if (batch_bytes_ == 0) return static_cast<int>(round_.steps.size());
  const int needed_end = round_.steps[step].blocks_end;
  while (true) {
    if (!batch_.valid() && batch_end_ < std::ssize(slots_)) {
      RETURN_IF_ERROR(LoadUpTo(batch_begin_, run));  // which frees the batch before the last
      BeginBatch(run);
    }
    Lock lock(mutex_);
    const int fetched_end = fetched_end_;
    const bool has_ended = !fetching_;
    lock.unlock();
    if (has_ended && batch_.valid() && needed_end > batch_begin_) {
      RETURN_IF_ERROR(batch_.get());
      continue;
    }
    if (fetched_end >= needed_end) {
      return static_cast<int>(
          std::ranges::upper_bound(round_.steps, fetched_end, {}, &Round::Step::blocks_end) -
          round_.steps.begin());
    }
    RETURN_IF_ERROR(LoadUpTo(fetched_end, run));
    const Lock again(mutex_);
    WaitAside(mutex_, arrived_, [&] {
      mutex_.AssertHeld();
      return fetched_end_ > fetched_end || !fetching_;
    });
  }
}

void Loader::BeginBatch(const Run& run) {
  const Storage::Profile profile = run.storage->profile();
  const int64_t most_blocks = kMostTurnsInBatch * profile.reads_in_flight;
  std::vector<int> numbers;
  int64_t spare_bytes = batch_bytes_;
  batch_begin_ = batch_end_ = std::max(batch_end_, loaded_end_.load());
  for (int64_t bytes = 0; batch_end_ < std::ssize(slots_); ++batch_end_) {
    const int64_t size = round_.blocks[batch_end_].fetched_bytes;
    // One that is too large for any batch is fetched when it is loaded.
    if (size == 0 || size + kGapBytesOfBlock > batch_bytes_) continue;
    bytes += size + kGapBytesOfBlock;
    if (bytes > batch_bytes_ || std::ssize(numbers) == most_blocks) break;
    numbers.push_back(batch_end_);
    spare_bytes -= size;
  }
  const Lock lock(mutex_);
  fetched_end_ = numbers.empty() ? batch_end_ : numbers[0];
  batch_ = std::async([this, numbers = std::move(numbers), end = batch_end_, spare_bytes, run] {
    return FetchBatch(numbers, end, spare_bytes, run);
  });
  // If the system has no thread for it, it runs when it is waited for.
  fetching_ = batch_.wait_for(std::chrono::seconds(0)) != std::future_status::deferred;
}

absl::Status Loader::FetchBatch(const std::vector<int>& numbers, int end, int64_t spare_bytes,
                                const Run& run) {
  const absl::Cleanup announce_end = [this] {
    const Lock lock(mutex_);
    fetching_ = false;
    arrived_.notify_one();
  };
  std::vector<const Round::Block*> blocks;
  blocks.reserve(numbers.size());
  for (const int number : numbers) blocks.push_back(&round_.blocks[number]);
  size_t awaited = 0;  // the first that has not come
  return FetchTogether(blocks, spare_bytes, run, [&](size_t place, Fetched fetched) {
    const Lock lock(mutex_);
    slots_[numbers[place]].fetched = std::move(fetched);
    if (place != awaited) return;
    while (awaited < numbers.size() && slots_[numbers[awaited]].fetched) ++awaited;
    fetched_end_ = awaited < numbers.size() ? numbers[awaited] : end;
    arrived_.notify_one();
  });
}

}  // namespace restride::internal
