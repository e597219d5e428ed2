#ifndef RESTRIDE_KERNELS_COPIER_H_
#define RESTRIDE_KERNELS_COPIER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/types/span.h"
#include "kernels/copy_kernel.h"
#include "kernels/staged_tiles.h"
#include "kernels/traversal.h"

namespace restride::internal {

// A strided copy, prepared once and run at many addresses. Immutable, so thread-safe.
class Copier {
 public:
  // No extent may be 0, and no two elements may share output bytes. `bypass_cache` obliges the
  // caller to FlushStreams.
  Copier(int64_t width, const Dims& dims, bool bypass_cache = false);

  // The same, but a thread keeps its last few. The tasks of a stage, and the parts of a batch, have
  // the same loops at other addresses.
  static std::shared_ptr<const Copier> Shared(int64_t width, const Dims& dims,
                                              bool bypass_cache = false);

  // The pointers are those of the element at which every loop starts.
  void Run(std::byte* dst, const std::byte* src) const;

  // Its kernel and blocks, for people.
  std::string Describe() const;

 private:
  bool ChooseTranspose();
  bool ChooseShuffle();
  void ChooseRows();
  void Traverse(bool bypass_cache);
  Dim TakeDim(size_t index);
  void RunFrom(size_t depth, std::byte* dst, const std::byte* src, std::byte* buffer) const;
  void RunRows(size_t depth, std::byte* dst, const std::byte* src, int64_t rows,
               std::byte* buffer) const;
  void RunColumns(std::byte* dst, const std::byte* src, int64_t rows, std::byte* buffer) const;
  void RunWideElements(const Block& block) const;

  Dims outer_;  // the loops that are left around the plane
  Plane plane_;
  Dim start_;  // where the plane starts, if its rows have been turned round
  // A block that would be thinner overlaps its neighbour.
  int64_t fewest_rows_ = 1;
  int64_t fewest_cols_ = 1;
  Traversal traversal_;
  std::optional<StagedTiles> staged_;  // in place of the traversal
  CopyKernel kernel_ = nullptr;        // null for wide elements
  CopyParams params_;                  // the plane as the kernel sees it
  RunKernel write_ = nullptr;          // for wide elements, and for what leaves the buffer
};

// Copies one part of something that has `whole_bytes` in all.
void CopyPart(std::byte* dst, absl::Span<const std::byte> part, int64_t whole_bytes);

// A one-dimensional copy whose length is known only when it runs. Immutable, so thread-safe.
class RowCopier {
 public:
  // `prefetch` is as in Block.
  RowCopier(int64_t width, int64_t dst_stride, int64_t src_stride, int64_t prefetch);

  void Run(std::byte* dst, const std::byte* src, int64_t count) const {
    kernel_(params_, {dst, src, 1, count, prefetch_});
  }

 private:
  CopyParams params_;
  CopyKernel kernel_ = nullptr;
  int64_t prefetch_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_COPIER_H_
