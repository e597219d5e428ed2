// Highway compiles this file once for each instruction set. The loops are plain ones, which the
// compiler vectorises.
#include "kernels/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/arithmetic.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
#include "hwy/highway.h"
#include "kernels/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {

using ops::BinaryFunction;
using ops::UnaryFunction;

template <typename T>
HWY_INLINE T ElementAt(const std::byte* elements, int64_t i) {
  T value;
  std::memcpy(&value, elements + (i * sizeof value), sizeof value);
  return value;
}

// Which of two NaNs a sum keeps is up to the compiler, and the sign of a new one up to the CPU.
template <typename T>
HWY_INLINE T OneNan(T value) {
  return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
}

// Integers wrap around, which only the unsigned ones of a whole word may do in C++.
template <typename T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <UnaryFunction kFunction, typename T>
HWY_INLINE T UnaryOf(T x) {
  if constexpr (std::is_integral_v<T>) {
    return kFunction == UnaryFunction::kAbs && x > 0
               ? x
               : static_cast<T>(0 - static_cast<Wrapping<T>>(x));
  } else if constexpr (kFunction == UnaryFunction::kNegative) {
    return -x;
  } else if constexpr (kFunction == UnaryFunction::kAbs) {
    return std::abs(x);
  } else if constexpr (kFunction == UnaryFunction::kSqrt) {
    return OneNan(std::sqrt(x));
  } else {
    return OneNan(kFunction == UnaryFunction::kExp ? elementary::Exp(x) : elementary::Log(x));
  }
}

template <BinaryFunction kFunction, typename T>
HWY_INLINE T OfFloats(T a, T b) {
  if constexpr (kFunction == BinaryFunction::kAdd) return a + b;
  if constexpr (kFunction == BinaryFunction::kSubtract) return a - b;
  if constexpr (kFunction == BinaryFunction::kMultiply) return a * b;
  if constexpr (kFunction == BinaryFunction::kDivide) return a / b;
  if constexpr (kFunction == BinaryFunction::kPower) return elementary::Pow(a, b);
  const T chosen = (kFunction == BinaryFunction::kMinimum ? a < b : a > b) ? a : b;
  return std::isnan(a) ? a : chosen;
}

template <BinaryFunction kFunction, typename T>
HWY_INLINE T OfIntegers(T a, T b) {
  if constexpr (kFunction == BinaryFunction::kMinimum) return a < b ? a : b;
  if constexpr (kFunction == BinaryFunction::kMaximum) return a > b ? a : b;
  Wrapping<T> x = static_cast<std::make_unsigned_t<T>>(a);
  Wrapping<T> y = static_cast<std::make_unsigned_t<T>>(b);
  if constexpr (kFunction == BinaryFunction::kAdd) return static_cast<T>(x + y);
  if constexpr (kFunction == BinaryFunction::kSubtract) return static_cast<T>(x - y);
  if constexpr (kFunction == BinaryFunction::kMultiply) return static_cast<T>(x * y);
  Wrapping<T> power = 1;
  for (; y != 0; y >>= 1, x *= x) power *= (y & 1) != 0 ? x : 1;
  return static_cast<T>(power);
}

template <UnaryFunction kFunction, typename T>
void UnaryLoop(std::byte* __restrict dst, const std::byte* __restrict src, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T result = UnaryOf<kFunction>(ElementAt<T>(src, i));
    std::memcpy(dst + (i * sizeof result), &result, sizeof result);
  }
}

template <BinaryFunction kFunction, typename T>
void BinaryLoop(std::byte* __restrict dst, const std::byte* __restrict left,
                const std::byte* __restrict right, const std::byte* /*unused*/, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    T result;
    if constexpr (std::is_integral_v<T>) {
      result = OfIntegers<kFunction>(ElementAt<T>(left, i), ElementAt<T>(right, i));
    } else {
      result = OneNan(OfFloats<kFunction>(ElementAt<T>(left, i), ElementAt<T>(right, i)));
    }
    std::memcpy(dst + (i * sizeof result), &result, sizeof result);
  }
}

template <typename T>
void SquareLoop(std::byte* dst, const std::byte* src, int64_t count) {
  BinaryLoop<BinaryFunction::kMultiply, T>(dst, src, src, nullptr, count);
}

// Any byte but 0 is true.
template <bool kBoth>
void LogicalLoop(std::byte* __restrict dst, const std::byte* __restrict left,
                 const std::byte* __restrict right, const std::byte* /*unused*/, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const std::byte deciding = kBoth ? std::min(left[i], right[i]) : left[i] | right[i];
    dst[i] = static_cast<std::byte>(deciding != std::byte{});
  }
}

template <typename T>
void MaskLoop(std::byte* __restrict dst, const std::byte* __restrict src,
              const std::byte* __restrict first, const std::byte* __restrict second,
              int64_t count) {
  constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  for (int64_t i = 0; i < count; ++i) {
    T value = ElementAt<T>(src, i);
    value = value == ElementAt<T>(first, i) ? kNan : value;
    value = value == ElementAt<T>(second, i) ? kNan : value;
    std::memcpy(dst + (i * sizeof value), &value, sizeof value);
  }
}

template <CombineKernel kLoop>
void SwappedLoop(std::byte* dst, const std::byte* src, const std::byte* first,
                 const std::byte* second, int64_t count) {
  kLoop(dst, first, src, second, count);
}

template <BinaryFunction kFunction, typename T>
CombineKernel InOrder(bool swapped) {
  return swapped ? SwappedLoop<BinaryLoop<kFunction, T>> : BinaryLoop<kFunction, T>;
}

// `Signless` serves for all that does not compare.
template <typename T, typename Signless = T>
CombineKernel BinaryLoopOf(BinaryFunction function, bool swapped) {
  using enum BinaryFunction;
  switch (function) {
    case kAdd:
      return BinaryLoop<kAdd, Signless>;
    case kSubtract:
      return InOrder<kSubtract, Signless>(swapped);
    case kMultiply:
      return BinaryLoop<kMultiply, Signless>;
    case kDivide:
      if constexpr (!std::is_integral_v<T>) return InOrder<kDivide, T>(swapped);
      break;
    case kPower:
      return InOrder<kPower, Signless>(swapped);
    case kMinimum:
      return InOrder<kMinimum, T>(swapped);
    case kMaximum:
      return InOrder<kMaximum, T>(swapped);
  }
  return nullptr;
}

CombineKernel BinaryKernelOf(BinaryFunction function, Dtype dtype, bool swapped) {
  using enum BinaryFunction;
  switch (dtype) {
    case Dtype::kBool:
      if (function == kAdd || function == kMaximum) return LogicalLoop<false>;
      return function == kMultiply || function == kMinimum ? LogicalLoop<true> : nullptr;
    case Dtype::kInt8:
      return BinaryLoopOf<int8_t, uint8_t>(function, swapped);
    case Dtype::kUint8:
      return BinaryLoopOf<uint8_t>(function, swapped);
    case Dtype::kInt16:
      return BinaryLoopOf<int16_t, uint16_t>(function, swapped);
    case Dtype::kUint16:
      return BinaryLoopOf<uint16_t>(function, swapped);
    case Dtype::kInt32:
      return BinaryLoopOf<int32_t, uint32_t>(function, swapped);
    case Dtype::kUint32:
      return BinaryLoopOf<uint32_t>(function, swapped);
    case Dtype::kInt64:
      return BinaryLoopOf<int64_t, uint64_t>(function, swapped);
    case Dtype::kUint64:
      return BinaryLoopOf<uint64_t>(function, swapped);
    case Dtype::kFloat32:
      return BinaryLoopOf<float>(function, swapped);
    case Dtype::kFloat64:
      return BinaryLoopOf<double>(function, swapped);
    default:
      return nullptr;
  }
}

template <typename T>
ConvertKernel UnaryLoopOf(UnaryFunction function) {
  using enum UnaryFunction;
  if (function == kNegative) return UnaryLoop<kNegative, T>;
  if (function == kAbs) return UnaryLoop<kAbs, T>;
  if constexpr (!std::is_integral_v<T>) {
    if (function == kSqrt) return UnaryLoop<kSqrt, T>;
    if (function == kExp) return UnaryLoop<kExp, T>;
    if (function == kLog) return UnaryLoop<kLog, T>;
  }
  return nullptr;
}

ConvertKernel UnaryKernelOf(UnaryFunction function, Dtype dtype) {
  switch (dtype) {
    case Dtype::kInt8:
      return UnaryLoopOf<int8_t>(function);
    case Dtype::kUint8:
      return UnaryLoopOf<uint8_t>(function);
    case Dtype::kInt16:
      return UnaryLoopOf<int16_t>(function);
    case Dtype::kUint16:
      return UnaryLoopOf<uint16_t>(function);
    case Dtype::kInt32:
      return UnaryLoopOf<int32_t>(function);
    case Dtype::kUint32:
      return UnaryLoopOf<uint32_t>(function);
    case Dtype::kInt64:
      return UnaryLoopOf<int64_t>(function);
    case Dtype::kUint64:
      return UnaryLoopOf<uint64_t>(function);
    case Dtype::kFloat32:
      return UnaryLoopOf<float>(function);
    case Dtype::kFloat64:
      return UnaryLoopOf<double>(function);
    default:
      return nullptr;
  }
}

ConvertKernel SquareKernelOf(Dtype dtype) {
  return dtype == Dtype::kFloat32 ? SquareLoop<float> : SquareLoop<double>;
}

CombineKernel MaskKernelOf(Dtype dtype) {
  return dtype == Dtype::kFloat32 ? MaskLoop<float> : MaskLoop<double>;
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(UnaryKernelOf);
HWY_EXPORT(BinaryKernelOf);
HWY_EXPORT(SquareKernelOf);
HWY_EXPORT(MaskKernelOf);

ConvertKernel UnaryKernel(ops::UnaryFunction function, Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(UnaryKernelOf)(function, dtype);
}

CombineKernel BinaryKernel(ops::BinaryFunction function, Dtype dtype, bool swapped) {
  return HWY_DYNAMIC_DISPATCH(BinaryKernelOf)(function, dtype, swapped);
}

ConvertKernel SquareKernel(Dtype dtype) { return HWY_DYNAMIC_DISPATCH(SquareKernelOf)(dtype); }

CombineKernel MaskKernel(Dtype dtype) { return HWY_DYNAMIC_DISPATCH(MaskKernelOf)(dtype); }

}  // namespace restride::internal
#endif
