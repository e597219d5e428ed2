#include "plan/gather.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "tensor/extents.h"

namespace restride::internal {
namespace {

constexpr int64_t kShortRunBytes = 4096;

}  // namespace

Dims ToDims(absl::Span<const Loop> loops, int64_t width, int64_t Coord::* source) {
  Dims dims;
  for (const Loop& loop : loops) {
    dims.push_back({loop.extent, loop.step.dst * width, loop.step.*source * width});
  }
  return dims;
}

Gather::Gather(int64_t item_size, Loops loops, int64_t time_stride,
               absl::Span<const int64_t> lengths, bool bypass_cache)
    : item_size_(item_size),
      time_stride_(time_stride),
      lengths_(lengths),
      outer_(std::move(loops)) {
  const auto is_plain = [time_stride](const Loop& loop) {
    return time_stride == 0 || (loop.step.row == 0 && loop.step.time == 0);
  };
  Loops block;
  while (!outer_.empty() && is_plain(outer_.back())) {
    block.insert(block.begin(), outer_.back());
    outer_.pop_back();
  }
  const bool is_one_run =
      block.empty() || (block.size() == 1 && block[0].step.dst == 1 && block[0].step.src == 1);
  const int64_t width = item_size * (block.empty() ? 1 : block[0].extent);
  if (!outer_.empty() && is_one_run) {
    inner_ = outer_.back();
    if (const Coord& step = inner_.step; step.row == 0) {
      const int64_t along = step.time * time_stride;
      reversed_.emplace(width, step.dst * item_size, (step.src - along) * item_size);
      straight_.emplace(width, step.dst * item_size, (step.src + along) * item_size);
      leaf_ = &Gather::CopyAlongTime;
    } else if (width == 1) {
      leaf_ = &Gather::CopyAcrossRows<1>;
    } else if (width == 2) {
      leaf_ = &Gather::CopyAcrossRows<2>;
    } else if (width == 4) {
      leaf_ = &Gather::CopyAcrossRows<4>;
    } else if (width == 8) {
      leaf_ = &Gather::CopyAcrossRows<8>;
    }
  }
  if (leaf_ != nullptr) {
    outer_.pop_back();
  } else {
    block_.emplace(item_size, ToDims(block, item_size), bypass_cache);
  }
  if (outer_.empty() || !is_one_run) return;

  int64_t bytes = width;
  if (leaf_ != nullptr) {
    bytes *= inner_.extent;
    if (!reversed_ || inner_.step.dst * item_size != width) return;
    if (bypass_cache && bytes <= kShortRunBytes && outer_.back().step.dst * item_size == bytes) {
      stream_ = GetVectorKernels().stream;
      leaf_ = &Gather::StreamAlongTime;
    }
    if (inner_.step.time * time_stride * item_size != width) return;
  }
  if (bytes > kShortRunBytes) return;
  prefetch_bytes_ = bytes;
  prefetch_lead_ = CeilDiv(kShortRunBytes / 2, bytes);
}

void Gather::Run(std::byte* dst, const std::byte* input, Coord origin) const {
  origin.dst = 0;
  RunFrom(0, dst, input, origin);
}

void Gather::RunFrom(size_t depth, std::byte* dst, const std::byte* input, const Coord& at) const {
  if (depth < outer_.size()) {
    const Loop& loop = outer_[depth];
    Coord next = at;
    for (int64_t i = 0; i < loop.extent; ++i, next = next + loop.step) {
      if (prefetch_bytes_ > 0 && depth + 1 == outer_.size() && i + prefetch_lead_ < loop.extent) {
        PrefetchAt(input, next + loop.step * prefetch_lead_);
      }
      RunFrom(depth + 1, dst, input, next);
    }
  } else if (block_) {
    block_->Run(dst + (at.dst * item_size_), Source(input, at));
  } else {
    (this->*leaf_)(dst + (at.dst * item_size_), input, at);
  }
}

const std::byte* Gather::Source(const std::byte* input, const Coord& at) const {
  if (time_stride_ == 0) return input + (at.src * item_size_);
  const int64_t length = lengths_[at.row];
  const int64_t time = at.time < length ? length - 1 - at.time : at.time;
  return input + ((at.src + (time * time_stride_)) * item_size_);
}

void Gather::PrefetchAt(const std::byte* input, const Coord& at) const {
  // A row is read in another order than it lies in, but from about the same place.
  const std::byte* const first =
      block_ ? Source(input, at) : input + ((at.src + (at.time * time_stride_)) * item_size_);
  for (int64_t offset = 0; offset < prefetch_bytes_; offset += kCacheLine) Prefetch(first, offset);
}

void Gather::StreamAlongTime(std::byte* dst, const std::byte* input, const Coord& at) const {
  std::array<std::byte, kShortRunBytes> row;
  CopyAlongTime(row.data(), input, at);
  stream_(dst, row.data(), inner_.extent * inner_.step.dst * item_size_, 0);
}

// Time crosses the row's length at most once, so the loop is two plain runs.
void Gather::CopyAlongTime(std::byte* dst, const std::byte* input, const Coord& at) const {
  const int64_t length = lengths_[at.row];
  const bool rising = inner_.step.time > 0;
  const int64_t distance = std::max<int64_t>(rising ? length - at.time : at.time - length + 1, 0);
  const int64_t first = std::min(inner_.extent, CeilDiv(distance, std::abs(inner_.step.time)));
  if (first > 0) (rising ? reversed_ : straight_)->Run(dst, Source(input, at), first);
  if (first < inner_.extent) {
    (rising ? straight_ : reversed_)
        ->Run(dst + (first * inner_.step.dst * item_size_), Source(input, at + inner_.step * first),
              inner_.extent - first);
  }
}

template <int kWidth>
void Gather::CopyAcrossRows(std::byte* dst, const std::byte* input, const Coord& at) const {
  // Copies, because a store of bytes could alias the members and force reloads.
  const Loop loop = inner_;
  const int64_t size = item_size_;
  const int64_t time_stride = time_stride_;
  const int64_t* const lengths = lengths_.data();
  Coord next = at;
  for (int64_t i = 0; i < loop.extent; ++i, next = next + loop.step) {
    const int64_t mirrored = lengths[next.row] - 1 - next.time;
    const int64_t time = mirrored >= 0 ? mirrored : next.time;
    std::memcpy(dst + (i * loop.step.dst * size),
                input + ((next.src + (time * time_stride)) * size), kWidth);
  }
}

}  // namespace restride::internal
