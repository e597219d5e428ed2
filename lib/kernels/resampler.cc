// The weights are computed in the same steps as Pillow's and PyTorch's, since a last bit decides
// which way a half is rounded.
#include "kernels/resampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "absl/numeric/int128.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "kernels/copier.h"

namespace restride::internal {
namespace {

// Past these, the errors of so many weights or additions would show.
constexpr int64_t kMaxFixedTaps = 1024;
constexpr int64_t kMaxFloatTaps = 64;

// A line this short wastes most of a vector, so kAcrossRows rows are transposed to make one.
constexpr int64_t kShortLineBytes = 32;
constexpr int64_t kAcrossRows = 32;
constexpr int64_t kAcrossBytes = 32 << 10;

double Triangle(double x) { return std::max(1.0 - std::abs(x), 0.0); }

double Cubic(double x, double a) {
  x = std::abs(x);
  if (x < 1.0) return ((((a + 2.0) * x) - (a + 3.0)) * x * x) + 1.0;
  return x < 2.0 ? (((((x - 5.0) * x) + 8.0) * x) - 4.0) * a : 0.0;
}

// sinc(x) sinc(x / 3). With t = pi x / 3 and q = sin(t) / t, the sine of a triple angle
// makes that q^2 (1 - 4/3 (q t)^2). So one series serves, whose bits are the same on every machine.
double Lanczos(double x) {
  static constexpr auto kSeries = [] {
    std::array<double, 14> terms{1};
    for (int n = 1; n < std::ssize(terms); ++n) terms[n] = -terms[n - 1] / (2 * n * ((2 * n) + 1));
    return terms;
  }();
  // A whole distance must weigh nothing at all.
  if (std::abs(x) >= 3 || x == static_cast<int>(x)) return x == 0 ? 1 : 0;
  const double square = x * x * (std::numbers::pi * std::numbers::pi / 9);
  const double fourth = square * square;
  double even = 0;
  double odd = 0;
#pragma GCC unroll 7
  for (size_t n = kSeries.size(); n > 0; n -= 2) {
    even = (even * fourth) + kSeries[n - 2];
    odd = (odd * fourth) + kSeries[n - 1];
  }
  const double q = even + (odd * square);
  return q * q * (1 - (4.0 / 3 * square * (q * q)));
}

// How far the filter reaches to each side.
int Lobes(Interpolation interpolation) {
  if (interpolation == Interpolation::kLanczos) return 3;
  return interpolation == Interpolation::kCubic ? 2 : 1;
}

// Faster than std::floor where that is a call.
int64_t Floor(double x) {
  const auto whole = static_cast<int64_t>(x);
  return static_cast<double>(whole) > x ? whole - 1 : whole;
}

void StoreWeights(Precision precision, absl::Span<const double> weights, std::byte* out) {
  if (precision == Precision::kDouble) {
    std::ranges::copy(weights, reinterpret_cast<double*>(out));
  } else if (precision == Precision::kFloat) {
    std::ranges::copy(weights, reinterpret_cast<float*>(out));
  } else {
    auto* const pairs = reinterpret_cast<FixedPair*>(out);
    for (size_t k = 0; k < weights.size(); ++k) {
      const auto fixed =
          static_cast<int32_t>(std::copysign(0.5, weights[k]) + (weights[k] * (1 << kFixedBits)));
      pairs[k / 2].high[k % 2] = static_cast<int16_t>(fixed >> kFixedLowBits);
      pairs[k / 2].low[k % 2] = static_cast<int16_t>(fixed & ((1 << kFixedLowBits) - 1));
    }
  }
}

}  // namespace

int64_t NearestPosition(int64_t position, int64_t old_extent, int64_t new_extent) {
  return static_cast<int64_t>(((2 * absl::uint128(position)) + 1) * old_extent /
                              (2 * absl::uint128(new_extent)));
}

absl::StatusOr<Resampler> Resampler::Create(Dtype dtype, int64_t old_extent, int64_t new_extent,
                                            Interpolation interpolation, bool antialias) {
  using enum Dtype;
  if (dtype != kUint8 && dtype != kUint16 && dtype != kInt16 && dtype != kFloat32 &&
      dtype != kFloat64) {
    return Invalid(
        "the linear, cubic and lanczos methods take uint8, uint16, int16, float32 and float64, "
        "not %s; cast first, or use nearest",
        DtypeName(dtype));
  }
  if (std::min(old_extent, new_extent) < 1) {
    return Invalid("cannot resize an extent of %d to %d; both must be at least 1", old_extent,
                   new_extent);
  }
  if (std::max(old_extent, new_extent) > kMaxResampledExtent) {
    return Error(Reason::kLimitExceeded, "cannot resize an extent of %d to %d; the limit is %d",
                 old_extent, new_extent, kMaxResampledExtent);
  }
  if (antialias && CeilDiv(old_extent, new_extent) > kMaxShrinkFactor) {
    return Error(Reason::kLimitExceeded,
                 "cannot shrink an extent of %d to %d with antialiasing; the limit is a factor of "
                 "%d, so resize in two steps",
                 old_extent, new_extent, kMaxShrinkFactor);
  }
  Resampler made;
  made.dtype_ = dtype;
  made.interpolation_ = interpolation;
  made.antialias_ = antialias;
  made.cuts_edges_ = antialias || interpolation == Interpolation::kLanczos;
  made.given_ = {0, old_extent};
  made.new_extent_ = new_extent;
  made.Scale(static_cast<double>(old_extent));
  return made;
}

Resampler Resampler::OfPart(double begin, double end) const {
  Resampler part = *this;
  part.begin_ = begin;
  part.Scale(end - begin);
  part.given_ = part.Needs({0, new_extent_});
  return part;
}

void Resampler::Scale(double old_length) {
  scale_ = old_length / static_cast<double>(new_extent_);
  stretch_ = antialias_ ? std::max(scale_, 1.0) : 1.0;
  support_ = Lobes(interpolation_) * stretch_;
  max_taps_ = std::min(Floor(2 * support_) + 2, given_.count);
  precision_ = Precision::kDouble;
  if (dtype_ == Dtype::kUint8 && cuts_edges_ && max_taps_ <= kMaxFixedTaps) {
    precision_ = Precision::kFixed;
  } else if (dtype_ == Dtype::kFloat32 && max_taps_ <= kMaxFloatTaps) {
    precision_ = Precision::kFloat;
  }
}

double Resampler::Center(int64_t position) const {
  return begin_ + ((static_cast<double>(position) + 0.5) * scale_);
}

Positions Resampler::Reach(int64_t position) const {
  const double center = Center(position);
  int64_t first = 0;
  int64_t end = 0;
  if (cuts_edges_) {
    first = Floor(center - support_ + 0.5);
    end = Floor(center + support_ + 0.5);
  } else {
    const int64_t lobes = Lobes(interpolation_);
    first = Floor(center - 0.5) + 1 - lobes;
    end = first + (2 * lobes);
  }
  first = std::max(first, given_.first);
  return {first - given_.first, std::min(end, given_.end()) - first};
}

void Resampler::Weigh(int64_t position, Positions reach, double* weights) const {
  const double center = Center(position);
  const bool cubic = interpolation_ == Interpolation::kCubic;
  reach.first += given_.first;
  if (cuts_edges_) {
    const double squeeze = 1.0 / stretch_;
    const bool lanczos = interpolation_ == Interpolation::kLanczos;
    double total = 0;
    for (int64_t k = 0; k < reach.count; ++k) {
      const double x = (static_cast<double>(reach.first + k) - center + 0.5) * squeeze;
      weights[k] = lanczos ? Lanczos(x) : (cubic ? Cubic(x, -0.5) : Triangle(x));
      total += weights[k];
    }
    for (int64_t k = 0; k < reach.count; ++k) weights[k] /= total;
    return;
  }
  // The edges are repeated.
  std::fill_n(weights, reach.count, 0.0);
  const int64_t left = Floor(center - 0.5);
  const double fraction = center - 0.5 - static_cast<double>(left);
  for (int k = cubic ? -1 : 0; k <= (cubic ? 2 : 1); ++k) {
    const int64_t input = std::clamp(left + k, reach.first, reach.end() - 1);
    const double linear = k == 0 ? 1.0 - fraction : fraction;
    weights[input - reach.first] += cubic ? Cubic(k - fraction, -0.75) : linear;
  }
}

Positions Resampler::Needs(Positions outputs) const {
  const int64_t first = Reach(outputs.first).first;
  return {first, Reach(outputs.end() - 1).end() - first};
}

int64_t Resampler::WeightsStride() const {
  return RoundUp(max_taps_ * (precision_ == Precision::kDouble ? 8 : 4), sizeof(FixedPair));
}

int64_t Resampler::WindowBytes(int64_t count) const {
  return (count * (WeightsStride() + int64_t{sizeof(Positions)})) +
         (max_taps_ * int64_t{sizeof(double)});
}

ResampleWindow Resampler::Window(Positions outputs) const {
  ResampleWindow window;
  window.dtype_ = dtype_;
  window.precision_ = precision_;
  window.needs_ = Needs(outputs);
  window.taps_.resize(outputs.count);
  window.weights_stride_ = WeightsStride();
  window.weights_.resize(outputs.count * window.weights_stride_);
  std::vector<double> exact(max_taps_);
  for (int64_t i = 0; i < outputs.count; ++i) {
    const Positions reach = Reach(outputs.first + i);
    Weigh(outputs.first + i, reach, exact.data());
    // Without its zeros, an output that lies on an input is that input, even beside an infinity.
    absl::Span<const double> weights(exact.data(), reach.count);
    while (weights.back() == 0) weights.remove_suffix(1);
    while (weights.front() == 0) weights.remove_prefix(1);
    window.taps_[i] = {reach.first + (weights.data() - exact.data()), std::ssize(weights)};
    window.max_count_ = std::max(window.max_count_, window.taps_[i].count);
    StoreWeights(precision_, weights, &window.weights_[i * window.weights_stride_]);
  }
  return window;
}

void ResampleWindow::Run(std::byte* dst, AxisStrides dst_strides, const std::byte* src,
                         AxisStrides src_strides, int64_t src_first, int64_t outer,
                         int64_t inner) const {
  if (outer == 0 || inner == 0) return;
  Blend blend = {.dst = dst,
                 .dst_stride = dst_strides.axis,
                 .src = src,
                 .src_stride = src_strides.axis,
                 .src_first = src_first,
                 .width = inner,
                 .lines = std::ssize(taps_),
                 .taps = taps_.data(),
                 .weights = weights_.data(),
                 .weights_stride = weights_stride_};
  const auto [kernel, pixels] = precision_ == Precision::kFixed
                                    ? GetFixedKernels(inner)
                                    : FixedKernels{GetRealKernel(dtype_, precision_), nullptr};
  if (pixels != nullptr && dst_strides.axis == inner && src_strides.axis == inner &&
      blend.lines >= 4 && needs_.count * inner >= 16) {
    pixels({blend, outer, dst_strides.outer, src_strides.outer, needs_.end(), max_count_});
    return;
  }

  const int64_t line_bytes = inner * ItemSize(dtype_);
  const int64_t rows = std::min(outer, kAcrossRows);
  const bool across = line_bytes < kShortLineBytes && rows > 1 && rows * inner >= 16 &&
                      max_count_ * line_bytes * rows <= kAcrossBytes / 2;
  for (int64_t next = 0; next < outer; next += across ? rows : 1) {
    // The last rows overlap those before them, to fill the vectors.
    const int64_t row = across ? std::min(next, outer - rows) : next;
    blend.dst = dst + (row * dst_strides.outer);
    blend.src = src + (row * src_strides.outer);
    if (across) {
      RunAcross(kernel, blend, dst_strides.outer, src_strides.outer, rows);
    } else {
      kernel(blend);
    }
  }
}

// Does what `row` says for several rows at once, as [axis, inner, rows].
void ResampleWindow::RunAcross(BlendKernel kernel, const Blend& row, int64_t dst_outer,
                               int64_t src_outer, int64_t rows) const {
  alignas(64) std::byte input[kAcrossBytes];
  alignas(64) std::byte output[kAcrossBytes];
  const int64_t item = ItemSize(dtype_);
  const int64_t line_bytes = row.width * rows * item;
  const int64_t capacity = kAcrossBytes / line_bytes;
  for (int64_t first = 0, end = 0; first < row.lines; first = end) {
    int64_t low = taps_[first].first;
    int64_t high = low;
    for (; end < row.lines && end - first < capacity; ++end) {
      const int64_t lower = std::min(low, taps_[end].first);
      const int64_t higher = std::max(high, taps_[end].end());
      if (higher - lower > capacity) break;
      low = lower;
      high = higher;
    }
    Copier(item, {{high - low, line_bytes, row.src_stride},
                  {row.width, rows * item, item},
                  {rows, item, src_outer}})
        .Run(input, row.src + ((low - row.src_first) * row.src_stride));
    kernel({.dst = output,
            .dst_stride = line_bytes,
            .src = input,
            .src_stride = line_bytes,
            .src_first = low,
            .width = row.width * rows,
            .lines = end - first,
            .taps = row.taps + first,
            .weights = row.weights + (first * row.weights_stride),
            .weights_stride = row.weights_stride});
    Copier(item, {{rows, dst_outer, item},
                  {end - first, row.dst_stride, line_bytes},
                  {row.width, item, rows * item}})
        .Run(row.dst + (first * row.dst_stride), output);
  }
}

}  // namespace restride::internal
