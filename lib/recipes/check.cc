#include "recipes/check.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "recipes/numbers.h"
#include "restride/plan.h"
#include "wire/convert.h"

namespace restride::recipes {
namespace {

using internal::Annotate;
using internal::Error;
using internal::Invalid;
using internal::Reason;
using Doubles = google::protobuf::RepeatedField<double>;

constexpr int kMaxSteps = 1024;
constexpr int kMaxGroupDepth = 8;
constexpr int kMaxDraws = 64;
constexpr int kMaxKernelSize = 257;
constexpr int kMaxErasedBoxes = 16;
// To give a picture its axis of channels, and to take a mask's away.
constexpr int kOperationsAtTheEnds = 2;

constexpr Bounds kNotNegative{.low = 0};
constexpr Bounds kPositive{.low = 1e-9};
constexpr Bounds kExtent{.low = 1};

template <typename Value>
absl::Status CheckField(std::string_view name, const Value& value, Bounds allowed = {}) {
  return Annotate(Check(value, allowed), name);
}

absl::Status CheckInteger(std::string_view name, int64_t value, Bounds allowed = {}) {
  return CheckField(name, static_cast<double>(value), allowed);
}

absl::Status CheckSize(const v1::Size& size, Bounds allowed = kExtent) {
  RETURN_IF_ERROR(CheckInteger("size.height", size.height(), allowed));
  return CheckInteger("size.width", size.width(), allowed);
}

absl::Status CheckChannelValues(std::string_view name, const Doubles& values) {
  if (values.size() <= kMaxChannelValues) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "%s has %d values; the limit is %d", name, values.size(),
               kMaxChannelValues);
}

absl::Status CheckStep(const v1::ResizeStep& step) {
  if (step.has_size() == (step.has_shorter() || step.has_longer())) {
    return Invalid("give either size, or one or both of shorter and longer");
  }
  if (step.has_size()) return CheckSize(step.size());
  if (step.has_longer()) RETURN_IF_ERROR(CheckInteger("longer", step.longer(), kExtent));
  return step.has_shorter() ? CheckField("shorter", step.shorter(), kExtent) : absl::OkStatus();
}

absl::Status CheckStep(const v1::PadStep& step) {
  for (const int64_t width : {step.top(), step.bottom(), step.left(), step.right()}) {
    RETURN_IF_ERROR(CheckInteger("a side", width));
  }
  if (!step.fill().empty() && step.mode() > v1::PAD_MODE_CONSTANT) {
    return Invalid("fill is set, but only constant mode takes one");
  }
  return CheckChannelValues("fill", step.fill());
}

template <typename Step>
absl::Status CheckRandomBox(const Step& step) {
  if (!step.has_area()) return Invalid("area is absent; give its low and its high");
  RETURN_IF_ERROR(CheckField("area", step.area(), kNotNegative));
  return CheckField("ratio", step.ratio(), kPositive);
}

absl::Status CheckStep(const v1::AffineStep& step) {
  const Bounds shear = step.shear_in_degrees() ? Bounds{-89.999, 89.999} : Bounds();
  RETURN_IF_ERROR(CheckField("degrees", step.degrees()));
  RETURN_IF_ERROR(CheckField("shift_x", step.shift_x()));
  RETURN_IF_ERROR(CheckField("shift_y", step.shift_y()));
  if (step.has_scale()) RETURN_IF_ERROR(CheckField("scale", step.scale(), kPositive));
  RETURN_IF_ERROR(CheckField("shear_x", step.shear_x(), shear));
  RETURN_IF_ERROR(CheckField("shear_y", step.shear_y(), shear));
  RETURN_IF_ERROR(CheckField("center.x", step.center().x()));
  RETURN_IF_ERROR(CheckField("center.y", step.center().y()));
  if (step.method() == v1::RESIZE_METHOD_LANCZOS) {
    return Invalid("method is Lanczos; a warp takes nearest, linear or cubic");
  }
  return CheckChannelValues("fill", step.fill());
}

absl::Status CheckStep(const v1::BlurStep& step) {
  RETURN_IF_ERROR(CheckSize(step.size(), {1, kMaxKernelSize}));
  if (step.size().height() % 2 == 0 || step.size().width() % 2 == 0) {
    return Invalid("size is %d by %d; both must be odd", step.size().height(), step.size().width());
  }
  return CheckField("sigma", step.sigma(), kPositive);
}

absl::Status CheckStep(const v1::EraseStep& step) {
  RETURN_IF_ERROR(CheckRandomBox(step));
  RETURN_IF_ERROR(CheckField("count", step.count(), {0, kMaxErasedBoxes}));
  if (!step.fill().empty() && step.noise() != v1::ERASE_NOISE_UNSPECIFIED) {
    return Invalid("give either fill or noise");
  }
  return CheckChannelValues("fill", step.fill());
}

absl::Status CheckStep(const v1::NormalizeStep& step) {
  if (step.mean().empty() || step.stddev().empty()) return Invalid("give both mean and stddev");
  if (std::ranges::count(step.stddev(), 0.0) > 0) return Invalid("stddev has a 0");
  for (const double mean : step.mean()) RETURN_IF_ERROR(CheckField("mean", mean));
  for (const double stddev : step.stddev()) RETURN_IF_ERROR(CheckField("stddev", stddev));
  RETURN_IF_ERROR(CheckChannelValues("mean", step.mean()));
  return CheckChannelValues("stddev", step.stddev());
}

absl::Status CheckStep(const v1::GroupStep& group) {
  if (!group.has_draws()) {
    if (!group.distinct() && group.weights().empty()) return absl::OkStatus();
    return Invalid("distinct or weights is set, but draws is not");
  }
  if (!group.weights().empty() && group.weights_size() != group.steps_size()) {
    return Invalid("weights has %d items; there are %d steps", group.weights_size(),
                   group.steps_size());
  }
  for (const double weight : group.weights()) {
    RETURN_IF_ERROR(CheckField("weights", weight, kNotNegative));
  }
  RETURN_IF_ERROR(CheckInteger("draws", group.draws(), {0, kMaxDraws}));
  const int64_t choices = group.steps_size() - std::ranges::count(group.weights(), 0.0);
  if (choices >= (group.distinct() ? group.draws() : std::min<int64_t>(group.draws(), 1))) {
    return absl::OkStatus();
  }
  return Invalid("draws is %d, but %d steps can be drawn", group.draws(), choices);
}

// The build turns a missing case into an error.
absl::Status CheckArguments(const v1::Step& step) {
  RETURN_IF_ERROR(CheckField("chance", step.chance(), {0, 1}));
  switch (step.kind_case()) {
    case v1::Step::kGroup:
      return CheckStep(step.group());
    case v1::Step::kResize:
      return CheckStep(step.resize());
    case v1::Step::kCenterCrop:
      return CheckSize(step.center_crop().size());
    case v1::Step::kPad:
      return CheckStep(step.pad());
    case v1::Step::kRandomCrop:
      RETURN_IF_ERROR(Annotate(CheckStep(step.random_crop().padding()), "padding"));
      return CheckSize(step.random_crop().size());
    case v1::Step::kRandomResizedCrop:
      RETURN_IF_ERROR(CheckSize(step.random_resized_crop().size()));
      return CheckRandomBox(step.random_resized_crop());
    case v1::Step::kAffine:
      return CheckStep(step.affine());
    case v1::Step::kBrightness:
      return Check(step.brightness(), kNotNegative);
    case v1::Step::kContrast:
      return Check(step.contrast(), kNotNegative);
    case v1::Step::kSaturation:
      return Check(step.saturation(), kNotNegative);
    case v1::Step::kSharpness:
      return Check(step.sharpness(), kNotNegative);
    case v1::Step::kHue:
      return Check(step.hue(), {-0.5, 0.5});
    case v1::Step::kGrey:
      if (const int64_t n = step.grey().channels(); n != 0 && n != 1 && n != 3) {
        return Invalid("channels is %d; it must be 1 or 3, or 0 to keep them", n);
      }
      return absl::OkStatus();
    case v1::Step::kPosterize:
      return Check(step.posterize(), {0, 8});
    case v1::Step::kSolarize:
      return Check(step.solarize(), {});
    case v1::Step::kSolarizeAdd:
      return Check(step.solarize_add(), kNotNegative);
    case v1::Step::kBlur:
      return CheckStep(step.blur());
    case v1::Step::kErase:
      return CheckStep(step.erase());
    case v1::Step::kCast:
      return wire::RequiredDtype(step.cast().dtype()).status();
    case v1::Step::kExpectDtype:
      return wire::RequiredDtype(step.expect_dtype()).status();
    case v1::Step::kNormalize:
      return CheckStep(step.normalize());
    case v1::Step::kFlip:
    case v1::Step::kInvert:
    case v1::Step::kAutocontrast:
    case v1::Step::kEqualize:
    case v1::Step::kRgb:
    case v1::Step::kChannelsFirst:
    case v1::Step::kRescale:
      return absl::OkStatus();
    case v1::Step::KIND_NOT_SET:
      break;
  }
  return Invalid("it is empty; set one kind, such as resize");
}

// The most that any draw of some steps comes to.
struct Extent {
  int64_t steps = 0;
  int64_t operations = 0;
};

int64_t MostOperations(const v1::Step& step) {
  if (step.has_erase()) {
    // The channels may go to the front for it, and back again.
    return 2 + (step.erase().has_count() ? static_cast<int64_t>(BoundsOf(step.erase().count()).high)
                                         : 1);
  }
  if (step.has_random_crop()) return 3;
  return step.has_center_crop() || step.has_pad() || step.has_random_resized_crop() ? 2 : 1;
}

int64_t MostOf(std::vector<int64_t> each, const v1::GroupStep& group) {
  std::ranges::sort(each, std::greater());
  if (group.has_draws() && !group.distinct()) return each.empty() ? 0 : group.draws() * each[0];
  if (group.has_draws()) each.resize(group.draws());
  return std::accumulate(each.begin(), each.end(), int64_t{0});
}

class Checker {
 public:
  explicit Checker(const v1::Recipe& recipe) : recipe_(recipe) {}

  // `group` says how the steps are drawn.
  absl::StatusOr<Extent> CheckSteps(const Steps& steps, const v1::GroupStep& group, int depth) {
    std::vector<int64_t> visits;
    std::vector<int64_t> operations;
    const std::optional<Dtype> before = dtype_;
    bool casts = false;
    for (const v1::Step& step : steps) {
      if (group.has_draws()) dtype_ = before;
      ASSIGN_OR_RETURN(const Extent extent, CheckOne(step, depth));
      visits.push_back(extent.steps);
      operations.push_back(extent.operations);
      casts = casts || dtype_ != before;
    }
    if (group.has_draws()) dtype_ = casts ? std::nullopt : before;
    const Extent extent{MostOf(visits, group), MostOf(operations, group)};
    if (extent.steps > kMaxSteps) return TooManySteps();
    return extent;
  }

 private:
  static absl::Status TooManySteps() {
    return Error(Reason::kLimitExceeded, "it has, or may draw, more than the limit of %d steps",
                 kMaxSteps);
  }

  absl::StatusOr<Extent> CheckOne(const v1::Step& step, int depth) {
    if (++count_ > kMaxSteps) return TooManySteps();
    absl::Status status = CheckArguments(step);
    if (status.ok() && dtype_) status = CheckDtype(step, *dtype_);
    if (status.ok() && step.has_group() && depth == kMaxGroupDepth) {
      status = Error(Reason::kLimitExceeded, "groups nest more than the limit of %d deep",
                     kMaxGroupDepth);
    }
    if (!status.ok()) return Annotate(status, NameOf(step, recipe_));
    const std::optional<Dtype> before = dtype_;
    Extent extent{0, MostOperations(step)};
    if (step.has_group()) {
      ASSIGN_OR_RETURN(extent, CheckSteps(step.group().steps(), step.group(), depth + 1));
    }
    if (step.has_cast()) dtype_ = wire::FromWire(step.cast().dtype());
    if (step.has_expect_dtype()) dtype_ = wire::FromWire(step.expect_dtype());
    if (step.has_chance() && step.chance() < 1 && dtype_ != before) dtype_ = std::nullopt;
    return Extent{extent.steps + 1, extent.operations};
  }

  const v1::Recipe& recipe_;
  int count_ = 0;
  std::optional<Dtype> dtype_;  // absent while it depends on the picture or on chance
};

// Empty if the step is not among them.
std::string PlaceOf(const v1::Step& step, const Steps& steps) {
  for (int i = 0; i < steps.size(); ++i) {
    if (&steps[i] == &step) return absl::StrFormat("steps[%d]", i);
    const std::string inner = PlaceOf(step, steps[i].group().steps());
    if (!inner.empty()) return absl::StrFormat("steps[%d].group.%s", i, inner);
  }
  return "";
}

}  // namespace

absl::Status CheckRecipe(const v1::Recipe& recipe) {
  ASSIGN_OR_RETURN(const Extent extent, Checker(recipe).CheckSteps(recipe.steps(), {}, 0));
  if (const int64_t most = extent.operations + kOperationsAtTheEnds; most > kMaxOperations) {
    return Error(Reason::kLimitExceeded, "it may draw %d operations; the limit is %d", most,
                 kMaxOperations);
  }
  return absl::OkStatus();
}

absl::Status CheckDtype(const v1::Step& step, Dtype dtype) {
  const v1::Step::KindCase kind = step.kind_case();
  if (kind >= v1::Step::kBrightness && kind <= v1::Step::kEqualize && dtype != Dtype::kUint8) {
    return Invalid("it needs uint8, but the values are %s; put it before any step that casts them",
                   DtypeName(dtype));
  }
  if (const auto expected = wire::FromWire(step.expect_dtype()); expected && expected != dtype) {
    return Invalid("the steps after it are written for %s, but the values are %s",
                   DtypeName(*expected), DtypeName(dtype));
  }
  const bool computes = step.has_rescale() || step.has_normalize() ||
                        step.erase().noise() != v1::ERASE_NOISE_UNSPECIFIED;
  if (!computes || dtype == Dtype::kFloat32 || dtype == Dtype::kFloat64) return absl::OkStatus();
  return Invalid(
      "it needs float32 or float64, but the values are %s; cast them first, as ToTensor "
      "does",
      DtypeName(dtype));
}

std::string NameOf(const v1::Step& step, const v1::Recipe& recipe) {
  const auto* const kind = v1::Step::descriptor()->FindFieldByNumber(step.kind_case());
  return PlaceOf(step, recipe.steps()) + (kind != nullptr ? absl::StrCat(", ", kind->name()) : "");
}

}  // namespace restride::recipes
