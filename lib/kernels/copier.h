#ifndef RESTRIDE_KERNELS_COPIER_H_
#define RESTRIDE_KERNELS_COPIER_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/copy_kernel.h"

namespace restride::internal {

// Outermost first, which is in order of falling output stride.
using Dims = absl::InlinedVector<Dim, 8>;

// A strided copy, prepared once and run at many addresses. Immutable, so thread-safe.
class Copier {
 public:
  // No extent may be 0, and no two elements may share output bytes.
  Copier(int64_t width, const Dims& dims, bool bypass_cache = false);

  // The pointers are those of the element at which every loop starts.
  void Run(std::byte* dst, const std::byte* src) const;

 private:
  bool ChooseTranspose();
  bool ChooseShuffle();
  void ChooseRows();
  Dim TakeDim(size_t index);
  void RunFrom(size_t depth, std::byte* dst, const std::byte* src) const;

  Dims outer_;  // the loops that are left around the kernel
  CopyParams params_;
  CopyKernel kernel_ = nullptr;
  int64_t block_rows_ = INT64_MAX;
  int64_t block_cols_ = INT64_MAX;
  Dim start_;  // where the kernel starts, if its rows run backwards
};

// A one-dimensional copy whose length is known only when it runs. Immutable, so thread-safe.
class RowCopier {
 public:
  RowCopier(int64_t width, int64_t dst_stride, int64_t src_stride);

  void Run(std::byte* dst, const std::byte* src, int64_t count) const {
    kernel_(params_, dst, src, 1, count);
  }

 private:
  CopyParams params_;
  CopyKernel kernel_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_COPIER_H_
