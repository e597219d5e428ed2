// The operations that replace each byte by its entry in a table, given or made from the picture.
#include "ops/tables.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/colour.h"
#include "kernels/tables.h"
#include "ops/apply.h"
#include "ops/pixels.h"

namespace restride::internal {
namespace {

// One table for all channels, or one for each, end to end.
using Tables = std::vector<uint8_t>;
using Tallies = absl::Span<const int64_t>;

// A longer last axis is not taken for a pixel, and its tables are too many to fold.
constexpr int64_t kLongestPixel = 4;

Tables Composed(const Tables& first, const Tables& second) {
  Tables both(std::max(first.size(), second.size()));
  for (size_t at = 0; at < both.size(); at += kLevels) {
    LookUp(&first[at % first.size()], &both[at], kLevels, 1, &second[at % second.size()]);
  }
  return both;
}

// How tables are made from a whole picture.
struct TableRule {
  int64_t tallies;
  void (*survey)(const uint8_t* in, int64_t pixels, int64_t channels, int64_t* tallies);
  std::function<Tables(Tallies)> make;
};

// Applies the tables of its rule and then the fixed ones. It has at least one of the two.
class TablePass final : public TiledPass {
 public:
  TablePass(const TensorSpec& spec, std::string description, std::optional<TableRule> rule,
            Tables fixed)
      : TiledPass({.input = spec,
                   .output = spec,
                   .description = std::move(description),
                   .whole_pixels = spec.shape.size() > 1 && spec.shape.back() <= kLongestPixel,
                   .tallies = rule ? rule->tallies : 0,
                   .memory_bytes = std::ssize(fixed)}),
        rule_(std::move(rule)),
        fixed_(std::move(fixed)) {}

  std::shared_ptr<const Pass> FoldedWith(const Pass& next) const override {
    const auto* const table = dynamic_cast<const TablePass*>(&next);
    if (table == nullptr || table->rule_ || table->output() != output() ||
        std::max(fixed_.size(), table->fixed_.size()) > kLongestPixel * kLevels) {
      return nullptr;
    }
    if (!fixed_.empty()) {
      return std::make_shared<TablePass>(output(), terms().description, rule_,
                                         Composed(fixed_, table->fixed_));
    }
    return std::make_shared<TablePass>(
        output(), absl::StrCat(terms().description, ", then ", table->terms().description), rule_,
        table->fixed_);
  }

  void Survey(const InputPatch& input, absl::Span<int64_t> tallies) const override {
    if (!rule_) return;
    ForEachPixelRun(input, input, [&](int64_t at, int64_t /*same*/, int64_t pixels) {
      rule_->survey(BytesOf(input) + at, pixels, input.region.count.back(), tallies.data());
    });
  }

  void Compute(const Task& task) const override {
    if (!rule_) return Map(task, fixed_);
    const Tables made = rule_->make(task.tallies);
    Map(task, fixed_.empty() ? made : Composed(made, fixed_));
  }

 private:
  static void Map(const Task& task, const Tables& tables) {
    const int64_t first = task.output.region.first.back();
    const int64_t channels = task.output.region.count.back();
    MapPixels(task, [&](const uint8_t* in, uint8_t* out, int64_t pixels) {
      if (tables.size() == kLevels) return LookUp(in, out, pixels * channels, 1, tables.data());
      LookUp(in, out, pixels, channels, &tables[first * kLevels]);
    });
  }

  const std::optional<TableRule> rule_;
  const Tables fixed_;
};

absl::Status AppendTables(Tables tables, Builder& builder) {
  const Shape shape = builder.shape();
  const TensorSpec spec{Dtype::kUint8, shape.empty() ? Shape{1} : shape};
  RETURN_IF_ERROR(builder.Append(
      std::make_shared<TablePass>(spec, "look up", std::nullopt, std::move(tables))));
  return builder.Reshape(shape);
}

absl::Status AppendRule(std::string name, TableRule rule, Builder& builder) {
  return builder.Append(std::make_shared<TablePass>(TensorSpec{Dtype::kUint8, builder.shape()},
                                                    std::move(name), std::move(rule), Tables()));
}

Tables BlendTable(int base, float factor) {
  Tables table(kLevels);
  std::ranges::generate(table,
                        [=, level = 0]() mutable { return BlendValue(base, level++, factor); });
  return table;
}

// Changes a table that starts as the identity, for a channel with values from `low` to `high`.
using ChannelRule = void (*)(Tallies histogram, int low, int high, uint8_t* table);

template <ChannelRule kRule>
Tables ForEachChannel(Tallies histograms) {
  Tables tables(histograms.size());
  std::iota(tables.begin(), tables.end(), uint8_t{0});
  for (size_t at = 0; at < tables.size(); at += kLevels) {
    const Tallies histogram = histograms.subspan(at, kLevels);
    int low = 0;
    int high = kLevels - 1;
    while (low < high && histogram[low] == 0) ++low;
    while (low < high && histogram[high] == 0) --high;
    if (low < high) kRule(histogram, low, high, &tables[at]);
  }
  return tables;
}

void StretchLevels(Tallies /*histogram*/, int low, int high, uint8_t* table) {
  const double scale = 255.0 / (high - low);
  const double offset = -low * scale;
  for (int level = low; level <= high; ++level) {
    table[level] = std::min(static_cast<int>((level * scale) + offset), 255);
  }
}

void EqualizeLevels(Tallies histogram, int low, int high, uint8_t* table) {
  const int64_t step = std::accumulate(&histogram[low], &histogram[high], int64_t{0}) / 255;
  if (step == 0) return;
  int64_t below = step / 2;
  for (int level = low; level <= high; below += histogram[level++]) {
    table[level] = std::min<int64_t>(below / step, 255);
  }
}

}  // namespace

absl::Status Apply(const ops::Lookup& op, Builder& builder) {
  if (builder.dtype() != Dtype::kUint8) {
    return Invalid("it needs uint8; got %s",
                   ToString(TensorSpec{builder.dtype(), builder.shape()}));
  }
  const int64_t size = std::ssize(op.table);
  const int64_t channels = builder.rank() > 0 ? builder.shape().back() : 1;
  if (size != kLevels && (size % kLevels != 0 || size / kLevels != channels)) {
    return Invalid("table has %d entries; shape %s takes 256, or 256 for each of its %d channels",
                   size, ToString(builder.shape()), channels);
  }
  return AppendTables(op.table, builder);
}

absl::Status Apply(const ops::Autocontrast& op, Builder& builder) {
  RETURN_IF_ERROR(CheckPicture(builder));
  const int64_t tallies = builder.shape().back() * kLevels;
  return AppendRule(std::string(op.kName), {tallies, CountExtremes, ForEachChannel<StretchLevels>},
                    builder);
}

absl::Status Apply(const ops::Equalize& op, Builder& builder) {
  RETURN_IF_ERROR(CheckPicture(builder));
  const int64_t tallies = builder.shape().back() * kLevels;
  return AppendRule(std::string(op.kName), {tallies, CountLevels, ForEachChannel<EqualizeLevels>},
                    builder);
}

absl::Status AppendBrightness(float factor, Builder& builder) {
  return AppendTables(BlendTable(0, factor), builder);
}

absl::Status AppendContrast(float factor, Builder& builder) {
  const auto add_grey = [](const uint8_t* in, int64_t pixels, int64_t channels, int64_t* sum) {
    *sum += SumOfGrey(in, pixels, channels);
  };
  const auto from_mean = [factor, pixels = builder.shape()[0] * builder.shape()[1]](Tallies sum) {
    return BlendTable(static_cast<int>((sum[0] + (pixels / 2)) / pixels), factor);
  };
  return AppendRule("blend from the mean", {1, add_grey, from_mean}, builder);
}

}  // namespace restride::internal
