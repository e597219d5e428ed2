#include "base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

// Smaller buffers are malloc's business.
constexpr int64_t kLargeBytes = int64_t{256} << 10;

std::byte* Map(int64_t footprint) {
  void* block =
      mmap(nullptr, footprint, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  madvise(block, footprint, MADV_HUGEPAGE);  // only advice, so a refusal does not matter
  return static_cast<std::byte*>(block);
}

}  // namespace

int64_t Buffer::Footprint(int64_t size) {
  if (size < kLargeBytes) return size;
  // Eight sizes for each power of two, so that similar requests can share a block.
  return RoundUp(size, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 8));
}

absl::StatusOr<Buffer> Buffer::Allocate(int64_t size, BufferPool* pool) {
  const int64_t footprint = Footprint(size);
  std::byte* block = nullptr;
  if (footprint < kLargeBytes) {
    block = static_cast<std::byte*>(std::malloc(std::max<int64_t>(size, 1)));
  } else {
    block = pool != nullptr ? pool->Take(footprint) : Map(footprint);
  }
  if (block == nullptr) {
    return Error(Reason::kOutOfMemory, "the system has no memory for a buffer of %d bytes", size);
  }
  Buffer buffer;
  buffer.block_ = {block, Release{footprint, pool}};
  buffer.size_ = size;
  return buffer;
}

void Buffer::Release::operator()(std::byte* block) const {
  if (footprint < kLargeBytes) {
    std::free(block);
  } else if (pool != nullptr) {
    pool->Give({block, footprint});
  } else {
    munmap(block, footprint);
  }
}

BufferPool::BufferPool(int64_t max_idle_bytes, int64_t max_total_bytes)
    : max_idle_bytes_(max_idle_bytes), max_total_bytes_(max_total_bytes) {}

BufferPool::~BufferPool() {
  for (const Block& block : idle_) munmap(block.data, block.footprint);
}

int64_t BufferPool::idle_bytes() const {
  const Lock lock(mutex_);
  return idle_bytes_;
}

BufferPool::Loan BufferPool::LendRoom(int64_t bytes) {
  const Lock lock(mutex_);
  used_bytes_ += bytes;
  Trim();
  return {this, {bytes}};
}

void BufferPool::EndLoan::operator()(BufferPool* pool) const {
  const Lock lock(pool->mutex_);
  pool->used_bytes_ -= bytes;
}

std::byte* BufferPool::Take(int64_t footprint) {
  const Lock lock(mutex_);
  const auto newest = std::ranges::find(idle_.rbegin(), idle_.rend(), footprint, &Block::footprint);
  std::byte* data = nullptr;
  if (newest != idle_.rend()) {
    data = newest->data;
    idle_.erase(std::next(newest).base());
    idle_bytes_ -= footprint;
  } else {
    data = Map(footprint);
  }
  if (data != nullptr) used_bytes_ += footprint;
  Trim();
  return data;
}

void BufferPool::Give(Block block) {
  const Lock lock(mutex_);
  used_bytes_ -= block.footprint;
  idle_bytes_ += block.footprint;
  // A block that can never stay goes first, so that it does not push out the others.
  idle_.insert(block.footprint > max_idle_bytes_ ? idle_.begin() : idle_.end(), block);
  Trim();
}

void BufferPool::Trim() {
  std::vector<Block> dropped;
  while (!idle_.empty() &&
         idle_bytes_ > std::min(max_idle_bytes_, max_total_bytes_ - used_bytes_)) {
    dropped.push_back(idle_.front());
    idle_bytes_ -= idle_.front().footprint;
    idle_.pop_front();
  }
  if (dropped.empty()) return;
  mutex_.unlock();
  for (const Block& block : dropped) munmap(block.data, block.footprint);
  mutex_.lock();
}

}  // namespace restride::internal
