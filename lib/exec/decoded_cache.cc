#include "exec/decoded_cache.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/errors.h"

namespace restride::internal {

absl::StatusOr<std::shared_ptr<const std::byte>> DecodedCache::Get(
    Key key, int64_t bytes, absl::FunctionRef<absl::StatusOr<Buffer>()> decode) {
  Lock lock(mutex_);
  while (true) {
    const auto found = by_key_.find(key.id);
    if (found != by_key_.end() ? found->second->ready : MakeRoom(bytes)) break;
    mutex_.Wait(changed_);
  }
  const auto [found, is_new] = by_key_.try_emplace(key.id);
  if (is_new) {
    found->second = items_.insert(items_.begin(), {key, bytes});
    used_ += bytes;
  }
  const auto place = found->second;
  Use(place);
  lock.unlock();
  // From here on, any way out releases the item, and one that is not ready is then dropped.
  const std::shared_ptr<Item> item = Handle(place);
  if (is_new) {
    ASSIGN_OR_RETURN(item->buffer, decode());
    lock.lock();
    item->ready = true;
    // The room that only the decoding took is free again.
    item->bytes = std::min(bytes, Buffer::Footprint(item->buffer.size()) + kBytesPerItem);
    used_ -= bytes - item->bytes;
    lock.unlock();
    changed_.notify_all();
  }
  return std::shared_ptr<const std::byte>(item, item->buffer.data());
}

std::optional<std::shared_ptr<const std::byte>> DecodedCache::Find(Key key) {
  Lock lock(mutex_);
  const auto found = by_key_.find(key.id);
  if (found == by_key_.end() || !found->second->ready) return std::nullopt;
  const auto place = found->second;
  Use(place);
  lock.unlock();
  const std::shared_ptr<Item> item = Handle(place);
  return std::shared_ptr<const std::byte>(item, item->buffer.data());
}

absl::StatusOr<Buffer> DecodedCache::InTurn(int threads,
                                            absl::FunctionRef<absl::StatusOr<Buffer>()> decode) {
  Lock lock(mutex_);
  while (in_turn_ >= threads) mutex_.Wait(turn_ended_);
  ++in_turn_;
  lock.unlock();
  const absl::Cleanup end_turn = [this] {
    const Lock again(mutex_);
    --in_turn_;
    turn_ended_.notify_one();
  };
  return decode();
}

void DecodedCache::Use(Items::iterator item) {
  items_.splice(items_.begin(), items_, item);
  ++item->users;
}

std::shared_ptr<DecodedCache::Item> DecodedCache::Handle(Items::iterator item) {
  return {&*item, [this, item](Item*) { Release(item); }};
}

bool DecodedCache::MakeRoom(int64_t bytes) {
  for (auto item = items_.end(); used_ + bytes > capacity_ && item != items_.begin();) {
    if ((--item)->users > 0) continue;
    used_ -= item->bytes;
    by_key_.erase(item->key.id);
    item = items_.erase(item);
  }
  return used_ + bytes <= capacity_ || items_.empty();
}

void DecodedCache::Release(Items::iterator item) {
  const Lock lock(mutex_);
  if (--item->users > 0) return;
  if (!item->ready) {
    used_ -= item->bytes;
    by_key_.erase(item->key.id);
    items_.erase(item);
  }
  changed_.notify_all();
}

}  // namespace restride::internal
