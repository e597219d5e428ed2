#ifndef RESTRIDE_KERNELS_REAL_FORM_H_
#define RESTRIDE_KERNELS_REAL_FORM_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/convert.h"
#include "restride/dtype.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {

// How a kernel that computes in floats reads and writes the elements of a dtype.
struct RealForm {
  // Of the integers, only those that float32 holds with bits to spare.
  static bool Takes(Dtype dtype) {
    return KindOf(dtype) == Kind::kFloat || dtype == Dtype::kUint8 || dtype == Dtype::kInt16 ||
           dtype == Dtype::kUint16;
  }

  explicit RealForm(Dtype of)
      : dtype(of),
        real(of == Dtype::kFloat64 ? of : Dtype::kFloat32),
        item_bytes(ItemSize(of)),
        is_integer(KindOf(of) != Kind::kFloat),
        widen(of == real ? nullptr : CastKernels(of, real, false).front().kernel),
        narrow(of == real ? nullptr : CastKernels(real, of, false).front().kernel) {}

  void Read(const std::byte* from, int64_t count, std::byte* reals) const {
    if (widen != nullptr) return widen(reals, from, count);
    std::memcpy(reals, from, count * item_bytes);
  }

  void Write(const std::byte* reals, int64_t count, std::byte* to) const {
    if (narrow != nullptr) return narrow(to, reals, count);
    std::memcpy(to, reals, count * item_bytes);
  }

  // Adding this to a float32 and taking it away again rounds it, with halves to even.
  static constexpr float kRounder = 0x1.8p23F;

  Dtype dtype;
  Dtype real;  // float32 or float64
  int64_t item_bytes;
  bool is_integer;
  ConvertKernel widen;   // null if the two are the same
  ConvertKernel narrow;  // likewise; an integer saturates, and loses its fraction
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_REAL_FORM_H_
