#include "kernels/copier.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "kernels/shuffle.h"

namespace restride::internal {
namespace {

constexpr int64_t kCacheLine = 64;

// Drops loops of one step, and joins neighbours that continue each other on both sides.
Dims Merged(const Dims& dims) {
  Dims merged;
  for (const Dim& dim : dims) {
    if (dim.extent == 1) continue;
    if (!merged.empty() && merged.back().dst == dim.dst * dim.extent &&
        merged.back().src == dim.src * dim.extent) {
      merged.back() = {merged.back().extent * dim.extent, dim.dst, dim.src};
    } else {
      merged.push_back(dim);
    }
  }
  return merged;
}

// The loop that takes the shortest steps through the input, or dims.size() if none moves.
size_t FinestInInput(const Dims& dims) {
  size_t finest = dims.size();
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i].src == 0) continue;
    if (finest == dims.size() || std::abs(dims[i].src) <= std::abs(dims[finest].src)) finest = i;
  }
  return finest;
}

// Null if the CPU has no vectors or they would not help.
CopyKernel ShuffleKernel(CopyParams& params, absl::Span<const Dim> inner, int64_t src_step) {
  if (!PlanShuffle(params.width, inner, src_step, params.shuffle)) return nullptr;
  return GetVectorKernels().shuffle[params.shuffle.loads - 1];
}

void CopyDenseRow(const CopyParams& params, std::byte* dst, const std::byte* src, int64_t /*rows*/,
                  int64_t cols) {
  std::memcpy(dst, src, cols * params.width);
}

}  // namespace

Copier::Copier(int64_t width, const Dims& dims, bool bypass_cache) : outer_(Merged(dims)) {
  // A run that is dense on both sides is one wide element.
  if (!outer_.empty() && outer_.back().dst == width && outer_.back().src == width) {
    width *= TakeDim(outer_.size() - 1).extent;
  }
  params_.width = width;
  params_.bypass_cache = bypass_cache;
  if (ChooseTranspose()) return;
  if (!ChooseShuffle()) {
    if (!outer_.empty()) params_.col = TakeDim(outer_.size() - 1);
    kernel_ = ElementKernel(params_);
  }
  ChooseRows();
}

Dim Copier::TakeDim(size_t index) {
  const Dim dim = outer_[index];
  outer_.erase(outer_.begin() + index);
  return dim;
}

bool Copier::ChooseTranspose() {
  const int64_t width = params_.width;
  const size_t finest = FinestInInput(outer_);
  if (finest + 1 >= outer_.size() || width >= kVectorBytes ||
      !std::has_single_bit(static_cast<uint64_t>(width)) || outer_.back().dst != width ||
      outer_.back().src == 0 || std::abs(outer_[finest].src) != width ||
      std::min(outer_[finest].extent, outer_.back().extent) * width < kVectorBytes) {
    return false;
  }
  kernel_ = GetVectorKernels().transpose[std::countr_zero(static_cast<uint64_t>(width))];
  if (kernel_ == nullptr) return false;
  params_.col = TakeDim(outer_.size() - 1);
  const Dim row = TakeDim(finest);
  params_.row = row;
  if (row.src < 0) {
    start_ = {1, (row.extent - 1) * row.dst, (row.extent - 1) * row.src};
    params_.row = {row.extent, -row.dst, -row.src};
  }
  return true;
}

bool Copier::ChooseShuffle() {
  // Count the innermost loops that are dense in the output and begin within one vector. The
  // outermost of them that works becomes the columns.
  size_t first = outer_.size();
  for (int64_t bytes = params_.width;
       first > 0 && bytes <= kVectorBytes && outer_[first - 1].dst == bytes;) {
    bytes *= outer_[--first].extent;
  }
  for (size_t i = first; i < outer_.size(); ++i) {
    const Dim col = outer_[i];
    if (col.extent * col.dst < kVectorBytes) return false;
    kernel_ = ShuffleKernel(params_, absl::MakeConstSpan(outer_).subspan(i + 1), col.src);
    if (kernel_ != nullptr && col.extent >= params_.shuffle.reach) {
      params_.col = col;
      outer_.resize(i);
      return true;
    }
  }
  return false;
}

void Copier::ChooseRows() {
  if (outer_.empty()) return;
  const size_t finest = FinestInInput(outer_);
  const int64_t col_step = std::abs(params_.col.src);
  if (finest == outer_.size() || std::abs(outer_[finest].src) >= col_step ||
      params_.width >= 16 * kCacheLine) {
    params_.row = TakeDim(outer_.size() - 1);
    return;
  }
  // The rows share the input's cache lines, so take few enough columns at a time to keep those.
  params_.row = TakeDim(finest);
  block_cols_ = std::max<int64_t>(32, 8192 / col_step);
  block_rows_ = std::max<int64_t>(16, 2048 / std::abs(params_.row.src));
}

void Copier::Run(std::byte* dst, const std::byte* src) const {
  RunFrom(0, dst + start_.dst, src + start_.src);
}

void Copier::RunFrom(size_t depth, std::byte* dst, const std::byte* src) const {
  if (depth < outer_.size()) {
    const Dim dim = outer_[depth];
    for (int64_t i = 0; i < dim.extent; ++i) {
      RunFrom(depth + 1, dst + (i * dim.dst), src + (i * dim.src));
    }
    return;
  }
  const Dim& row = params_.row;
  const Dim& col = params_.col;
  for (int64_t r = 0, rows = 0; r < row.extent; r += rows) {
    rows = std::min(block_rows_, row.extent - r);
    for (int64_t c = 0, cols = 0; c < col.extent; c += cols) {
      cols = std::min(block_cols_, col.extent - c);
      kernel_(params_, dst + (r * row.dst) + (c * col.dst), src + (r * row.src) + (c * col.src),
              rows, cols);
    }
  }
}

RowCopier::RowCopier(int64_t width, int64_t dst_stride, int64_t src_stride) : kernel_(nullptr) {
  params_.width = width;
  params_.col = {1, dst_stride, src_stride};
  if (dst_stride == width && src_stride == width) {
    kernel_ = CopyDenseRow;
  } else if (dst_stride == width && width < kVectorBytes) {
    kernel_ = ShuffleKernel(params_, {}, src_stride);
  }
  if (kernel_ == nullptr) kernel_ = ElementKernel(params_);
}

}  // namespace restride::internal
