// Grey, the blends and the hue.
#include "kernels/colour.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <utility>

#include "ops/apply.h"
#include "ops/pixels.h"
#include "ops/tables.h"

namespace restride::internal {
namespace {

// Makes each pixel from the RGB pixel in its place.
class ColourPass final : public TiledPass {
 public:
  using Kernel = std::function<void(const uint8_t* rgb, uint8_t* out, int64_t pixels)>;

  ColourPass(const Shape& shape, int64_t new_channels, std::string description, Kernel kernel)
      : TiledPass({.input = {Dtype::kUint8, shape},
                   .output = {Dtype::kUint8, {shape[0], shape[1], new_channels}},
                   .description = std::move(description),
                   .whole_pixels = true}),
        kernel_(std::move(kernel)) {}

  Region InputOf(const Region& output) const override {
    Region input = output;
    input.count.back() = 3;
    return input;
  }

  void Compute(const Task& task) const override { MapPixels(task, std::cref(kernel_)); }

 private:
  const Kernel kernel_;
};

// The outermost pixels are their own base, so they stay as they are.
class SharpnessPass final : public TiledPass {
 public:
  SharpnessPass(const TensorSpec& spec, float factor)
      : TiledPass({.input = spec,
                   .output = spec,
                   .description = "blend from the smoothed picture",
                   .whole_pixels = true}),
        factor_(factor) {}

  Region InputOf(const Region& wanted) const override {
    Region input = wanted;
    for (const int axis : {0, 1}) {
      const int64_t end = wanted.first[axis] + wanted.count[axis];
      input.first[axis] = std::max<int64_t>(wanted.first[axis] - 1, 0);
      input.count[axis] = std::min(end + 1, output().shape[axis]) - input.first[axis];
    }
    return input;
  }

  void Compute(const Task& task) const override {
    const Shape& shape = output().shape;
    const auto& [first, count] = task.output.region;
    const int64_t channels = shape[2];
    const int64_t down = task.input.strides[0];
    const uint8_t* const corner = BytesOf(task.input) +
                                  ((first[0] - task.input.region.first[0]) * down) +
                                  ((first[1] - task.input.region.first[1]) * channels);
    const int64_t size = count[1] * channels;
    const int64_t begin = first[1] == 0 ? channels : 0;
    const int64_t end = first[1] + count[1] == shape[1] ? size - channels : size;
    for (int64_t i = 0; i < count[0]; ++i) {
      const uint8_t* const in = corner + (i * down);
      uint8_t* const out = BytesOf(task.output) + (i * task.output.strides[0]);
      if (first[0] + i == 0 || first[0] + i == shape[0] - 1 || begin >= end) {
        std::copy_n(in, size, out);
        continue;
      }
      std::copy_n(in, begin, out);
      BlendFromSmooth(in + begin, out + begin, end - begin, channels, down, factor_);
      std::copy(in + end, in + size, out + end);
    }
  }

 private:
  const float factor_;
};

// A picture of one channel is grey, and stays as it is.
absl::Status AppendColour(int64_t new_channels, std::string description, ColourPass::Kernel kernel,
                          Builder& builder) {
  if (builder.shape().back() == 1) return absl::OkStatus();
  return builder.Append(std::make_shared<ColourPass>(builder.shape(), new_channels,
                                                     std::move(description), std::move(kernel)));
}

}  // namespace

absl::Status Apply(const ops::Grey& op, Builder& builder) {
  if (op.channels != 1 && op.channels != 3) {
    return Invalid("channels is %d; it must be 1 or 3", op.channels);
  }
  RETURN_IF_ERROR(CheckPicture(builder));
  RETURN_IF_ERROR(AppendColour(1, "grey", ToGrey, builder));
  if (op.channels == 1) return absl::OkStatus();
  return Apply(ops::Broadcast{{builder.shape()[0], builder.shape()[1], op.channels}}, builder);
}

absl::Status Apply(const ops::Blend& op, Builder& builder) {
  if (!std::isfinite(op.factor)) return Invalid("factor is %g; it must be finite", op.factor);
  RETURN_IF_ERROR(CheckPicture(builder));
  const auto factor =
      static_cast<float>(std::clamp<double>(op.factor, -kLargestBlendFactor, kLargestBlendFactor));
  switch (op.base) {
    case ops::BlendBase::kBlack:
      return AppendBrightness(factor, builder);
    case ops::BlendBase::kMean:
      return AppendContrast(factor, builder);
    case ops::BlendBase::kGrey: {
      const auto blend = [factor](const uint8_t* rgb, uint8_t* out, int64_t pixels) {
        BlendFromGrey(rgb, out, pixels, factor);
      };
      return AppendColour(3, "blend from grey", blend, builder);
    }
    case ops::BlendBase::kSmooth:
      return builder.Append(
          std::make_shared<SharpnessPass>(TensorSpec{Dtype::kUint8, builder.shape()}, factor));
  }
  return Invalid("base is %d; it must be black, mean, grey or smooth", static_cast<int>(op.base));
}

absl::Status Apply(const ops::ShiftHue& op, Builder& builder) {
  if (std::isnan(op.shift) || std::abs(op.shift) > 0.5) {
    return Invalid("shift is %g; it must be from -0.5 to 0.5", op.shift);
  }
  RETURN_IF_ERROR(CheckPicture(builder));
  const auto steps = static_cast<uint8_t>(static_cast<int>(op.shift * 255));
  const auto shift = [steps](const uint8_t* rgb, uint8_t* out, int64_t pixels) {
    ShiftHue(rgb, out, pixels, steps);
  };
  return AppendColour(3, "shift the hue", shift, builder);
}

}  // namespace restride::internal
