#include "kernels/copier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <tuple>

#include "absl/strings/str_format.h"
#include "kernels/shuffle.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

// A plane within so many bytes costs less to copy than to call a kernel for.
constexpr int64_t kTinyPlaneBytes = 512;
// Another loop is worth taking for the rows only if it spares this many calls.
constexpr int64_t kManyRows = 2 * kFewRows;
// Rows of a block lie apart in the output, where the CPU does not foresee them.
constexpr int64_t kRowsAhead = 4;
// A task has a box for its middle, and mostly one or two for each end.
constexpr size_t kSharedCopiers = 6;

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
  if (!PlanShuffle(params.width, inner, src_step, kVectorBytes, params.shuffle)) return nullptr;
  return GetVectorKernels().shuffle[params.shuffle.loads - 1];
}

void CopyDenseRow(const CopyParams& params, const Block& block) {
  GetVectorKernels().copy(block.dst, block.src, block.cols * params.width, {block.prefetch});
}

}  // namespace

Copier::Copier(int64_t width, const Dims& dims, bool bypass_cache) : outer_(Merged(dims)) {
  // A run that is dense on both sides is one wide element.
  if (!outer_.empty() && outer_.back().dst == width && outer_.back().src == width) {
    width *= TakeDim(outer_.size() - 1).extent;
  }
  params_.width = plane_.column_bytes = width;
  if (!ChooseTranspose()) {
    if (!ChooseShuffle() && !outer_.empty()) plane_.col = TakeDim(outer_.size() - 1);
    if (width >= kWideBytes) plane_.kind = Plane::Kind::kWideElements;
    ChooseRows();
  }
  if (bypass_cache) staged_ = StagedTiles::For(plane_, fewest_cols_);
  if (staged_) {
    params_ = staged_->KernelParams();
  } else {
    Traverse(bypass_cache);
  }
  if (plane_.kind == Plane::Kind::kElements) kernel_ = ElementKernel(params_);
}

void Copier::Traverse(bool bypass_cache) {
  traversal_ = PlanTraversal(plane_, outer_, bypass_cache);
  write_ = traversal_.bypass_cache ? GetVectorKernels().stream : GetVectorKernels().copy;

  params_.row = plane_.row;
  params_.col = plane_.col;
  params_.prefetch_step = traversal_.prefetch_step;
  params_.output_lead = traversal_.output_lead;
  params_.streams = traversal_.kernel_streams;
  if (traversal_.buffer_stride != 0) params_.row.dst = traversal_.buffer_stride;
  if (traversal_.swapped) std::swap(params_.row, params_.col);
}

std::shared_ptr<const Copier> Copier::Shared(int64_t width, const Dims& dims, bool bypass_cache) {
  struct Kept {
    std::tuple<int64_t, bool, const VectorKernels*> settings;  // tests change the kernels
    Dims dims;
    std::shared_ptr<const Copier> copier;
  };
  thread_local std::array<Kept, kSharedCopiers> kept;
  thread_local size_t turn = 0;
  const std::tuple settings(width, bypass_cache, &GetVectorKernels());
  for (const Kept& one : kept) {
    if (one.settings == settings && one.dims == dims) return one.copier;
  }
  Kept& oldest = kept[turn++ % kept.size()];
  oldest = {settings, dims, std::make_shared<const Copier>(width, dims, bypass_cache)};
  return oldest.copier;
}

std::string Copier::Describe() const {
  const char* const set = GetVectorKernels().instruction_set;
  std::string text;
  switch (plane_.kind) {
    case Plane::Kind::kElements:
      text = absl::StrFormat("%d-byte elements", params_.width);
      break;
    case Plane::Kind::kWideElements:
      return absl::StrFormat("runs of %d bytes (%s)", params_.width, set);
    case Plane::Kind::kShuffle:
      text = absl::StrFormat("shuffles of %d bytes from %d loads (%s)",
                             plane_.wide_vectors ? kWideVectorBytes : kVectorBytes,
                             params_.shuffle.loads, set);
      break;
    case Plane::Kind::kTranspose:
      text = absl::StrFormat("transposes of %d-byte elements (%s)", params_.width, set);
  }
  if (staged_) return text + ", in staged tiles";
  if (traversal_.block_rows == INT64_MAX) return text;
  return absl::StrFormat("%s, in tiles of %d x %d%s", text,
                         std::min(traversal_.block_rows, plane_.row.extent),
                         std::min(traversal_.block_cols, plane_.col.extent),
                         traversal_.buffer_stride != 0 ? " through a buffer" : "");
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
  const Dim col = TakeDim(outer_.size() - 1);
  Dim row = TakeDim(finest);
  if (row.src < 0) {
    start_ = {1, (row.extent - 1) * row.dst, (row.extent - 1) * row.src};
    row = {row.extent, -row.dst, -row.src};
  }
  plane_ = {Plane::Kind::kTranspose, row, col, width, true};
  fewest_rows_ = fewest_cols_ = kVectorBytes / width;
  return true;
}

bool Copier::ChooseShuffle() {
  // A vector of elements from as many lines gains nothing.
  if (!outer_.empty() && std::abs(outer_.back().src) >= kCacheLine &&
      outer_.back().extent * params_.width > kVectorBytes)
    return false;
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
    const auto inner = absl::MakeConstSpan(outer_).subspan(i + 1);
    kernel_ = ShuffleKernel(params_, inner, col.src);
    if (kernel_ == nullptr || col.extent < params_.shuffle.reach) continue;
    plane_ = {Plane::Kind::kShuffle, {}, col, col.dst};
    const ShuffleKernels* const wide_kernels = GetVectorKernels().wide_shuffle;
    if (Shuffle wide; wide_kernels != nullptr && col.extent * col.dst >= kWideVectorBytes &&
                      PlanShuffle(params_.width, inner, col.src, kWideVectorBytes, wide)) {
      params_.shuffle = wide;
      kernel_ = (*wide_kernels)[wide.loads - 1];
      fewest_cols_ = wide.cols;
      plane_.wide_vectors = true;
    }
    outer_.resize(i);
    return true;
  }
  return false;
}

void Copier::ChooseRows() {
  if (outer_.empty()) return;
  size_t rows = outer_.size() - 1;
  if (plane_.kind != Plane::Kind::kWideElements) {
    const size_t finest = FinestInInput(outer_);
    plane_.crosses_input =
        finest < outer_.size() && std::abs(outer_[finest].src) < std::abs(plane_.col.src);
    if (plane_.crosses_input) rows = finest;
    // A tiny plane is not worth a call to the kernel, so a longer loop gives the rows. With one
    // further in, the input is passed over once for each of the present rows, so they must be few.
    const bool few = outer_[rows].extent <= kFewRows && plane_.col.extent <= kManyRows;
    size_t longer = few ? outer_.size() - 1 : rows;
    while (longer > 0 && outer_[longer].extent <= kManyRows) --longer;
    if (longer != rows && outer_[longer].extent > kManyRows &&
        std::max(outer_[longer].dst, std::abs(outer_[longer].src)) <= kTinyPlaneBytes) {
      rows = longer;
      plane_.crosses_input = false;
    }
  }
  plane_.row = TakeDim(rows);
}

void Copier::Run(std::byte* dst, const std::byte* src) const {
  if (traversal_.buffer_stride == 0) return RunFrom(0, dst + start_.dst, src + start_.src, nullptr);
  alignas(kCacheLine) std::array<std::byte, kBlockBufferBytes> buffer;
  RunFrom(0, dst + start_.dst, src + start_.src, buffer.data());
}

void Copier::RunFrom(size_t depth, std::byte* dst, const std::byte* src, std::byte* buffer) const {
  if (depth + traversal_.loops_in_block < outer_.size()) {
    const Dim dim = outer_[depth];
    for (int64_t i = 0; i < dim.extent; ++i) {
      RunFrom(depth + 1, dst + (i * dim.dst), src + (i * dim.src), buffer);
    }
    return;
  }
  if (staged_) return staged_->Run(kernel_, params_, dst, src);
  const Dim& row = plane_.row;
  for (int64_t r = 0, rows = 0; r < row.extent; r += rows) {
    r = std::min(r, row.extent - fewest_rows_);
    rows = std::min(traversal_.block_rows, row.extent - r);
    RunRows(depth, dst + (r * row.dst), src + (r * row.src), rows, buffer);
  }
}

void Copier::RunRows(size_t depth, std::byte* dst, const std::byte* src, int64_t rows,
                     std::byte* buffer) const {
  if (depth == outer_.size()) return RunColumns(dst, src, rows, buffer);
  const Dim dim = outer_[depth];
  for (int64_t i = 0; i < dim.extent; ++i) {
    RunRows(depth + 1, dst + (i * dim.dst), src + (i * dim.src), rows, buffer);
  }
}

void Copier::RunColumns(std::byte* dst, const std::byte* src, int64_t rows,
                        std::byte* buffer) const {
  const Dim& row = plane_.row;
  const Dim& col = plane_.col;
  const int64_t drift = traversal_.swapped ? 0 : traversal_.prefetch_step - col.src;
  const auto block_at = [&](int64_t c, int64_t cols) {
    return Block{dst + (c * col.dst), src + (c * col.src), rows, cols,
                 traversal_.prefetch + (c * drift)};
  };
  if (plane_.kind == Plane::Kind::kWideElements) return RunWideElements(block_at(0, col.extent));
  if (traversal_.block_cols >= col.extent && buffer == nullptr) {
    return kernel_(params_, block_at(0, col.extent));
  }
  const int64_t width = plane_.column_bytes;
  const int64_t row_bytes = col.extent * width;
  const bool ends_on_lines = buffer != nullptr || traversal_.kernel_streams;
  for (int64_t begin = 0, end = 0; begin < row_bytes; begin = end) {
    end = std::min(begin + (traversal_.block_cols * width), row_bytes);
    // Half a line that is written past the cache costs a read too.
    if (ends_on_lines && end < row_bytes) end -= BytesPastBoundary(dst + end, kCacheLine);
    const int64_t c = std::min(begin / width, col.extent - fewest_cols_);
    Block block = block_at(c, std::max(CeilDiv(end, width) - c, fewest_cols_));
    if (buffer == nullptr) {
      kernel_(params_, block);
      continue;
    }
    block.dst = buffer;
    if (traversal_.swapped) std::swap(block.rows, block.cols);
    kernel_(params_, block);
    if (row.dst == traversal_.buffer_stride && end - begin == row.dst) {
      return write_(dst, buffer, rows * row_bytes, {});
    }
    for (int64_t r = 0; r < rows; ++r) {
      write_(dst + (r * row.dst) + begin,
             buffer + (r * traversal_.buffer_stride) + (begin - (c * width)), end - begin,
             {.dst = kRowsAhead * row.dst});
    }
  }
}

void Copier::RunWideElements(const Block& block) const {
  for (int64_t r = 0; r < block.rows; ++r) {
    for (int64_t c = 0; c < block.cols; ++c) {
      write_(block.dst + (r * plane_.row.dst) + (c * plane_.col.dst),
             block.src + (r * plane_.row.src) + (c * plane_.col.src), params_.width,
             {block.prefetch});
    }
  }
}

void CopyPart(std::byte* dst, absl::Span<const std::byte> part, int64_t whole_bytes) {
  if (part.empty()) return;
  const VectorKernels& kernels = GetVectorKernels();
  if (!ShouldBypassCache(whole_bytes)) {
    return kernels.copy(dst, part.data(), std::ssize(part), {kLeadBytes});
  }
  kernels.stream(dst, part.data(), std::ssize(part), {kLeadBytes});
  FlushStreams();
}

RowCopier::RowCopier(int64_t width, int64_t dst_stride, int64_t src_stride, int64_t prefetch)
    : prefetch_(prefetch) {
  params_.width = width;
  params_.col = {1, dst_stride, src_stride};
  params_.prefetch_step = src_stride;
  if (dst_stride == width && src_stride == width) {
    kernel_ = CopyDenseRow;
  } else if (dst_stride == width && width < kVectorBytes) {
    kernel_ = ShuffleKernel(params_, {}, src_stride);
  }
  if (kernel_ == nullptr) kernel_ = ElementKernel(params_);
}

}  // namespace restride::internal
