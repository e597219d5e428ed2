// The command that describes tensors to a person.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/excerpt.h"
#include "client/cli/inputs.h"
#include "client/cli/number_text.h"
#include "client/cli/printing.h"
#include "client/cli/summary.h"
#include "client/cpp/result_cursor.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {
namespace {

// Up to this size, results are fetched: that reads their inputs once, which may be far larger.
constexpr int64_t kSmallResultBytes = 64 << 10;
// Each takes several parts and results, of which a batch can have only so many.
constexpr size_t kTensorsInOneCall = 2048;

struct Description {
  Json json;
  std::string text;
};

bool IsComplex(Dtype dtype) { return internal::KindOf(dtype) == internal::Kind::kComplex; }

Json NumberJson(const Element& value) {
  if (const auto* z = std::get_if<std::complex<double>>(&value)) return {z->real(), z->imag()};
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  return std::get<uint64_t>(value);
}

// The last digits of a sum depend on its order, and tell a reader nothing.
double ToEightDigits(double value) {
  return std::strtod(absl::StrFormat("%.8g", value).c_str(), nullptr);
}

Description DescribeStatistics(Dtype dtype, const Summary& summary) {
  Description result{Json::object(), ""};
  const auto add = [&result](const char* name, const Element& exact, const std::string& shown) {
    result.json[name] = NumberJson(exact);
    absl::StrAppendFormat(&result.text, "%s: %s\n", name, shown);
  };
  if (summary.min) add("min", *summary.min, ScalarText(dtype, *summary.min));
  if (summary.max) add("max", *summary.max, ScalarText(dtype, *summary.max));
  if (summary.finite_count > 0) {
    const std::complex<double> mean(summary.mean);
    const std::complex<double> shown(ToEightDigits(mean.real()), ToEightDigits(mean.imag()));
    if (IsComplex(dtype)) {
      add("mean", mean, ScalarText(Dtype::kComplex128, shown));
    } else {
      add("mean", mean.real(), ScalarText(Dtype::kFloat64, shown.real()));
    }
    const auto deviation = static_cast<double>(std::sqrt(summary.variance));
    add("std", deviation, ScalarText(Dtype::kFloat64, ToEightDigits(deviation)));
  }
  for (const auto& [name, count] :
       {std::pair("nan_count", summary.nan_count), std::pair("inf_count", summary.inf_count)}) {
    result.json[name] = count;
    if (count > 0) absl::StrAppendFormat(&result.text, "%s: %d\n", name, count);
  }
  return result;
}

absl::StatusOr<Description> Describe(const Arguments& arguments, const TensorSpec& spec,
                                     const Summary& summary, const Excerpt& excerpt) {
  ASSIGN_OR_RETURN(const std::string values, excerpt.Text());
  const Description statistics = DescribeStatistics(spec.dtype, summary);
  const auto reduces = [](const Operation& op) { return std::holds_alternative<ops::Reduce>(op); };
  // The mean of a maximum would only mislead.
  const bool is_statistic =
      spec.shape.empty() && std::ranges::any_of(arguments.operations, reduces);
  Json json = {{"shape", spec.shape}, {"dtype", DtypeName(spec.dtype)}};
  const std::string text = AsLines(json) + (is_statistic ? "" : statistics.text) + values + "\n";
  json["statistics"] = statistics.json;
  json["values"] = values;
  return Description{std::move(json), text};
}

// Looks at one tensor as it arrives, a block at a time.
class Inspection {
 public:
  explicit Inspection(const TensorSpec& spec)
      : dtype_(spec.dtype), unread_(*ByteCount(spec)), excerpt_(spec) {}

  bool is_complete() const { return unread_ == 0; }
  const Summary& summary() const { return summary_; }
  const Excerpt& excerpt() const { return excerpt_; }

  absl::Status Add(absl::Span<const std::byte> data) {
    while (!data.empty()) {
      // Blocks do not follow the messages, so the same tensor always gives the same sums.
      const size_t block_size = std::min(unread_, kBlockBytes);
      const auto part = data.subspan(0, block_size - block_.size());
      block_.insert(block_.end(), part.begin(), part.end());
      data.remove_prefix(part.size());
      if (block_.size() == block_size) RETURN_IF_ERROR(EndBlock());
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlockBytes = 1 << 20;

  absl::Status EndBlock() {
    ASSIGN_OR_RETURN(const Summary summary, Summarize(dtype_, block_));
    summary_.Merge(summary);
    excerpt_.Add(block_);
    unread_ -= std::ssize(block_);
    block_.clear();
    return absl::OkStatus();
  }

  const Dtype dtype_;
  int64_t unread_;  // with the bytes in `block_`
  std::vector<std::byte> block_;
  Excerpt excerpt_;
  Summary summary_;
};

class Describer final : public Sink {
 public:
  Describer(const Arguments& arguments, Progress& progress)
      : arguments_(arguments), progress_(progress) {}

  absl::Status Begin(const ResultInfo& info) override {
    info_ = info;
    cursor_ = internal::ResultCursor(info);
    descriptions_.resize(info.specs.size());
    for (size_t i = 0; i < info.specs.size(); ++i) {
      if (*ByteCount(info.specs[i]) == 0) RETURN_IF_ERROR(Add(i, {}));
    }
    return absl::OkStatus();
  }

  absl::Status Write(absl::Span<const std::byte> data) override {
    progress_.Show("read", done_ += std::ssize(data), info_.byte_count);
    while (!data.empty()) {
      const auto [result, part] = cursor_.Take(data);
      RETURN_IF_ERROR(Add(result, part));
    }
    return absl::OkStatus();
  }

  std::vector<Description> Take() && { return std::move(descriptions_); }

 private:
  absl::Status Add(size_t result, absl::Span<const std::byte> data) {
    Inspection& inspection = arriving_.try_emplace(result, info_.specs[result]).first->second;
    RETURN_IF_ERROR(inspection.Add(data));
    if (!inspection.is_complete()) return absl::OkStatus();
    ASSIGN_OR_RETURN(descriptions_[result], Describe(arguments_, info_.specs[result],
                                                     inspection.summary(), inspection.excerpt()));
    arriving_.erase(result);
    return absl::OkStatus();
  }

  const Arguments& arguments_;
  Progress& progress_;
  ResultInfo info_;
  internal::ResultCursor cursor_;
  int64_t done_ = 0;
  std::map<size_t, Inspection> arriving_;
  std::vector<Description> descriptions_;
};

// Of `batch.results`, which have these specs. Only statistics and the values shown travel.
absl::Status DescribeOnServer(const Arguments& arguments, const Client& client, const Batch& batch,
                              absl::Span<const TensorSpec> specs,
                              std::vector<Description>& descriptions) {
  const auto run = [&client](const Batch& more) { return client.TransformBatch(more); };
  ASSIGN_OR_RETURN(const std::vector<Summary> summaries, Summarize(batch, specs, run));
  std::vector<Excerpt> excerpts(specs.begin(), specs.end());
  Batch picks = batch;
  for (size_t i = 0; i < specs.size(); ++i) {
    picks.results[i] = std::ssize(picks.parts);
    picks.parts.push_back({from::Part{batch.results[i]}, excerpts[i].Picks()});
  }
  ASSIGN_OR_RETURN(std::vector<Tensor> picked, run(picks));
  for (size_t i = 0; i < specs.size(); ++i) {
    excerpts[i].SetPicked(std::move(picked[i].data));
    ASSIGN_OR_RETURN(descriptions.emplace_back(),
                     Describe(arguments, specs[i], summaries[i], excerpts[i]));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Description>> DescribeOnServer(const Arguments& arguments,
                                                          const Client& client, Batch batch,
                                                          const ResultInfo& info) {
  // All calls must see the same files.
  for (size_t i = 0; i < batch.sources.size(); ++i) {
    std::get<RemoteFile>(batch.sources[i]).version = info.source_versions[i];
  }
  std::vector<int64_t> results = batch.results;
  if (results.empty()) results.push_back(std::ssize(batch.parts) - 1);
  std::vector<Description> descriptions;
  for (size_t first = 0; first < results.size(); first += kTensorsInOneCall) {
    const auto some = absl::MakeConstSpan(results).subspan(first, kTensorsInOneCall);
    batch.results.assign(some.begin(), some.end());
    RETURN_IF_ERROR(DescribeOnServer(arguments, client, batch,
                                     absl::MakeSpan(info.specs).subspan(first, some.size()),
                                     descriptions));
  }
  return descriptions;
}

// Each statistic is a pass of its own, so a local input is better read once and summed up as it
// comes. A server can reduce neither complex numbers nor the results of a map.
absl::StatusOr<std::vector<Description>> DescribeResults(const Arguments& arguments,
                                                         const Client& client, Inputs& inputs,
                                                         Progress& progress) {
  if (!arguments.has_recipes() && std::ranges::all_of(arguments.paths, IsRemote)) {
    ASSIGN_OR_RETURN(const Explanation explanation, inputs.Explain());
    const ResultInfo& info = explanation.result;
    if (info.byte_count > kSmallResultBytes &&
        std::ranges::none_of(info.specs, IsComplex, &TensorSpec::dtype)) {
      return DescribeOnServer(arguments, client, inputs.batch(), info);
    }
  }
  Describer describer(arguments, progress);
  RETURN_IF_ERROR(inputs.Transform(describer).status());
  return std::move(describer).Take();
}

}  // namespace

absl::Status RunShow(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  Progress progress;
  Inputs inputs(arguments, backend, progress);
  RETURN_IF_ERROR(inputs.Open());
  progress.Begin();
  ASSIGN_OR_RETURN(const std::vector<Description> descriptions,
                   DescribeResults(arguments, backend.client, inputs, progress));
  progress.End();
  if (!arguments.many_results()) {
    return Print(arguments, inputs.WithSamples(descriptions[0].json), descriptions[0].text);
  }

  const std::vector<std::string> names = inputs.ResultNames();
  Json tensors = Json::array();
  std::vector<std::string> texts;
  for (size_t i = 0; i < names.size(); ++i) {
    tensors.emplace_back(Json{{"name", names[i]}}).update(descriptions[i].json);
    texts.push_back("name: " + absl::Utf8SafeCEscape(names[i]) + "\n" + descriptions[i].text);
  }
  return Print(arguments, inputs.WithSamples({{"tensors", tensors}}), absl::StrJoin(texts, "\n"));
}

}  // namespace restride::cli
