#include "storage/header_cache.h"

#include "absl/time/clock.h"

namespace restride::internal {
namespace {

// For mounts that do not keep times well, such as a bucket's folders.
constexpr absl::Duration kMaxAge = absl::Minutes(1);

// File times move in ticks, and two writes in one tick leave the same state.
absl::Duration LongestTick(absl::Time stamp) {
  return absl::ToTimespec(stamp).tv_nsec == 0 ? absl::Seconds(2) : absl::Milliseconds(50);
}

}  // namespace

std::shared_ptr<const Cacheable> HeaderCache::Find(const FileState& state) {
  Slots dropped;
  const Lock lock(mutex_);
  const auto found = by_identity_.find(state.identity);
  if (found == by_identity_.end()) return nullptr;
  const Slots::iterator slot = found->second;
  if (slot->state != state || (!state.pinned() && absl::Now() - slot->kept_at > kMaxAge)) {
    Drop(slot, dropped);
    return nullptr;
  }
  slots_.splice(slots_.begin(), slots_, slot);
  return slot->item;
}

void HeaderCache::Offer(const FileState& state, absl::Time read_at,
                        std::shared_ptr<const Cacheable> item) {
  Slots dropped;
  const Lock lock(mutex_);
  if (const auto old = by_identity_.find(state.identity); old != by_identity_.end()) {
    Drop(old->second, dropped);
  }
  const int64_t bytes = item->memory_bytes();
  if (bytes < kMinItemBytes || bytes > capacity_bytes_ ||
      read_at - state.touched < LongestTick(state.touched)) {
    return;
  }
  while (bytes_ + bytes > capacity_bytes_) Drop(std::prev(slots_.end()), dropped);
  slots_.push_front({state, absl::Now(), std::move(item)});
  by_identity_[state.identity] = slots_.begin();
  bytes_ += bytes;
}

void HeaderCache::Drop(Slots::iterator slot, Slots& dropped) {
  bytes_ -= slot->item->memory_bytes();
  by_identity_.erase(slot->state.identity);
  dropped.splice(dropped.end(), slots_, slot);
}

}  // namespace restride::internal
