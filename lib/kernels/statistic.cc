#include "kernels/statistic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/copy_kernel.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

using Goal = StatisticKernel::Goal;

// CPUs differ in the sign and payload of the NaNs that they make, so results get this one.
constexpr double kResultNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kResultsAtOnce = 256;
// A pivot is moved once it is this much of its values' distance from it, in the square.
constexpr double kMostShareOfOffset = 0.9;

struct Moments {
  static Moments Load(const std::byte* cell, int64_t plane_bytes) {
    const auto in = [&](int plane) {
      return *reinterpret_cast<const double*>(cell + (plane * plane_bytes));
    };
    return {in(kSumPlane), in(kCountPlane), in(kSquaresPlane), in(kPivotPlane)};
  }

  void Store(std::byte* cell, int64_t plane_bytes) const {
    const auto in = [&](int plane) {
      return reinterpret_cast<double*>(cell + (plane * plane_bytes));
    };
    *in(kSumPlane) = sum;
    *in(kCountPlane) = count;
    *in(kSquaresPlane) = squares;
    *in(kPivotPlane) = pivot;
  }

  void MovePivot(double to) {
    const double shift = pivot - to;
    const double moved = sum + (count * shift);
    if (!std::isinf(squares)) squares += shift * (sum + moved);
    sum = moved;
    pivot = to;
  }

  // The fewer values take the pivot of the more, which stays near the mean. So no subtraction ever
  // cancels more than a few bits.
  void Add(Moments other) {
    if (other.count > count) std::swap(*this, other);
    if (other.count == 0) return;
    other.MovePivot(pivot);
    sum += other.sum;
    count += other.count;
    squares += other.squares;
    if (sum * sum > kMostShareOfOffset * count * squares) MovePivot(pivot + (sum / count));
  }

  // Of the distances from the mean. Narrower values than float64 cannot overflow, so if they reach
  // infinity, one of them is infinite.
  double SumOfSquares(Dtype values) const {
    if (std::isinf(squares)) return values == Dtype::kFloat64 ? squares : kResultNan;
    return count == 0 ? kResultNan : std::max(squares - (sum * (sum / count)), 0.0);
  }

  double sum;
  double count;
  double squares;
  double pivot;
};

void AddMoments(const Sheets& sheets) {
  for (int64_t sheet = 0; sheet < sheets.count; ++sheet) {
    for (int64_t at = 0; at < sheets.columns * int64_t{sizeof(double)}; at += sizeof(double)) {
      std::byte* const to = sheets.to + (sheet * sheets.to_sheet) + at;
      const std::byte* const from = sheets.from + (sheet * sheets.from_sheet) + at;
      Moments all = Moments::Load(to, sheets.to_plane);
      for (int64_t row = 0; row < sheets.rows; ++row) {
        all.Add(Moments::Load(from + (row * sheets.from_row), sheets.from_plane));
      }
      all.Store(to, sheets.to_plane);
    }
  }
}

void AddCountedSums(const Sheets& sheets) {
  const SheetKernel add = AccumulateKernel(CellKind::kSum, Dtype::kFloat64, false);
  add(sheets);
  Sheets counts = sheets;
  counts.from += kCountPlane * sheets.from_plane;
  counts.to += kCountPlane * sheets.to_plane;
  add(counts);
}

CellKind CellKindOf(const StatisticKernel::Terms& terms) {
  if (terms.goal == Goal::kMin || terms.goal == Goal::kMax) return CellKind::kGreatestKey;
  if (terms.goal == Goal::kVar || terms.goal == Goal::kStd) return CellKind::kMoments;
  if (KindOf(terms.dtype) == Kind::kFloat) {
    return terms.skip_nan ? CellKind::kCountedSum : CellKind::kSum;
  }
  const bool may_wrap =
      std::bit_width(static_cast<uint64_t>(terms.count)) + (8 * ItemSize(terms.dtype)) > 63;
  return terms.goal == Goal::kMean && may_wrap ? CellKind::kSum : CellKind::kWrappingSum;
}

Dtype DtypeOfValues(CellKind kind, Dtype dtype) {
  if (dtype == Dtype::kBool) dtype = Dtype::kUint8;
  if (AccumulateKernel(kind, dtype, false) != nullptr) return dtype;
  return ItemSize(dtype) < 4 ? Dtype::kFloat32 : Dtype::kFloat64;
}

Dtype DtypeOfResult(Goal goal, Dtype dtype) {
  const Kind kind = KindOf(dtype);
  if (kind == Kind::kFloat || goal == Goal::kMin || goal == Goal::kMax) return dtype;
  if (goal != Goal::kSum) return Dtype::kFloat64;
  return kind == Kind::kUnsigned ? Dtype::kUint64 : Dtype::kInt64;
}

template <typename Word>
void ValuesOfKeys(const std::byte* keys, int64_t count, KeyRule rule, std::byte* out) {
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<Word>(reinterpret_cast<const Word*>(keys)[i] ^ rule.flip);
    std::memcpy(out + (i * sizeof value), &value, sizeof value);
  }
}

// The least key and the greatest are those of NaNs.
template <typename Float, typename Word>
void FloatsOfKeys(const std::byte* keys, int64_t count, KeyRule rule, std::byte* out) {
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = static_cast<std::make_signed_t<Word>>(reinterpret_cast<const Word*>(keys)[i] ^
                                                            static_cast<Word>(rule.flip));
    auto value =
        std::bit_cast<Float>(bits < 0 ? bits ^ std::numeric_limits<decltype(bits)>::max() : bits);
    if (std::isnan(value)) value = static_cast<Float>(kResultNan);
    std::memcpy(out + (i * sizeof value), &value, sizeof value);
  }
}

template <typename Result>
void WriteReals(int64_t count, std::byte* out, Result result) {
  for (int64_t i = 0; i < count; ++i) {
    double value = result(i);
    if (std::isnan(value)) value = kResultNan;
    std::memcpy(out + (i * sizeof value), &value, sizeof value);
  }
}

}  // namespace

StatisticKernel::StatisticKernel(const Terms& terms)
    : terms_(terms),
      kind_(CellKindOf(terms)),
      values_(DtypeOfValues(kind_, terms.dtype)),
      finished_(Dtype::kFloat64),
      result_(DtypeOfResult(terms.goal, terms.dtype)) {
  terms_.skip_nan = terms.skip_nan && KindOf(terms.dtype) == Kind::kFloat;
  add_values_ = AccumulateKernel(kind_, values_, terms_.skip_nan);
  switch (kind_) {
    case CellKind::kWrappingSum:
      finished_ = result_;
      add_cells_ = AccumulateKernel(kind_, Dtype::kUint64, false);
      break;
    case CellKind::kSum:
      add_cells_ = AccumulateKernel(kind_, Dtype::kFloat64, false);
      break;
    case CellKind::kCountedSum:
      add_cells_ = AddCountedSums;
      break;
    case CellKind::kMoments:
      add_cells_ = AddMoments;
      break;
    case CellKind::kGreatestKey: {
      finished_ = values_;
      add_cells_ =
          AccumulateKernel(kind_, NumpyDtype(Kind::kUnsigned, cell_bytes()).value(), false);
      const uint64_t sign =
          KindOf(values_) == Kind::kUnsigned ? 0 : uint64_t{1} << ((8 * cell_bytes()) - 1);
      keys_ = {.flip = terms.goal == Goal::kMax ? sign : ~sign,
               .of_nan = terms_.skip_nan ? 0 : ~uint64_t{0}};
    }
  }
  casts_ = CastKernels(finished_, result_, false);
}

void StatisticKernel::AddValues(Sheets sheets) const {
  sheets.keys = keys_;
  const bool any_order = kind_ == CellKind::kGreatestKey || kind_ == CellKind::kWrappingSum;
  const int64_t stream = sheets.rows / kStreams;
  if (any_order && sheets.columns >= kFewColumns && sheets.from_row < kPrefetchBytes &&
      stream * sheets.from_row >= kPrefetchBytes) {
    Sheets streams = sheets;
    streams.count = stream;
    streams.rows = kStreams;
    streams.from_sheet = sheets.from_row;
    streams.from_row = stream * sheets.from_row;
    streams.to_sheet = 0;
    for (int64_t i = 0; i < sheets.count; ++i) {
      streams.from = sheets.from + (i * sheets.from_sheet);
      streams.to = sheets.to + (i * sheets.to_sheet);
      add_values_(streams);
    }
    sheets.from += kStreams * streams.from_row;
    sheets.rows %= kStreams;
    if (sheets.rows == 0) return;
  }
  add_values_(sheets);
}

void StatisticKernel::Finish(const std::byte* cells, int64_t plane_bytes, int64_t count,
                             std::byte* out) const {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each is written before it is read
  std::array<std::array<std::byte, kResultsAtOnce * sizeof(double)>, 2> uncast;
  for (int64_t done = 0; done < count; done += kResultsAtOnce) {
    const int64_t size = std::min(kResultsAtOnce, count - done);
    const auto place = [&](size_t cast) {
      return cast < casts_.size() ? uncast[cast].data() : out + (done * ItemSize(result_));
    };
    FinishUncast(cells + (done * cell_bytes()), plane_bytes, size, place(0));
    for (size_t i = 0; i < casts_.size(); ++i) casts_[i].kernel(place(i + 1), place(i), size);
  }
}

void StatisticKernel::FinishUncast(const std::byte* cells, int64_t plane_bytes, int64_t count,
                                   std::byte* out) const {
  const auto* const sums = reinterpret_cast<const double*>(cells);
  const auto all = static_cast<double>(terms_.count);
  if (kind_ == CellKind::kGreatestKey) {
    auto* const decode = values_ == Dtype::kFloat32   ? FloatsOfKeys<float, uint32_t>
                         : values_ == Dtype::kFloat64 ? FloatsOfKeys<double, uint64_t>
                         : cell_bytes() == 1          ? ValuesOfKeys<uint8_t>
                         : cell_bytes() == 2          ? ValuesOfKeys<uint16_t>
                         : cell_bytes() == 4          ? ValuesOfKeys<uint32_t>
                                                      : ValuesOfKeys<uint64_t>;
    decode(cells, count, keys_, out);
  } else if (kind_ == CellKind::kMoments) {
    WriteReals(count, out, [&](int64_t i) {
      const Moments moments = Moments::Load(cells + (i * sizeof(double)), plane_bytes);
      const double divisor = std::max(moments.count - terms_.ddof, 0.0);
      // As NumPy's nanvar differs from its var.
      if (terms_.skip_nan && divisor == 0) return kResultNan;
      const double variance = moments.SumOfSquares(values_) / divisor;
      return terms_.goal == Goal::kStd ? std::sqrt(variance) : variance;
    });
  } else if (kind_ == CellKind::kWrappingSum && terms_.goal == Goal::kSum) {
    std::memcpy(out, cells, count * sizeof(int64_t));
  } else if (kind_ == CellKind::kWrappingSum) {
    const auto* const exact = reinterpret_cast<const int64_t*>(cells);
    WriteReals(count, out, [&](int64_t i) { return static_cast<double>(exact[i]) / all; });
  } else if (terms_.goal == Goal::kSum) {
    WriteReals(count, out, [&](int64_t i) { return sums[i]; });
  } else if (kind_ == CellKind::kSum) {
    WriteReals(count, out, [&](int64_t i) { return sums[i] / all; });
  } else {
    const auto* const counts = reinterpret_cast<const double*>(cells + (kCountPlane * plane_bytes));
    WriteReals(count, out, [&](int64_t i) { return sums[i] / counts[i]; });
  }
}

}  // namespace restride::internal
