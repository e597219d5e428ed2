// The command that describes tensors to a person.
#include <algorithm>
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
#include "client/cli/statistics.h"
#include "client/cpp/result_cursor.h"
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

// Looks at one tensor, a block at a time.
class Inspection {
 public:
  explicit Inspection(TensorSpec spec)
      : spec_(std::move(spec)), unread_(*ByteCount(spec_)), excerpt_(spec_) {}

  bool is_complete() const { return unread_ == 0; }

  absl::Status Add(absl::Span<const std::byte> data) {
    while (!data.empty()) {
      // Blocks do not follow the messages, so the same tensor always gives the same sums.
      const size_t block_size = std::min(unread_, kBlockElements * ItemSize(spec_.dtype));
      const auto part = data.subspan(0, block_size - block_.size());
      block_.insert(block_.end(), part.begin(), part.end());
      data.remove_prefix(part.size());
      if (block_.size() == block_size) RETURN_IF_ERROR(EndBlock());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Description> Finish() const {
    ASSIGN_OR_RETURN(const std::string values, excerpt_.Text());
    const Description statistics = DescribeStatistics(spec_.dtype, statistics_);
    Json json = {{"shape", spec_.shape}, {"dtype", DtypeName(spec_.dtype)}};
    const std::string text = AsLines(json) + statistics.text + values + "\n";
    json["statistics"] = statistics.json;
    json["values"] = values;
    return Description{std::move(json), text};
  }

 private:
  static constexpr int64_t kBlockElements = 1 << 14;

  absl::Status EndBlock() {
    ASSIGN_OR_RETURN(const Elements elements, Widen(spec_.dtype, block_));
    statistics_.Add(elements);
    excerpt_.Add(block_);
    unread_ -= std::ssize(block_);
    block_.clear();
    return absl::OkStatus();
  }

  const TensorSpec spec_;
  int64_t unread_;  // with the bytes in `block_`
  std::vector<std::byte> block_;
  Excerpt excerpt_;
  Statistics statistics_;
};

class Describer final : public Sink {
 public:
  explicit Describer(Progress& progress) : progress_(progress) {}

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

  const std::vector<Description>& descriptions() const { return descriptions_; }

 private:
  absl::Status Add(size_t result, absl::Span<const std::byte> data) {
    Inspection& inspection = arriving_.try_emplace(result, info_.specs[result]).first->second;
    RETURN_IF_ERROR(inspection.Add(data));
    if (!inspection.is_complete()) return absl::OkStatus();
    ASSIGN_OR_RETURN(descriptions_[result], inspection.Finish());
    arriving_.erase(result);
    return absl::OkStatus();
  }

  Progress& progress_;
  ResultInfo info_;
  internal::ResultCursor cursor_;
  int64_t done_ = 0;
  std::map<size_t, Inspection> arriving_;
  std::vector<Description> descriptions_;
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
