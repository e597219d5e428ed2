#include "recipes/draw.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "ops/spatial.h"
#include "recipes/check.h"
#include "wire/convert.h"

namespace restride::recipes {
namespace {

using internal::Invalid;
using Values = google::protobuf::RepeatedField<double>;

absl::Status CheckSides(Size size) {
  const auto [shorter, longer] = std::minmax(size.height, size.width);
  if (shorter >= 1 && longer <= kLongestSide) return absl::OkStatus();
  return Invalid("the picture would be %d high and %d wide; each must be 1 to %d", size.height,
                 size.width, kLongestSide);
}

std::vector<ops::Scalar> Scalars(const Values& values) { return {values.begin(), values.end()}; }

template <typename Function>
ops::Lookup TableOf(Function function) {
  ops::Lookup lookup{std::vector<uint8_t>(256)};
  for (int value = 0; value < 256; ++value) lookup.table[value] = function(value);
  return lookup;
}

// The place of a step, among those whose weight is not 0. There is one.
int Choose(const std::vector<double>& weights, Dice& dice) {
  double rest = dice.Fraction() * std::accumulate(weights.begin(), weights.end(), 0.0);
  int chosen = 0;
  for (int i = 0; i < std::ssize(weights) && rest >= 0; ++i) {
    if (weights[i] > 0) chosen = i;
    rest -= weights[i];
  }
  return chosen;
}

// Follows a picture and its mask through the steps. Both are kept as height, width and channels for
// as long as can be, since that is how the kernels want them.
class Drawer {
 public:
  Drawer(const v1::Recipe& recipe, const Subject& subject)
      : recipe_(recipe),
        subject_(subject),
        size_{subject.picture.shape[0], subject.picture.shape[1]},
        channels_(subject.picture.shape.size() == 3 ? subject.picture.shape[2] : 1),
        dtype_(subject.picture.dtype) {}

  absl::StatusOr<Drawing> Run(const Dice& dice) && {
    if (recipe_.on_white() && (channels_ == 2 || channels_ == 4)) {
      return Invalid(
          "on_white: the picture has %d channels, but only a file that is decoded as RGB is laid "
          "on white; give the file or its bytes, in the default mode",
          channels_);
    }
    if (subject_.picture.shape.size() == 2) Append(drawing_.picture, ops::ExpandDims{{2}});
    if (subject_.mask && subject_.mask->size() == 2) ToMask(ops::ExpandDims{{2}});
    if (const absl::Status status = RunInOrder(recipe_.steps(), dice); !status.ok()) {
      return internal::Annotate(status, NameOf(*step_, recipe_));
    }
    step_ = nullptr;
    Lay(ends_channels_first_);
    ToMask(ops::Squeeze{{2}});
    return std::move(drawing_);
  }

 private:
  absl::Status RunInOrder(const Steps& steps, const Dice& dice) {
    for (int i = 0; i < steps.size(); ++i) RETURN_IF_ERROR(RunStep(steps[i], dice.For(i)));
    return absl::OkStatus();
  }

  absl::Status RunGroup(const v1::GroupStep& group, Dice& dice) {
    if (!group.has_draws()) return RunInOrder(group.steps(), dice);
    std::vector<double> weights(group.weights().begin(), group.weights().end());
    weights.resize(group.steps_size(), 1);
    for (int64_t i = 0; i < group.draws(); ++i) {
      const int chosen = Choose(weights, dice);
      if (group.distinct()) weights[chosen] = 0;
      RETURN_IF_ERROR(RunStep(group.steps(chosen), dice.For(i)));
    }
    return absl::OkStatus();
  }

  // The build turns a missing case into an error.
  absl::Status RunStep(const v1::Step& step, Dice dice) {
    if (const double luck = dice.Fraction(); step.has_chance() && luck >= step.chance()) {
      return absl::OkStatus();
    }
    step_ = &step;
    RETURN_IF_ERROR(CheckDtype(step, dtype_));
    switch (step.kind_case()) {
      case v1::Step::kGroup:
        return RunGroup(step.group(), dice);
      case v1::Step::kResize:
        return Resize(Resized(size_, step.resize(), dice), step.resize());
      case v1::Step::kCenterCrop:
        return Frame(Middle(size_, step.center_crop()));
      case v1::Step::kPad:
        return Frame(Padded(size_, step.pad()), step.pad());
      case v1::Step::kRandomCrop:
        return Crop(step.random_crop(), dice);
      case v1::Step::kRandomResizedCrop:
        RETURN_IF_ERROR(Frame(DrawCrop(size_, step.random_resized_crop(), dice)));
        return Resize(SizeOf(step.random_resized_crop().size()), step.random_resized_crop());
      case v1::Step::kFlip:
        return Flip(step.flip().vertical());
      case v1::Step::kAffine:
        return Warp(DrawMotion(size_, step.affine(), dice), step.affine());
      case v1::Step::kBrightness:
        return ToPixels(ops::Blend{ops::BlendBase::kBlack, dice.Draw(step.brightness())});
      case v1::Step::kContrast:
        return ToPixels(ops::Blend{ops::BlendBase::kMean, dice.Draw(step.contrast())});
      case v1::Step::kSaturation:
        return ToPixels(ops::Blend{ops::BlendBase::kGrey, dice.Draw(step.saturation())});
      case v1::Step::kSharpness:
        return ToPixels(ops::Blend{ops::BlendBase::kSmooth, dice.Draw(step.sharpness())});
      case v1::Step::kHue:
        return ToPixels(ops::ShiftHue{dice.Draw(step.hue())});
      case v1::Step::kGrey:
        if (step.grey().channels() > 0) channels_ = step.grey().channels();
        return ToPixels(ops::Grey{channels_});
      case v1::Step::kInvert:
        return ToPixels(TableOf([](int value) { return 255 - value; }));
      case v1::Step::kPosterize:
        return ToPixels(TableOf([kept = 0xFF00 >> static_cast<int>(dice.Draw(step.posterize()))](
                                    int value) { return value & kept; }));
      case v1::Step::kSolarize:
        return ToPixels(TableOf([threshold = dice.Draw(step.solarize())](int value) {
          return value < threshold ? value : 255 - value;
        }));
      case v1::Step::kSolarizeAdd:
        return ToPixels(
            TableOf([addend = static_cast<int>(dice.Draw(step.solarize_add()))](int value) {
              return value < 128 ? std::min(value + addend, 255) : value;
            }));
      case v1::Step::kAutocontrast:
        return ToPixels(ops::Autocontrast{});
      case v1::Step::kEqualize:
        return ToPixels(ops::Equalize{});
      case v1::Step::kBlur:
        return ToPixels(
            ops::Blur{{dice.Draw(step.blur().sigma())},
                      {0, 1},
                      {step.blur().size().height() / 2, step.blur().size().width() / 2}});
      case v1::Step::kErase:
        return Erase(step.erase(), dice);
      case v1::Step::kRgb:
        return ToRgb();
      case v1::Step::kChannelsFirst:
        ends_channels_first_ = true;
        break;
      case v1::Step::kCast:
        dtype_ = static_cast<Dtype>(step.cast().dtype());
        Append(drawing_.picture, ops::Cast{dtype_, step.cast().saturate()});
        break;
      case v1::Step::kRescale:
        Append(drawing_.picture, wire::FromWire(step.rescale()));
        break;
      case v1::Step::kNormalize:
        Append(drawing_.picture,
               ops::Normalize{{step.normalize().mean().begin(), step.normalize().mean().end()},
                              {step.normalize().stddev().begin(), step.normalize().stddev().end()},
                              is_channels_first_ ? 0 : 2});
        break;
      case v1::Step::kExpectDtype:
      case v1::Step::KIND_NOT_SET:
        break;
    }
    return absl::OkStatus();
  }

  void Append(DrawnChain& chain, Operation operation) const {
    chain.operations.push_back(std::move(operation));
    chain.steps.push_back(step_);
  }

  void Lay(bool channels_first) {
    if (std::exchange(is_channels_first_, channels_first) == channels_first) return;
    Append(drawing_.picture,
           channels_first ? ops::Transpose{{2, 0, 1}} : ops::Transpose{{1, 2, 0}});
  }

  absl::Status ToPixels(Operation operation) {
    Lay(false);
    Append(drawing_.picture, std::move(operation));
    return absl::OkStatus();
  }

  void ToMask(Operation operation) {
    if (subject_.mask) Append(drawing_.mask, std::move(operation));
  }

  absl::Status ToBoth(Operation operation) {
    ToMask(operation);
    return ToPixels(std::move(operation));
  }

  absl::Status MoveTo(Size size, const Affine& motion) {
    drawing_.sized_by = step_;
    drawing_.matrix = drawing_.matrix.Then(motion);
    return CheckSides(size_ = size);
  }

  template <typename Step>
  absl::Status Resize(Size size, const Step& step) {
    const auto ratio = [](int64_t to, int64_t from) {
      return static_cast<double>(to) / static_cast<double>(from);
    };
    RETURN_IF_ERROR(MoveTo(
        size, {{ratio(size.width, size_.width), 0, 0, 0, ratio(size.height, size_.height), 0}}));
    ops::Resize resize{
        .size = {size.height, size.width}, .axes = {0, 1}, .method = ops::ResizeMethod::kNearest};
    ToMask(resize);
    resize.method = static_cast<ops::ResizeMethod>(step.method());
    resize.antialias = !step.has_antialias() || step.antialias();
    return ToPixels(std::move(resize));
  }

  // Makes the box the picture. What lies outside is added in the manner of `padding`.
  absl::Status Frame(Rectangle box, const v1::PadStep& padding = v1::PadStep::default_instance()) {
    const Size before = size_;
    RETURN_IF_ERROR(MoveTo(
        box.size, {{1, 0, static_cast<double>(-box.left), 0, 1, static_cast<double>(-box.top)}}));
    const int64_t top = std::max<int64_t>(box.top, 0);
    const int64_t left = std::max<int64_t>(box.left, 0);
    const Size inside{std::min(box.top + box.size.height, before.height) - top,
                      std::min(box.left + box.size.width, before.width) - left};
    RETURN_IF_ERROR(CheckSides(inside));
    if (inside != before) {
      RETURN_IF_ERROR(
          ToBoth(ops::SliceByWindow{{top, left, 0}, {inside.height, inside.width, -1}}));
    }
    if (inside == box.size) return absl::OkStatus();
    ops::Pad pad{{{top - box.top, box.size.height - inside.height - (top - box.top)},
                  {left - box.left, box.size.width - inside.width - (left - box.left)},
                  {}}};
    if (padding.mode() > v1::PAD_MODE_CONSTANT) {
      pad.mode = static_cast<ops::PadMode>(padding.mode());
      return ToBoth(std::move(pad));
    }
    ToMask(ops::Pad{.widths = pad.widths, .constant = subject_.mask_fill});
    if (padding.fill_size() == 1) pad.constant = padding.fill(0);
    if (padding.fill_size() > 1) pad.channel_constants = Scalars(padding.fill());
    return ToPixels(std::move(pad));
  }

  absl::Status Crop(const v1::RandomCropStep& step, Dice& dice) {
    const Size kept = SizeOf(step.size());
    const Rectangle padded = Padded(size_, step.padding());
    const Size lacking{std::max<int64_t>(kept.height - padded.size.height, 0),
                       std::max<int64_t>(kept.width - padded.size.width, 0)};
    if (lacking != Size{0, 0} && !step.pad_if_needed()) {
      return Invalid(
          "the picture is %d high and %d wide, too small for a crop of %d by %d; resize it first, "
          "or set pad_if_needed",
          padded.size.height, padded.size.width, kept.height, kept.width);
    }
    RETURN_IF_ERROR(Frame(
        {padded.top - lacking.height,
         padded.left - lacking.width,
         {padded.size.height + (2 * lacking.height), padded.size.width + (2 * lacking.width)}},
        step.padding()));
    return Frame(Anywhere(size_, kept, dice));
  }

  absl::Status Flip(bool vertical) {
    drawing_.matrix =
        drawing_.matrix.Then(vertical ? Affine{{1, 0, 0, 0, -1, static_cast<double>(size_.height)}}
                                      : Affine{{-1, 0, static_cast<double>(size_.width), 0, 1, 0}});
    return ToBoth(ops::Reverse{{vertical ? 0 : 1}});
  }

  absl::Status Warp(const Motion& motion, const v1::AffineStep& step) {
    if (motion.backward == Affine() && motion.size == size_) return absl::OkStatus();
    const v1::Step* const sized_by = step.expand() ? step_ : drawing_.sized_by;
    RETURN_IF_ERROR(MoveTo(motion.size, motion.forward));
    drawing_.sized_by = sized_by;
    const auto& m = motion.backward.m;
    ops::Warp warp{.matrix = {m[4], m[3], m[5], m[1], m[0], m[2]},
                   .size = {size_.height, size_.width},
                   .axes = {0, 1},
                   .method = ops::ResizeMethod::kNearest,
                   .fill = {subject_.mask_fill},
                   .truncate = true};
    ToMask(warp);
    warp.method = static_cast<ops::ResizeMethod>(step.method());
    warp.fill = Scalars(step.fill());
    return ToPixels(std::move(warp));
  }

  // It mostly comes last, on floats, which are then spared a transpose.
  absl::Status Erase(const v1::EraseStep& step, Dice& dice) {
    if (step.noise() == v1::ERASE_NOISE_CHANNEL && channels_ > kMaxChannelValues) {
      return Invalid("the picture has %d channels; noise for each takes at most %d", channels_,
                     kMaxChannelValues);
    }
    const int64_t boxes = step.has_count() ? static_cast<int64_t>(dice.Draw(step.count())) : 1;
    for (int64_t i = 0; i < boxes; ++i) {
      const std::optional<Rectangle> box = DrawErasure(size_, step, boxes, dice);
      if (!box) continue;
      Lay(ends_channels_first_);
      const int64_t first_axis = is_channels_first_ ? 1 : 0;
      ops::Erase erase{{box->top, box->left},
                       {box->size.height, box->size.width},
                       {first_axis, first_axis + 1},
                       Scalars(step.fill())};
      if (step.noise() == v1::ERASE_NOISE_ELEMENT) erase.noise_seed = dice.Bits();
      while (step.noise() == v1::ERASE_NOISE_CHANNEL && std::ssize(erase.fill) < channels_) {
        erase.fill.emplace_back(dice.Gaussian());
      }
      Append(drawing_.picture, std::move(erase));
    }
    return absl::OkStatus();
  }

  absl::Status ToRgb() {
    const int64_t before = std::exchange(channels_, 3);
    if (before == 1) return ToPixels(ops::Broadcast{{size_.height, size_.width, 3}});
    if (before == 3) return absl::OkStatus();
    return Invalid("the picture has %d channels; it must have 1 or 3", before);
  }

  const v1::Recipe& recipe_;
  const Subject& subject_;
  Drawing drawing_;
  const v1::Step* step_ = nullptr;  // that is being drawn
  Size size_;
  int64_t channels_;
  Dtype dtype_;
  bool is_channels_first_ = false;
  bool ends_channels_first_ = false;
};

}  // namespace

absl::Status CheckPictureShape(const Shape& picture) {
  const bool has_channels =
      picture.size() == 3 && picture[2] > 0 && internal::EndsInChannels(picture, 1);
  if (picture.size() != 2 && !has_channels) {
    return Invalid("its shape is %s; a recipe takes height, width and channels, in that order",
                   ToString(picture));
  }
  return CheckSides({picture[0], picture[1]});
}

absl::Status CheckMaskShape(const Shape& mask, const Shape& picture) {
  if (mask == Shape{picture[0], picture[1]} || mask == Shape{picture[0], picture[1], 1}) {
    return absl::OkStatus();
  }
  return Invalid(
      "the mask's shape is %s; like its picture it must be %d high and %d wide, with one "
      "number for each pixel",
      ToString(mask), picture[0], picture[1]);
}

absl::StatusOr<Drawing> Draw(const v1::Recipe& recipe, const Subject& subject, Dice dice) {
  return Drawer(recipe, subject).Run(dice);
}

}  // namespace restride::recipes
