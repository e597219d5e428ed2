// The command that describes tensors to a person.
#include <algorithm>
#include <cstdlib>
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
#include "client/cli/statistics.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {
namespace {

struct Description {
  Json json;
  std::string text;
};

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

Description DescribeStatistics(Dtype dtype, const Statistics& statistics) {
  Description result{Json::object(), ""};
  const auto add = [&result](const char* name, const Element& exact, const std::string& shown) {
    result.json[name] = NumberJson(exact);
    absl::StrAppendFormat(&result.text, "%s: %s\n", name, shown);
  };
  if (const auto& min = statistics.min()) add("min", *min, ScalarText(dtype, *min));
  if (const auto& max = statistics.max()) add("max", *max, ScalarText(dtype, *max));
  if (statistics.finite_count() > 0) {
    const std::complex<double> mean = statistics.mean();
    const std::complex<double> shown(ToEightDigits(mean.real()), ToEightDigits(mean.imag()));
    if (internal::KindOf(dtype) == internal::Kind::kComplex) {
      add("mean", mean, ScalarText(Dtype::kComplex128, shown));
    } else {
      add("mean", mean.real(), ScalarText(Dtype::kFloat64, shown.real()));
    }
    const double deviation = statistics.deviation();
    add("std", deviation, ScalarText(Dtype::kFloat64, ToEightDigits(deviation)));
  }
  for (const auto& [name, count] : {std::pair("nan_count", statistics.nan_count()),
                                    std::pair("inf_count", statistics.inf_count())}) {
    result.json[name] = count;
    if (count > 0) absl::StrAppendFormat(&result.text, "%s: %d\n", name, count);
  }
  return result;
}

// Looks at each result in turn, a block at a time.
class Describer final : public Sink {
 public:
  explicit Describer(Progress& progress) : progress_(progress) {}

  absl::Status Begin(const ResultInfo& info) override {
    info_ = info;
    BeginTensor();
    return Write({});
  }

  absl::Status Write(absl::Span<const std::byte> data) override {
    progress_.Show("read", done_ += std::ssize(data), info_.byte_count);
    while (descriptions_.size() < info_.specs.size()) {
      // Blocks do not follow the messages, so the same tensor always gives the same sums.
      const size_t block_size = std::min(unread_, kBlockElements * ItemSize(spec().dtype));
      const auto part = data.subspan(0, block_size - block_.size());
      block_.insert(block_.end(), part.begin(), part.end());
      data.remove_prefix(part.size());
      if (block_.size() < block_size) break;
      RETURN_IF_ERROR(EndBlock());
      if (unread_ == 0) RETURN_IF_ERROR(EndTensor());
    }
    return absl::OkStatus();
  }

  const std::vector<Description>& descriptions() const { return descriptions_; }

 private:
  static constexpr int64_t kBlockElements = 1 << 14;

  const TensorSpec& spec() const { return info_.specs[descriptions_.size()]; }

  void BeginTensor() {
    unread_ = *ByteCount(spec());
    excerpt_ = Excerpt(spec());
    statistics_ = {};
  }

  absl::Status EndBlock() {
    ASSIGN_OR_RETURN(const Elements elements, Widen(spec().dtype, block_));
    statistics_.Add(elements);
    excerpt_.Add(block_);
    unread_ -= std::ssize(block_);
    block_.clear();
    return absl::OkStatus();
  }

  absl::Status EndTensor() {
    ASSIGN_OR_RETURN(const std::string values, excerpt_.Text());
    const Description statistics = DescribeStatistics(spec().dtype, statistics_);
    Json json = {{"shape", spec().shape}, {"dtype", DtypeName(spec().dtype)}};
    const std::string text = AsLines(json) + statistics.text + values + "\n";
    json["statistics"] = statistics.json;
    json["values"] = values;
    descriptions_.push_back({std::move(json), text});
    if (descriptions_.size() < info_.specs.size()) BeginTensor();
    return absl::OkStatus();
  }

  Progress& progress_;
  ResultInfo info_;
  int64_t done_ = 0;
  std::vector<Description> descriptions_;

  // The rest is about the tensor that is arriving.
  int64_t unread_ = 0;  // with the bytes in `block_`
  std::vector<std::byte> block_;
  Excerpt excerpt_;
  Statistics statistics_;
};

}  // namespace

absl::Status RunShow(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  Progress progress;
  Inputs inputs(arguments, backend, progress);
  RETURN_IF_ERROR(inputs.Open());
  Describer describer(progress);
  RETURN_IF_ERROR(inputs.Transform(describer).status());
  progress.Clear();
  const std::vector<Description>& descriptions = describer.descriptions();
  if (!arguments.many_tensors())
    return Print(arguments, descriptions[0].json, descriptions[0].text);

  const std::vector<std::string> names = inputs.ResultNames();
  Json tensors = Json::array();
  std::vector<std::string> texts;
  for (size_t i = 0; i < names.size(); ++i) {
    tensors.emplace_back(Json{{"name", names[i]}}).update(descriptions[i].json);
    texts.push_back("name: " + absl::Utf8SafeCEscape(names[i]) + "\n" + descriptions[i].text);
  }
  return Print(arguments, {{"tensors", tensors}}, absl::StrJoin(texts, "\n"));
}

}  // namespace restride::cli
