#include "client/cli/summary.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/errors.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {
namespace {

using ops::BinaryFunction;
using ops::Statistic;

constexpr ops::Cast kWiden{Dtype::kFloat64};

// Small enough that no sum of squares overflows, and a power of two, so that it rounds nothing.
constexpr double kSafeScale = 0x1p-600;

absl::Status StatisticsMisfit() {
  return absl::DataLossError("the server's statistics do not fit the request");
}

int64_t AddPart(Batch& batch, int64_t input, std::vector<Operation> operations) {
  batch.parts.push_back({from::Part{input}, std::move(operations)});
  return std::ssize(batch.parts) - 1;
}

// The values of one part, with NaN wherever another is not finite.
int64_t AddWhereFinite(Batch& batch, int64_t values, int64_t tested) {
  const int64_t zeros =
      AddPart(batch, tested, {kWiden, ops::Binary{BinaryFunction::kMultiply, 0.0}});
  return AddPart(batch, values,
                 {kWiden, ops::Binary{BinaryFunction::kAdd, ops::PartOperand{zeros}}});
}

// Where the reductions run. A block in memory is cheap to read again, and its mean needs more
// digits than a float64 has, or merging would lose the spread of values far from zero.
enum class Site : uint8_t { kServer, kBlock };

// Finds the summary of one part. Reductions can skip NaNs but not infinities, and may overflow.
// Both are rare, so it guards against each only once it has seen it.
class Inquiry {
 public:
  Inquiry(int64_t part, const TensorSpec& spec, Site site)
      : part_(part),
        count_(*ByteCount(spec) / ItemSize(spec.dtype)),
        is_float_(internal::KindOf(spec.dtype) == internal::Kind::kFloat),
        refines_mean_(site == Site::kBlock && ItemSize(spec.dtype) == sizeof(double)),
        settled_(count_ == 0) {}

  bool settled() const { return settled_; }
  const Summary& summary() const { return summary_; }

  // Adds results to the batch.
  void Ask(Batch& batch) const {
    const int64_t values = has_infinity_ ? AddWhereFinite(batch, part_, part_) : part_;
    const auto ask = [&](std::vector<Operation> operations, Statistic statistic) {
      operations.emplace_back(
          ops::Reduce{.statistic = statistic, .all_axes = true, .skip_nan = true});
      return batch.results.emplace_back(AddPart(batch, values, std::move(operations)));
    };
    ask({}, Statistic::kMin);
    ask({}, Statistic::kMax);
    std::vector<Operation> wide;  // the moments of integers are float64 anyway
    if (is_float_) wide.emplace_back(kWiden);
    if (overflows_) wide.emplace_back(ops::Rescale{kSafeScale});
    const int64_t mean = ask(wide, Statistic::kMean);
    ask(wide, Statistic::kVar);
    if (is_float_) {  // counts all but the NaNs
      batch.results.push_back(
          AddPart(batch, values, {kWiden, ops::Clip{-1.0, 1.0}, ops::Histogram{1, -1, 1}}));
    }
    if (!refines_mean_) return;
    wide.emplace_back(ops::Binary{BinaryFunction::kSubtract, ops::PartOperand{mean}});
    ask(wide, Statistic::kMean);
  }

  // Takes those results from the front.
  absl::Status Hear(absl::Span<const Element>& answers) {
    const absl::Span<const Element> own =
        answers.subspan(0, 4 + (is_float_ ? 1 : 0) + (refines_mean_ ? 1 : 0));
    answers.remove_prefix(own.size());
    const auto* const mean = std::get_if<double>(&own[2]);
    const auto* const variance = std::get_if<double>(&own[3]);
    const auto* const counted = is_float_ ? std::get_if<int64_t>(&own[4]) : &count_;
    if (mean == nullptr || variance == nullptr || counted == nullptr) return StatisticsMisfit();
    const long double rest_of_mean = refines_mean_ ? std::get<double>(own.back()) : 0;
    if (!has_infinity_) summary_.nan_count = count_ - *counted;
    summary_.finite_count = *counted;
    summary_.inf_count = count_ - summary_.nan_count - *counted;
    if (*counted > 0) {
      if (!has_infinity_ && (IsInfinite(own[0]) || IsInfinite(own[1]))) {
        has_infinity_ = true;
        return absl::OkStatus();
      }
      if (!overflows_ && !(std::isfinite(*mean) && std::isfinite(*variance))) {
        overflows_ = true;
        return absl::OkStatus();
      }
      const long double scale = overflows_ ? kSafeScale : 1;
      summary_.min = own[0];
      summary_.max = own[1];
      summary_.mean = (*mean + rest_of_mean) / scale;
      summary_.variance = own[0] == own[1] ? 0 : *variance / scale / scale;
    }
    settled_ = true;
    return absl::OkStatus();
  }

 private:
  static bool IsInfinite(const Element& value) {
    const auto* const real = std::get_if<double>(&value);
    return real != nullptr && std::isinf(*real);
  }

  int64_t part_;
  int64_t count_;
  bool is_float_;
  bool refines_mean_;
  bool settled_;
  bool has_infinity_ = false;
  bool overflows_ = false;
  Summary summary_;
};

absl::StatusOr<std::vector<Element>> ScalarsOf(const std::vector<Tensor>& tensors) {
  std::vector<Element> scalars;
  for (const Tensor& tensor : tensors) {
    if (std::ssize(tensor.data) != ItemSize(tensor.spec.dtype)) return StatisticsMisfit();
    ASSIGN_OR_RETURN(const Elements elements, Widen(tensor.spec.dtype, tensor.data));
    std::visit([&scalars](const auto& values) { scalars.emplace_back(values[0]); }, elements);
  }
  return scalars;
}

absl::StatusOr<std::vector<Summary>> Inquire(const Batch& batch, absl::Span<const TensorSpec> specs,
                                             BatchRunner run, Site site) {
  std::vector<Inquiry> inquiries;
  inquiries.reserve(specs.size());
  for (size_t i = 0; i < specs.size(); ++i)
    inquiries.emplace_back(batch.results[i], specs[i], site);
  while (!std::ranges::all_of(inquiries, &Inquiry::settled)) {
    Batch questions{batch.sources, batch.parts};
    for (const Inquiry& inquiry : inquiries) {
      if (!inquiry.settled()) inquiry.Ask(questions);
    }
    ASSIGN_OR_RETURN(const std::vector<Tensor> results, run(questions));
    ASSIGN_OR_RETURN(const std::vector<Element> scalars, ScalarsOf(results));
    absl::Span<const Element> answers = scalars;
    for (Inquiry& inquiry : inquiries) {
      if (!inquiry.settled()) RETURN_IF_ERROR(inquiry.Hear(answers));
    }
  }
  std::vector<Summary> summaries(inquiries.size());
  std::ranges::transform(inquiries, summaries.begin(), &Inquiry::summary);
  return summaries;
}

// For a batch whose only source is a TensorView.
absl::StatusOr<std::vector<Tensor>> RunHere(const Batch& batch) {
  const auto& source = std::get<TensorView>(batch.sources[0]);
  ASSIGN_OR_RETURN(const BatchPlan plan,
                   BatchPlan::Create({source.spec}, batch.parts, batch.results));
  std::vector<std::byte> output(plan.output_bytes());
  RETURN_IF_ERROR(plan.Execute({source.data}, absl::MakeSpan(output)));
  std::vector<Tensor> tensors;
  auto next = output.begin();
  for (const TensorSpec& spec : plan.outputs()) {
    const auto begin = std::exchange(next, next + *ByteCount(spec));
    tensors.push_back({spec, {begin, next}});
  }
  return tensors;
}

// No reduction takes complex numbers, but in memory they are pairs of floats.
absl::StatusOr<Summary> SummarizePairs(const TensorView& pairs) {
  Batch batch{{pairs}, {{from::Source{0}}}};
  const int64_t real = AddPart(batch, 0, {ops::SliceByExpression{":, 0"}});
  const int64_t imaginary = AddPart(batch, 0, {ops::SliceByExpression{":, 1"}});
  // NaN if either is, and otherwise infinite if either is.
  const int64_t larger =
      AddPart(batch, 0, {ops::Unary{ops::UnaryFunction::kAbs}, ops::Reduce{Statistic::kMax, {1}}});
  batch.results = {larger, AddWhereFinite(batch, real, larger),
                   AddWhereFinite(batch, imaginary, larger)};
  const TensorSpec floats{Dtype::kFloat64, {pairs.spec.shape[0]}};
  ASSIGN_OR_RETURN(const std::vector<Summary> of,
                   Inquire(batch, {floats, floats, floats}, RunHere, Site::kBlock));
  Summary summary = of[0];
  summary.min = summary.max = std::nullopt;
  summary.mean = {of[1].mean.real(), of[2].mean.real()};
  summary.variance = of[1].variance + of[2].variance;
  return summary;
}

bool IsLess(const Element& a, const Element& b) {
  if (const auto* real = std::get_if<double>(&a)) return *real < std::get<double>(b);
  if (const auto* integer = std::get_if<int64_t>(&a)) return *integer < std::get<int64_t>(b);
  return std::get<uint64_t>(a) < std::get<uint64_t>(b);
}

}  // namespace

void Summary::Merge(const Summary& other) {
  nan_count += other.nan_count;
  inf_count += other.inf_count;
  if (other.finite_count == 0) return;
  if (other.min && (!min || IsLess(*other.min, *min))) min = other.min;
  if (other.max && (!max || IsLess(*max, *other.max))) max = other.max;
  finite_count += other.finite_count;
  const long double share = static_cast<long double>(other.finite_count) / finite_count;
  const std::complex<long double> distance = other.mean - mean;
  mean += distance * share;
  variance = ((1 - share) * (variance + (share * std::norm(distance)))) + (share * other.variance);
}

absl::StatusOr<std::vector<Summary>> Summarize(const Batch& batch,
                                               absl::Span<const TensorSpec> specs,
                                               BatchRunner run) {
  return Inquire(batch, specs, run, Site::kServer);
}

absl::StatusOr<Summary> Summarize(Dtype dtype, absl::Span<const std::byte> data) {
  const int64_t count = std::ssize(data) / ItemSize(dtype);
  if (internal::KindOf(dtype) == internal::Kind::kComplex) {
    const Dtype half = dtype == Dtype::kComplex64 ? Dtype::kFloat32 : Dtype::kFloat64;
    return SummarizePairs({{half, {count, 2}}, data});
  }
  const TensorView values{{dtype, {count}}, data};
  ASSIGN_OR_RETURN(
      const std::vector<Summary> summaries,
      Inquire({{values}, {{from::Source{0}}}, {0}}, {values.spec}, RunHere, Site::kBlock));
  return summaries[0];
}

}  // namespace restride::cli
