// Highway compiles this file once for each instruction set. The output is made in strips of
// columns, whose terms are put in a table. Of each row of a strip, one run lies inside the input.
#include "kernels/warp.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/warp.cc"
#include "hwy/foreach_target.h"  // must come before highway.h
// clang-format off
#include "hwy/highway.h"
#include "kernels/warp_bytes-inl.h"
#include "kernels/warp_reals-inl.h"
#include "kernels/warp_samplers-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace restride::internal::HWY_NAMESPACE {
namespace {

using Position = AffineMap::Position;

// The terms of a strip's columns on one axis of the input.
class StripTerms {
 public:
  void Reset(const WarpRule& rule, int axis, int64_t first, int count) {
    count_ = count;
    rising_ = rule.map.matrix[axis][AffineMap::kColumns] >= 0;
    end_ = rule.map.PositionOf(rule.extents[axis]);
    below_start_ = below_end_ = 0;
    for (int i = 0; i < count; ++i) {
      const Position term = rule.map.Term(axis, AffineMap::kColumns, first + i);
      sorted_[rising_ ? i : count - 1 - i] = term;
      wholes_[i] = WholeOf(term);
      fractions_[i] = FractionOf(term);
    }
    std::fill_n(wholes_ + count, kLanes, 0);
    std::fill_n(fractions_ + count, kLanes, 0);
  }

  // Narrows [begin, end) to the columns that are inside the input in a row with this term.
  void Clip(Position row_term, int& begin, int& end) {
    CountBelow(-row_term, below_start_);
    CountBelow(end_ - row_term, below_end_);
    begin = std::max(begin, rising_ ? below_start_ : count_ - below_end_);
    end = std::min(end, rising_ ? below_end_ : count_ - below_start_);
  }

  // `origin` is the row's term, counted from the plane's first pixel.
  RunAxis From(int column, Position origin) const {
    return {wholes_ + column,
            fractions_ + column,
            WholeOf(origin),
            FractionOf(origin),
            &sorted_[rising_ ? column : count_ - 1 - column],
            rising_ ? 1 : -1,
            origin};
  }

 private:
  // Its high bits are lost, but cancel in any sum that lies in the plane.
  static int32_t WholeOf(Position position) {
    return static_cast<int32_t>(absl::Int128Low64(position) >> AffineMap::kFractionBits);
  }

  static int32_t FractionOf(Position position) {
    return static_cast<int32_t>(absl::Int128Low64(position) % AffineMap::kOne);
  }

  // Starts from the count of the row before, which is near.
  void CountBelow(Position limit, int& below) const {
    while (below < count_ && sorted_[below] < limit) ++below;
    while (below > 0 && sorted_[below - 1] >= limit) --below;
  }

  Position sorted_[kMostRun];
  int32_t wholes_[kMostRun + kLanes];
  int32_t fractions_[kMostRun + kLanes];
  Position end_;
  int count_;
  bool rising_;
  int below_start_;
  int below_end_;
};

class Filler {
 public:
  Filler(WarpFill fill, int64_t item_bytes, const OutputPlane& output)
      : fill_(fill),
        item_bytes_(item_bytes),
        pixel_bytes_(item_bytes * output.channels),
        stride_bytes_(output.columns.stride_bytes),
        has_line_(stride_bytes_ == pixel_bytes_ && pixel_bytes_ <= kMostPixelBytes) {
    if (!has_line_) return;
    WritePixel(line_);
    const int64_t size = std::min<int64_t>(output.columns.count, kMostRun) * pixel_bytes_;
    for (int64_t done = pixel_bytes_; done < size; done *= 2) {
      std::memcpy(line_ + done, line_, std::min(done, size - done));
    }
  }

  void Write(std::byte* to, int count) const {
    if (count == 0) return;
    if (has_line_) {
      std::memcpy(to, line_, count * pixel_bytes_);
      return;
    }
    WritePixel(to);
    for (int i = 1; i < count; ++i) std::memcpy(to + (i * stride_bytes_), to, pixel_bytes_);
  }

 private:
  static constexpr int64_t kMostPixelBytes = 16;

  void WritePixel(std::byte* to) const {
    const std::byte* from = fill_.data;
    for (int64_t at = 0; at < pixel_bytes_; at += item_bytes_, from += fill_.stride_bytes) {
      std::memcpy(to + at, from, item_bytes_);
    }
  }

  const WarpFill fill_;
  const int64_t item_bytes_;
  const int64_t pixel_bytes_;
  const int64_t stride_bytes_;
  const bool has_line_;
  std::byte line_[kMostRun * kMostPixelBytes];
};

template <int kAxes, int kTaps>
Sampler BlenderFor(Dtype dtype) {
  if (kAxes == 2 && dtype == Dtype::kUint8) return SampleBytes<kTaps>;
  return dtype == Dtype::kFloat64 ? RealSampler<double, kAxes, kTaps>::Run
                                  : RealSampler<float, kAxes, kTaps>::Run;
}

template <int kAxes>
Sampler SamplerFor(const WarpRule& rule, int64_t channels) {
  if (rule.form) {
    return rule.taps == 2 ? BlenderFor<kAxes, 2>(rule.form->dtype)
                          : BlenderFor<2, 4>(rule.form->dtype);
  }
  switch (rule.item_bytes * channels) {
    case 1:
      return SampleNearest<kAxes, 1>;
    case 2:
      return SampleNearest<kAxes, 2>;
    case 3:
      return SampleNearest<kAxes, 3>;
    case 4:
      return SampleNearest<kAxes, 4>;
    case 8:
      return SampleNearest<kAxes, 8>;
    case 12:
      return SampleNearest<kAxes, 12>;
    default:
      return SampleNearest<kAxes, 0>;
  }
}

template <int kAxes>
void WarpStripsOn(const WarpRule& rule, const InputPlane& input, WarpFill fill,
                  const OutputPlane& output) {
  constexpr int kEnd = AffineMap::kAxes;
  constexpr int kFirst = kEnd - kAxes;
  const AffineMap& map = rule.map;
  const Sampler sample = SamplerFor<kAxes>(rule, output.channels);
  const Filler filler(fill, rule.item_bytes, output);
  const Position corner[] = {map.PositionOf(input.layers.first) + rule.lead(),
                             map.PositionOf(input.rows.first) + rule.lead(),
                             map.PositionOf(input.columns.first) + rule.lead()};
  StripTerms strip[kEnd];
  PixelRun run{};
  run.stride_bytes = output.columns.stride_bytes;
  RunAxis* const run_axes[] = {&run.z, &run.y, &run.x};
  const auto make_row = [&](const Position(&of_layer)[kEnd], int64_t row, int count,
                            std::byte* to) HWY_ATTR {
    Position start[kEnd];
    int begin = 0;
    int end = count;
#pragma GCC unroll 3
    for (int axis = kFirst; axis < kEnd; ++axis) {
      start[axis] = of_layer[axis] + map.Term(axis, AffineMap::kRows, row);
      strip[axis].Clip(start[axis], begin, end);
    }
    if (begin >= end) return filler.Write(to, count);
    filler.Write(to, begin);
#pragma GCC unroll 3
    for (int axis = kFirst; axis < kEnd; ++axis) {
      *run_axes[axis] = strip[axis].From(begin, start[axis] - corner[axis]);
    }
    run.count = end - begin;
    run.to = to + (begin * run.stride_bytes);
    sample(rule, input, run);
    if (end < count) filler.Write(to + (end * run.stride_bytes), count - end);
  };
  for (int64_t column = 0; column < output.columns.count; column += kMostRun) {
    const int count = static_cast<int>(std::min<int64_t>(kMostRun, output.columns.count - column));
    for (int axis = kFirst; axis < kEnd; ++axis) {
      strip[axis].Reset(rule, axis, output.columns.first + column, count);
    }
    for (int64_t layer = 0; layer < output.layers.count; ++layer) {
      Position of_layer[kEnd] = {};
      for (int axis = 0; kAxes == 3 && axis < kEnd; ++axis) {
        of_layer[axis] = map.Term(axis, AffineMap::kLayers, output.layers.first + layer);
      }
      std::byte* const to =
          output.data + (layer * output.layers.stride_bytes) + (column * run.stride_bytes);
      for (int64_t row = 0; row < output.rows.count; ++row) {
        make_row(of_layer, output.rows.first + row, count, to + (row * output.rows.stride_bytes));
      }
    }
  }
}

}  // namespace

void WarpStrips(const WarpRule& rule, const InputPlane& input, WarpFill fill,
                const OutputPlane& output) {
  (rule.axes == 2 ? WarpStripsOn<2> : WarpStripsOn<3>)(rule, input, fill, output);
}

}  // namespace restride::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::internal {

HWY_EXPORT(WarpStrips);

void WarpPlane(const WarpRule& rule, const InputPlane& input, WarpFill fill,
               const OutputPlane& output) {
  HWY_DYNAMIC_DISPATCH(WarpStrips)(rule, input, fill, output);
}

}  // namespace restride::internal
#endif
