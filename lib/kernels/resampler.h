// One pass of a resize, over a tensor that is seen as [outer, axis, inner].
#ifndef RESTRIDE_KERNELS_RESAMPLER_H_
#define RESTRIDE_KERNELS_RESAMPLER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/blend.h"
#include "restride/dtype.h"

namespace restride::internal {

enum class Interpolation : uint8_t { kLinear, kCubic, kLanczos };

// Positions are computed in doubles, which must keep enough bits for a fraction.
inline constexpr int64_t kMaxResampledExtent = int64_t{1} << 40;
// With antialiasing, an output needs up to six times this many inputs and weights at once.
inline constexpr int64_t kMaxShrinkFactor = int64_t{1} << 20;

// The input position that the nearest method shows at `position`, for extents of any size.
int64_t NearestPosition(int64_t position, int64_t old_extent, int64_t new_extent);

// In bytes, of any sign. The inner elements are adjacent, and need no alignment.
struct AxisStrides {
  int64_t outer = 0;
  int64_t axis = 0;
};

// The weights for some output positions, to be used on any number of rows. Immutable, so
// thread-safe. The bits of an element depend on neither the window, the tile nor the CPU.
class ResampleWindow {
 public:
  // The input positions that Run reads.
  Positions needs() const { return needs_; }

  // Writes [outer, the window's positions, inner] to `dst`. `src` is the element at position
  // `src_first` of the axis, and reaches over needs(). The two must not overlap.
  void Run(std::byte* dst, AxisStrides dst_strides, const std::byte* src, AxisStrides src_strides,
           int64_t src_first, int64_t outer, int64_t inner) const;

 private:
  friend class Resampler;
  ResampleWindow() = default;

  void RunAcross(BlendKernel kernel, const Blend& row, int64_t dst_outer, int64_t src_outer,
                 int64_t rows) const;

  Dtype dtype_{};
  Precision precision_{};
  Positions needs_;
  int64_t max_count_ = 0;  // among taps_
  std::vector<Positions> taps_;
  std::vector<std::byte> weights_;
  int64_t weights_stride_ = 0;
};

// A few numbers, whatever the extents. Immutable, so thread-safe.
//
// uint8 with antialiasing has Pillow's bits, up to 1024 inputs for an output. All else follows
// PyTorch, with integers rounded to even and saturated. Lanczos without antialiasing is as with it,
// but its filter is not widened.
class Resampler {
 public:
  // Fails for a dtype other than uint8, uint16, int16, float32 and float64, for an extent below 1,
  // and past the limits above.
  static absl::StatusOr<Resampler> Create(Dtype dtype, int64_t old_extent, int64_t new_extent,
                                          Interpolation interpolation, bool antialias);

  // The same for the part of the axis from `begin` to `end`, which is not empty. As with the box of
  // Pillow's resize, the filter reaches past that. The input is then only the positions in given().
  Resampler OfPart(double begin, double end) const;

  // The positions of the axis that are the input. All other methods count from the first of them.
  Positions given() const { return given_; }

  // The input positions for these output positions, of which there is at least one. Neither end
  // moves back as the outputs move on.
  Positions Needs(Positions outputs) const;

  ResampleWindow Window(Positions outputs) const;

  // The most memory that a window of `count` positions takes. Run adds 64 KiB of stack.
  int64_t WindowBytes(int64_t count) const;

 private:
  Resampler() = default;

  void Scale(double old_length);
  double Center(int64_t position) const;
  Positions Reach(int64_t position) const;
  void Weigh(int64_t position, Positions reach, double* weights) const;
  int64_t WeightsStride() const;

  Dtype dtype_{};
  Precision precision_{};
  Interpolation interpolation_{};
  bool antialias_ = false;
  bool cuts_edges_ = false;  // whether the filter is cut off there; otherwise they are repeated
  Positions given_;
  int64_t new_extent_ = 0;
  double begin_ = 0;    // where on the axis the first output starts
  double scale_ = 0;    // inputs for each output
  double stretch_ = 0;  // of the filter
  double support_ = 0;  // how far the stretched filter reaches to each side
  int64_t max_taps_ = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_RESAMPLER_H_
