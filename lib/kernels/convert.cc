#include "kernels/convert.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor data is little-endian");

// Not `bool`, because the input may hold any byte.
struct Bool {
  uint8_t byte;
};

template <typename Part>
struct Complex {
  Part real;
  Part imag;
};

template <typename T>
constexpr bool kIsComplex = requires(T value) { value.imag; };

template <typename Int, typename Float>
Int Saturate(Float value) {
  using Limits = std::numeric_limits<Int>;
  if (std::isnan(value)) return 0;
  // If the maximum is not a Float, it rounds up to the first value that does not fit.
  if (value >= static_cast<Float>(Limits::max())) return Limits::max();
  if (value <= static_cast<Float>(Limits::min())) return Limits::min();
  return static_cast<Int>(value);
}

template <typename To, typename From>
To CastValue(From value) {
  if constexpr (std::is_same_v<From, Bool>) {
    return CastValue<To>(static_cast<uint8_t>(value.byte != 0));
  } else if constexpr (std::is_same_v<To, Bool> && kIsComplex<From>) {
    return {value.real != 0 || value.imag != 0};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (kIsComplex<From>) {
    return {static_cast<decltype(To::real)>(value.real),
            static_cast<decltype(To::real)>(value.imag)};
  } else if constexpr (kIsComplex<To>) {
    return {static_cast<decltype(To::real)>(value), 0};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return Saturate<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

// Rounds to the neighbour with an odd mantissa, so that rounding the result again, to float16,
// gives what rounding once would.
float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t rounded_away = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - rounded_away) | 1);
}

template <typename To, typename From, To (*kFunction)(From)>
void Map(std::byte* __restrict dst, const std::byte* __restrict src, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    From from;
    std::memcpy(&from, src + (i * sizeof from), sizeof from);
    const To to = kFunction(from);
    std::memcpy(dst + (i * sizeof to), &to, sizeof to);
  }
}

// Calls `visit` with a value of the C++ type for `dtype`. Gives null for the small floats.
template <typename Visit>
ConvertKernel WithNativeType(Dtype dtype, Visit visit) {
  switch (dtype) {
    case Dtype::kBool:
      return visit(Bool{});
    case Dtype::kInt8:
      return visit(int8_t{});
    case Dtype::kInt16:
      return visit(int16_t{});
    case Dtype::kInt32:
      return visit(int32_t{});
    case Dtype::kInt64:
      return visit(int64_t{});
    case Dtype::kUint8:
      return visit(uint8_t{});
    case Dtype::kUint16:
      return visit(uint16_t{});
    case Dtype::kUint32:
      return visit(uint32_t{});
    case Dtype::kUint64:
      return visit(uint64_t{});
    case Dtype::kFloat32:
      return visit(float{});
    case Dtype::kFloat64:
      return visit(double{});
    case Dtype::kComplex64:
      return visit(Complex<float>{});
    case Dtype::kComplex128:
      return visit(Complex<double>{});
    default:
      return nullptr;
  }
}

// Null if no single loop does it.
ConvertKernel DirectKernel(Dtype from, Dtype to, bool saturate) {
  ConvertKernel tuned = nullptr;
  if (to == Dtype::kFloat32) tuned = GetFloatKernels().to_float32(from);
  if (from == Dtype::kFloat32) tuned = GetFloatKernels().from_float32(to, saturate);
  if (tuned != nullptr) return tuned;
  return WithNativeType(from, [to]<typename From>(From) {
    return WithNativeType(to, []<typename To>(To) -> ConvertKernel {
      if constexpr (kIsComplex<From> && std::is_arithmetic_v<To>) {
        return nullptr;
      } else {
        return Map<To, From, CastValue<To, From>>;
      }
    });
  });
}

uint16_t Swap(uint16_t word) { return __builtin_bswap16(word); }
uint32_t Swap(uint32_t word) { return __builtin_bswap32(word); }
uint64_t Swap(uint64_t word) { return __builtin_bswap64(word); }

template <typename Word, int kWordsPerElement>
void SwapWords(std::byte* dst, const std::byte* src, int64_t count) {
  Map<Word, Word, Swap>(dst, src, count * kWordsPerElement);
}

}  // namespace

absl::InlinedVector<Conversion, 2> CastKernels(Dtype from, Dtype to, bool saturate) {
  if (from == to && !saturate) return {};
  if (const ConvertKernel direct = DirectKernel(from, to, saturate)) return {{direct, to}};
  const ConvertKernel first = from == Dtype::kFloat64 && to == Dtype::kFloat16
                                  ? Map<float, double, RoundToOdd>
                                  : DirectKernel(from, Dtype::kFloat32, false);
  return {{first, Dtype::kFloat32}, {DirectKernel(Dtype::kFloat32, to, saturate), to}};
}

ConvertKernel ByteSwapKernel(Dtype dtype) {
  if (dtype == Dtype::kComplex64) return SwapWords<uint32_t, 2>;
  if (dtype == Dtype::kComplex128) return SwapWords<uint64_t, 2>;
  if (ItemSize(dtype) == 2) return SwapWords<uint16_t, 1>;
  return ItemSize(dtype) == 4 ? SwapWords<uint32_t, 1> : SwapWords<uint64_t, 1>;
}

}  // namespace restride::internal
