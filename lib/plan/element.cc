#include "plan/element.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/numeric/int128.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

template <typename Number>
absl::StatusOr<Element> Convert(Number number, Dtype from, Dtype to) {
  if (KindOf(to) < Kind::kFloat) {
    const int bits = KindOf(to) == Kind::kBool ? 1 : 8 * static_cast<int>(ItemSize(to));
    const absl::int128 low = KindOf(to) == Kind::kSigned ? -(absl::int128(1) << (bits - 1)) : 0;
    const absl::int128 high = low + (absl::int128(1) << bits) - 1;
    const auto real = static_cast<double>(number);
    const bool whole = std::abs(real) < 0x1p65 && std::trunc(real) == real;
    if (!whole || absl::int128(number) < low || absl::int128(number) > high) {
      std::array<char, 32> exact{};
      std::to_chars(exact.begin(), exact.end() - 1, number);
      return Invalid("%s does not fit %s, which holds the integers %d to %d", exact.data(),
                     DtypeName(to), low, high);
    }
  }
  Element element{};
  std::memcpy(element.data(), &number, sizeof number);
  for (const Conversion& conversion : CastKernels(from, to, false)) {
    const Element before = std::exchange(element, {});
    conversion.kernel(element.data(), before.data(), 1);
  }
  return element;
}

}  // namespace

absl::StatusOr<Element> ToElement(const ops::Scalar& scalar, Dtype dtype) {
  if (const auto* n = std::get_if<int64_t>(&scalar)) return Convert(*n, Dtype::kInt64, dtype);
  if (const auto* n = std::get_if<uint64_t>(&scalar)) return Convert(*n, Dtype::kUint64, dtype);
  if (const auto* n = std::get_if<double>(&scalar)) return Convert(*n, Dtype::kFloat64, dtype);
  const std::string& bytes = std::get<ops::RawElement>(scalar).bytes;
  if (std::ssize(bytes) != ItemSize(dtype)) {
    return Invalid("the raw value has %d bytes; an element of %s has %d", bytes.size(),
                   DtypeName(dtype), ItemSize(dtype));
  }
  Element element{};
  std::memcpy(element.data(), bytes.data(), bytes.size());
  return element;
}

}  // namespace restride::internal
