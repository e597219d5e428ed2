#include "formats/zarr/index_cache.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {

absl::StatusOr<std::shared_ptr<const ShardIndexBytes>> IndexCache::Get(
    int64_t shard, absl::FunctionRef<absl::StatusOr<ShardIndexBytes>()> read) {
  Lock lock(mutex_);
  WaitAside(mutex_, changed_, [&] {
    mutex_.AssertHeld();
    const auto found = by_shard_.find(shard);
    return !failure_.ok() ||
           (found != by_shard_.end() ? found->second->index != nullptr : MakeRoom());
  });
  RETURN_IF_ERROR(failure_);
  if (const auto found = by_shard_.find(shard); found != by_shard_.end()) {
    items_.splice(items_.end(), items_, found->second);
    return found->second->index;
  }
  const auto item = by_shard_[shard] = items_.insert(items_.end(), {shard});
  lock.unlock();

  std::shared_ptr<const ShardIndexBytes> index;
  absl::Status status;
  const absl::Cleanup publish = [&] {
    const Lock again(mutex_);
    if (IsInterruption(status)) failure_ = status;
    if (!(item->index = index)) {
      by_shard_.erase(shard);
      items_.erase(item);
    }
    changed_.notify_all();
  };
  absl::StatusOr<ShardIndexBytes> bytes = read();
  RETURN_IF_ERROR(status = bytes.status());
  return index = std::make_shared<const ShardIndexBytes>(*std::move(bytes));
}

bool IndexCache::Has(int64_t shard) {
  const Lock lock(mutex_);
  return by_shard_.contains(shard);
}

bool IndexCache::MakeRoom() {
  if (std::ssize(items_) < capacity_) return true;
  const auto oldest =
      std::ranges::find_if(items_, [](const Item& item) { return item.index != nullptr; });
  if (oldest == items_.end()) return false;
  by_shard_.erase(oldest->shard);
  items_.erase(oldest);
  return true;
}

}  // namespace restride::internal
