// Highway compiles this file once for each instruction set.
#include "kernels/accumulate.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels/copy_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/accumulate.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kLeadOfStream = 512;
// Short rows are taken until they make up this much.
constexpr int64_t kBytesAtOnce = 16 << 10;
// Sheets of one column are taken side by side, so that no addition waits for the one before.
constexpr int64_t kSheetsAtOnce = 4;

// Values, in the lanes of cells that are at least as wide.
template <typename Value, typename D>
HWY_INLINE hn::Vec<D> LoadAs(D d, const std::byte* from) {
  using Cell = hn::TFromD<D>;
  if constexpr (hn::MaxLanes(D()) == 1) {
    Value value;
    std::memcpy(&value, from, sizeof value);
    return hn::Set(d, static_cast<Cell>(value));  // NOLINT(bugprone-signed-char-misuse)
  } else {
    const auto values = hn::LoadU(hn::Rebind<Value, D>(), reinterpret_cast<const Value*>(from));
    if constexpr (sizeof(Value) == sizeof(Cell)) {
      return hn::BitCast(d, values);
    } else if constexpr (sizeof(Value) == 4) {
      return hn::PromoteTo(d, values);
    } else {
      const auto words = hn::PromoteTo(hn::Rebind<int32_t, D>(), values);
      if constexpr (std::is_integral_v<Cell>) {
        return hn::BitCast(d, hn::PromoteTo(hn::RebindToSigned<D>(), words));
      } else {
        return hn::PromoteTo(d, words);
      }
    }
  }
}

// A rule says how a vector of values goes into the planes of a vector of cells. `Begin` comes
// before a number of rows, with the first of them.
template <typename ValueType, typename CellType, int kPlaneCount = 1>
struct CellRule {
  using Value = ValueType;
  using Cell = CellType;
  static constexpr int kPlanes = kPlaneCount;

  template <typename D, typename V>
  static HWY_INLINE void Begin(D /*d*/, V /*first*/, int64_t /*rows*/, V* /*cell*/) {}
};

template <typename Value, typename Cell>
struct SumRule : CellRule<Value, Cell> {
  template <typename D, typename V>
  static HWY_INLINE void Add(D /*d*/, V value, KeyRule /*keys*/, V* cell) {
    cell[kSumPlane] = hn::Add(cell[kSumPlane], value);
  }
};

template <typename Value>
using WrappingSumRule =
    SumRule<Value, std::conditional_t<std::is_signed_v<Value>, int64_t, uint64_t>>;

template <typename Value>
struct CountedSumRule : CellRule<Value, double, 2> {
  template <typename D, typename V>
  static HWY_INLINE void Add(D d, V value, KeyRule /*keys*/, V* cell) {
    const auto counts = hn::Eq(value, value);
    cell[kSumPlane] = hn::Add(cell[kSumPlane], hn::IfThenElseZero(counts, value));
    cell[kCountPlane] = hn::Add(cell[kCountPlane], hn::IfThenElseZero(counts, hn::Set(d, 1.0)));
  }
};

// The pivot is a cell's first value, so that what is summed is as small as the spread.
template <typename Value, bool kSkipsNan>
struct MomentsRule : CellRule<Value, double, 4> {
  template <typename D, typename V>
  static HWY_INLINE void Begin(D d, V first, int64_t rows, V* cell) {
    if constexpr (!kSkipsNan) {
      ChoosePivot(d, first, cell);
      cell[kCountPlane] = hn::Add(cell[kCountPlane], hn::Set(d, static_cast<double>(rows)));
    }
  }

  template <typename D, typename V>
  static HWY_INLINE void Add(D d, V value, KeyRule /*keys*/, V* cell) {
    if constexpr (kSkipsNan) ChoosePivot(d, value, cell);
    V distance = hn::Sub(value, cell[kPivotPlane]);
    // An infinite value must give NaN, where a distance that overflows gives infinity.
    if constexpr (std::is_same_v<Value, double>)
      distance = hn::MulAdd(value, hn::Zero(d), distance);
    if constexpr (kSkipsNan) {
      const auto counts = hn::Eq(value, value);
      distance = hn::IfThenElseZero(counts, distance);
      cell[kCountPlane] = hn::Add(cell[kCountPlane], hn::IfThenElseZero(counts, hn::Set(d, 1.0)));
    }
    cell[kSumPlane] = hn::Add(cell[kSumPlane], distance);
    cell[kSquaresPlane] = hn::Add(cell[kSquaresPlane], hn::Mul(distance, distance));
  }

  template <typename D, typename V>
  static HWY_INLINE void ChoosePivot(D d, V value, V* cell) {
    cell[kPivotPlane] =
        hn::IfThenElse(hn::Eq(cell[kCountPlane], hn::Zero(d)), value, cell[kPivotPlane]);
  }
};

template <typename Word>
struct IntegerKeyRule : CellRule<Word, Word> {
  template <typename D, typename V>
  static HWY_INLINE void Add(D d, V value, KeyRule keys, V* cell) {
    *cell = hn::Max(*cell, hn::Xor(value, hn::Set(d, static_cast<Word>(keys.flip))));
  }
};

template <typename Float, typename Word = hwy::MakeUnsigned<Float>>
struct FloatKeyRule : CellRule<Word, Word> {
  template <typename D, typename V>
  static HWY_INLINE void Add(D d, V value, KeyRule keys, V* cell) {
    const V sign =
        hn::BitCast(d, hn::BroadcastSignBit(hn::BitCast(hn::RebindToSigned<D>(), value)));
    const V key =
        hn::Xor(hn::Xor(value, hn::ShiftRight<1>(sign)), hn::Set(d, static_cast<Word>(keys.flip)));
    const auto real = hn::BitCast(hn::Rebind<Float, D>(), value);
    *cell = hn::Max(*cell, hn::IfThenElse(hn::RebindMask(d, hn::Eq(real, real)), key,
                                          hn::Set(d, static_cast<Word>(keys.of_nan))));
  }
};

// Some rows of `kColumns` columns of `kSheets` sheets, whose cells stay in registers meanwhile.
// Memory is asked for what lies `lead` bytes further on.
template <typename Rule, int64_t kColumns, int64_t kSheets = 1>
HWY_INLINE void AddStrip(const Sheets& sheets, const std::byte* from, int64_t rows, int64_t lead,
                         std::byte* to) {
  using Cell = typename Rule::Cell;
  using Value = typename Rule::Value;
  const hn::CappedTag<Cell, kColumns> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(decltype(d)()));
  constexpr int64_t kAcross = kColumns / kLanes;
  constexpr int64_t kVectors = kAcross * kSheets;
  constexpr int64_t kRowBytes = kColumns * sizeof(Value);
  const auto place = [&](int64_t vector, int plane) {
    std::byte* const first = to + (vector / kAcross * sheets.to_sheet) + (plane * sheets.to_plane);
    return reinterpret_cast<Cell*>(first) + (vector % kAcross * kLanes);
  };
  const auto values = [&](int64_t vector) {
    return from + (vector / kAcross * sheets.from_sheet) +
           (vector % kAcross * kLanes * sizeof(Value));
  };
  hn::Vec<decltype(d)> cells[kVectors][Rule::kPlanes];  // NOLINT(modernize-avoid-c-arrays)
  for (int64_t i = 0; i < kVectors; ++i) {
    for (int plane = 0; plane < Rule::kPlanes; ++plane) {
      cells[i][plane] = hn::LoadU(d, place(i, plane));
    }
    Rule::Begin(d, LoadAs<Value>(d, values(i)), rows, cells[i]);
  }
  for (int64_t row = 0; row < rows; ++row, from += sheets.from_row) {
    for (int64_t at = 0; kColumns > 1 && at < kRowBytes; at += kCacheLine) {
      Prefetch(from, lead + at);
    }
    for (int64_t i = 0; i < kVectors; ++i) {
      Rule::Add(d, LoadAs<Value>(d, values(i)), sheets.keys, cells[i]);
    }
  }
  for (int64_t i = 0; i < kVectors; ++i) {
    for (int plane = 0; plane < Rule::kPlanes; ++plane) {
      hn::StoreU(cells[i][plane], d, place(i, plane));
    }
  }
}

template <typename Rule>
void AddSheets(const Sheets& given) {
  const Sheets sheets = given;  // which the stores cannot change
  constexpr int64_t kValue = sizeof(typename Rule::Value);
  constexpr int64_t kCell = sizeof(typename Rule::Cell);
  constexpr int64_t kManyColumns = kStripBytes / kCell;
  const int64_t row_bytes = sheets.columns * kValue;
  const int64_t at_once = std::max(kBytesAtOnce / row_bytes, kStreams);
  int64_t lead = Ahead(at_once, sheets.from_row);
  if (row_bytes <= kStripBytes) lead = kPrefetchBytes;
  if (sheets.from_row >= kPrefetchBytes) lead = kLeadOfStream;
  int64_t sheet = 0;
  for (; sheets.columns == 1 && sheet + kSheetsAtOnce <= sheets.count; sheet += kSheetsAtOnce) {
    AddStrip<Rule, 1, kSheetsAtOnce>(sheets, sheets.from + (sheet * sheets.from_sheet), sheets.rows,
                                     0, sheets.to + (sheet * sheets.to_sheet));
  }
  for (; sheet < sheets.count; ++sheet) {
    std::byte* const to = sheets.to + (sheet * sheets.to_sheet);
    for (int64_t row = 0; row < sheets.rows; row += at_once) {
      const std::byte* const from =
          sheets.from + (sheet * sheets.from_sheet) + (row * sheets.from_row);
      const int64_t rows = std::min(at_once, sheets.rows - row);
      int64_t i = 0;
      for (; i + kManyColumns <= sheets.columns; i += kManyColumns) {
        AddStrip<Rule, kManyColumns>(sheets, from + (i * kValue), rows, lead, to + (i * kCell));
      }
      if constexpr (kManyColumns > kFewColumns) {
        for (; i + kFewColumns <= sheets.columns; i += kFewColumns) {
          AddStrip<Rule, kFewColumns>(sheets, from + (i * kValue), rows, lead, to + (i * kCell));
        }
      }
      for (; i < sheets.columns; ++i) {
        AddStrip<Rule, 1>(sheets, from + (i * kValue), rows, lead, to + (i * kCell));
      }
    }
  }
}

SheetKernel WrappingSumKernel(Dtype values) {
  switch (values) {
    case Dtype::kInt8:
      return AddSheets<WrappingSumRule<int8_t>>;
    case Dtype::kUint8:
      return AddSheets<WrappingSumRule<uint8_t>>;
    case Dtype::kInt16:
      return AddSheets<WrappingSumRule<int16_t>>;
    case Dtype::kUint16:
      return AddSheets<WrappingSumRule<uint16_t>>;
    case Dtype::kInt32:
      return AddSheets<WrappingSumRule<int32_t>>;
    case Dtype::kUint32:
      return AddSheets<WrappingSumRule<uint32_t>>;
    case Dtype::kInt64:
    case Dtype::kUint64:
      return AddSheets<WrappingSumRule<uint64_t>>;
    default:
      return nullptr;
  }
}

template <typename Float>
SheetKernel FloatKernel(CellKind kind, bool skip_nan) {
  switch (kind) {
    case CellKind::kSum:
      return AddSheets<SumRule<Float, double>>;
    case CellKind::kCountedSum:
      return AddSheets<CountedSumRule<Float>>;
    case CellKind::kMoments:
      return skip_nan ? AddSheets<MomentsRule<Float, true>> : AddSheets<MomentsRule<Float, false>>;
    default:
      return AddSheets<FloatKeyRule<Float>>;
  }
}

SheetKernel IntegerKeyKernel(Dtype values) {
  switch (values) {
    case Dtype::kInt8:
    case Dtype::kUint8:
      return AddSheets<IntegerKeyRule<uint8_t>>;
    case Dtype::kInt16:
    case Dtype::kUint16:
      return AddSheets<IntegerKeyRule<uint16_t>>;
    case Dtype::kInt32:
    case Dtype::kUint32:
      return AddSheets<IntegerKeyRule<uint32_t>>;
    case Dtype::kInt64:
    case Dtype::kUint64:
      return AddSheets<IntegerKeyRule<uint64_t>>;
    default:
      return nullptr;
  }
}

}  // namespace

SheetKernel KernelOfCells(CellKind kind, Dtype values, bool skip_nan) {
  if (kind == CellKind::kWrappingSum) return WrappingSumKernel(values);
  if (values == Dtype::kFloat32) return FloatKernel<float>(kind, skip_nan);
  if (values == Dtype::kFloat64) return FloatKernel<double>(kind, skip_nan);
  if (kind == CellKind::kGreatestKey) return IntegerKeyKernel(values);
  if (kind != CellKind::kMoments) return nullptr;
  if (values == Dtype::kUint8) return AddSheets<MomentsRule<uint8_t, false>>;
  if (values == Dtype::kUint16) return AddSheets<MomentsRule<uint16_t, false>>;
  return values == Dtype::kInt16 ? AddSheets<MomentsRule<int16_t, false>> : nullptr;
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(KernelOfCells);

SheetKernel AccumulateKernel(CellKind kind, Dtype values, bool skip_nan) {
  return HWY_DYNAMIC_DISPATCH(KernelOfCells)(kind, values, skip_nan);
}

}  // namespace restride::internal
#endif
