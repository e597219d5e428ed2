#include "client/cli/reduce_operations.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/arguments.h"
#include "client/cli/operation_parts.h"

namespace restride::cli {
namespace {

// In the order of the enum.
constexpr std::array kStatistics = {"sum", "mean", "var", "std", "min", "max"};

// Returns which option it is.
absl::StatusOr<std::string> ParseReduceOption(const std::string& part, ops::Reduce& op) {
  std::string word = Keyword(part);
  if (word == "keepdims") {
    op.keep_dims = true;
    return word;
  }
  if (const std::optional<std::string> ddof = ValueOf("ddof", part)) {
    if (op.statistic != ops::Statistic::kVar && op.statistic != ops::Statistic::kStd) {
      return internal::Invalid("ddof is only for var, std, nanvar and nanstd");
    }
    ASSIGN_OR_RETURN(op.ddof, ParseReal(*ddof));
    return "ddof";
  }
  if (word == "all") return "AXES";
  const std::optional<std::string> named = ValueOf("axes", part);
  if (word.empty() || (!named && absl::ascii_isalpha(word[0]))) {
    return internal::Invalid("%s is not a list of axes, all, ddof=N or keepdims",
                             internal::Quoted(part));
  }
  ASSIGN_OR_RETURN(op.axes, ParseIntegers(named.value_or(part)));
  op.all_axes = false;
  return "AXES";
}

}  // namespace

std::vector<std::string> StatisticNames() {
  std::vector<std::string> names(kStatistics.begin(), kStatistics.end());
  for (const char* name : kStatistics) names.push_back(std::string("nan") + name);
  return names;
}

absl::StatusOr<Operation> ParseReduce(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 1, 4));
  const std::vector<std::string> names = StatisticNames();
  const size_t place = std::ranges::find(names, Keyword(parts[0])) - names.begin();
  if (place == names.size()) {
    return internal::Invalid("%s is not one of %s", internal::Quoted(parts[0]),
                             absl::StrJoin(names, ", "));
  }
  ops::Reduce op{.statistic = static_cast<ops::Statistic>((place % kStatistics.size()) + 1),
                 .all_axes = true,
                 .skip_nan = place >= kStatistics.size()};
  std::set<std::string> given;
  for (size_t i = 1; i < parts.size(); ++i) {
    ASSIGN_OR_RETURN(const std::string option, ParseReduceOption(parts[i], op));
    if (!given.insert(option).second) {
      return internal::Invalid("%s gives %s twice", internal::Quoted(text), option);
    }
  }
  return op;
}

absl::StatusOr<Operation> ParseHistogram(const std::string& text) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(text, 3, 3));
  ops::Histogram op{};
  ASSIGN_OR_RETURN(op.bins, ParseInteger(parts[0]));
  ASSIGN_OR_RETURN(op.low, ParseReal(parts[1]));
  ASSIGN_OR_RETURN(op.high, ParseReal(parts[2]));
  return op;
}

}  // namespace restride::cli
