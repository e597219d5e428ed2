#include "client/cli/contact_sheet.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "client/cpp/recipe_json.h"
#include "restride/plan.h"

namespace restride::cli {
namespace {

constexpr int64_t kMargin = 2;  // pixels on each side of a cell
constexpr int64_t kRgb = 3;
constexpr int64_t kMaxRowBytes = 1 << 30;
constexpr std::byte kPaper{255};

bool PutsChannelsFirst(const v1::Step& step) {
  return step.has_channels_first() || std::ranges::any_of(step.group().steps(), PutsChannelsFirst);
}

// The inverse of all the scaling in a chain, for channels that are last.
ops::Normalize Unscaling(const std::vector<Operation>& chain, int64_t channels) {
  // The chain takes x to x * stddev + mean.
  ops::Normalize inverse{std::vector<double>(channels, 0), std::vector<double>(channels, 1), 2};
  for (const Operation& operation : chain) {
    for (int64_t c = 0; c < channels; ++c) {
      double& offset = inverse.mean[c];
      double& scale = inverse.stddev[c];
      if (const auto* rescale = std::get_if<ops::Rescale>(&operation)) {
        offset = (offset * rescale->scale) + rescale->offset;
        scale *= rescale->scale;
      } else if (const auto* normalize = std::get_if<ops::Normalize>(&operation);
                 normalize != nullptr && !normalize->mean.empty() && !normalize->stddev.empty()) {
        const double stddev = normalize->stddev[c % normalize->stddev.size()];
        offset = (offset - normalize->mean[c % normalize->mean.size()]) / stddev;
        scale /= stddev;
      }
    }
  }
  return inverse;
}

}  // namespace

absl::Status ContactSheet::Begin(const ResultInfo& info) {
  cursor_ = internal::ResultCursor(info);
  int64_t tallest = 0;
  for (size_t i = 0; i < info.specs.size(); ++i) {
    const TensorSpec& stack = info.specs[i];
    View view{{stack.dtype, {stack.shape.begin() + 1, stack.shape.end()}}};
    Shape& shape = view.spec.shape;
    ASSIGN_OR_RETURN(const v1::Recipe recipe, internal::RecipeFromJson(map_.recipes[i]));
    view.channels_first =
        shape.size() == 3 && std::ranges::any_of(recipe.steps(), PutsChannelsFirst);
    if (shape.size() == 2) shape.push_back(1);
    const int64_t bytes = *ByteCount(view.spec);
    if (shape.size() != 3 || bytes == 0 || bytes > kMaxRowBytes) {
      return internal::Invalid("a recipe gives %s, which a sheet cannot show", ToString(stack));
    }
    view.height = shape[view.channels_first ? 1 : 0];
    view.width = shape[view.channels_first ? 2 : 1];
    view.channels = shape[view.channels_first ? 0 : 2];
    view.left = column_width_ + kMargin;
    column_width_ += view.width + (2 * kMargin);
    tallest = std::max(tallest, view.height);
    views_.push_back(std::move(view));
  }
  const int64_t height = tallest + (2 * kMargin);
  const int64_t width = columns_ * column_width_;
  if (width * kRgb > kMaxRowBytes / height) {
    return internal::Error(internal::Reason::kLimitExceeded,
                           "a row would be %d pixels high and %d wide, which is over 1 GiB; give "
                           "fewer --columns",
                           height, width);
  }
  row_.assign(height * width * kRgb, kPaper);
  const int64_t rows = info.sample_count / columns_;
  info_.spec = {Dtype::kUint8, {rows * height, width, kRgb}};
  info_.specs = {info_.spec};
  info_.byte_count = rows * std::ssize(row_);
  return sheet_.Begin(info_);
}

absl::Status ContactSheet::Report(const SampleReport& report) {
  if (report.status.ok()) traces_[report.sample] = report.traces;
  return absl::OkStatus();
}

absl::Status ContactSheet::Write(absl::Span<const std::byte> data) {
  while (!data.empty()) {
    const auto [view, part] = cursor_.Take(data);
    cell_.insert(cell_.end(), part.begin(), part.end());
    if (std::ssize(cell_) < *ByteCount(views_[view].spec)) continue;
    if (traces_.contains(sample_)) RETURN_IF_ERROR(DrawCell(view));
    cell_.clear();
    if (view + 1 == views_.size()) RETURN_IF_ERROR(EndSample());
  }
  return absl::OkStatus();
}

absl::Status ContactSheet::DrawCell(size_t view) {
  const auto& [spec, channels_first, height, width, channels, left] = views_[view];
  const std::vector<Operation> to_rgb = {
      ops::Transpose{channels_first ? Shape{1, 2, 0} : Shape{0, 1, 2}},
      ops::Cast{Dtype::kFloat32},
      Unscaling(traces_[sample_][view].operations, channels),
      ops::Rescale{.offset = 0.5},  // the cast truncates, and saturates
      ops::Cast{Dtype::kUint8},
      ops::SliceByExpression{channels < kRgb ? "..., :1" : "..., :3"},
      ops::Broadcast{{height, width, kRgb}}};
  ASSIGN_OR_RETURN(const Plan plan, Plan::Create(spec, to_rgb));
  std::vector<std::byte> pixels(plan.output_bytes());
  RETURN_IF_ERROR(plan.Execute(cell_, absl::MakeSpan(pixels)));
  const int64_t x = (sample_ % columns_ * column_width_) + left;
  for (int64_t y = 0; y < height; ++y) {
    std::copy_n(pixels.begin() + (y * width * kRgb), width * kRgb,
                row_.begin() + ((((kMargin + y) * columns_ * column_width_) + x) * kRgb));
  }
  return absl::OkStatus();
}

absl::Status ContactSheet::EndSample() {
  traces_.erase(sample_);
  if (++sample_ % columns_ != 0) return absl::OkStatus();
  RETURN_IF_ERROR(sheet_.Write(row_));
  std::ranges::fill(row_, kPaper);
  return absl::OkStatus();
}

}  // namespace restride::cli
