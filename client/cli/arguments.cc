#include "client/cli/arguments.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"

namespace restride::cli {
namespace {

using internal::Invalid;
using internal::Quoted;

template <typename T>
absl::StatusOr<std::vector<T>> ParseEach(const std::string& text,
                                         absl::StatusOr<T> (*parse)(const std::string&)) {
  ASSIGN_OR_RETURN(const std::vector<std::string> items, SplitList(text));
  std::vector<T> values;
  for (const std::string& item : items) {
    ASSIGN_OR_RETURN(values.emplace_back(), parse(item));
  }
  return values;
}

absl::StatusOr<std::optional<int64_t>> ParseBound(const std::string& text) {
  if (Keyword(text) == "none") return std::nullopt;
  return ParseInteger(text);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SplitList(const std::string& text) {
  absl::string_view list = absl::StripAsciiWhitespace(text);
  for (const absl::string_view pair : {"[]", "()", "{}"}) {
    if (list.size() >= 2 && list.front() == pair[0] && list.back() == pair[1]) {
      list = absl::StripAsciiWhitespace(list.substr(1, list.size() - 2));
    }
  }
  std::vector<absl::string_view> parts = absl::StrSplit(list, ',');
  if (parts.back().empty()) parts.pop_back();
  std::vector<std::string> items;
  for (const absl::string_view part : parts) {
    const std::vector<std::string> words =
        absl::StrSplit(part, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
    if (words.empty()) return Invalid("the list %s has an empty item", Quoted(text));
    items.insert(items.end(), words.begin(), words.end());
  }
  return items;
}

absl::StatusOr<int64_t> ParseInteger(const std::string& text) {
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  return Invalid("%s is not a 64-bit integer", Quoted(text));
}

absl::StatusOr<uint64_t> ParseUnsigned(const std::string& text) {
  if (uint64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  return Invalid("%s is not an integer from 0 to 2^64 - 1", Quoted(text));
}

absl::StatusOr<std::vector<int64_t>> ParseIntegers(const std::string& text) {
  return ParseEach(text, ParseInteger);
}

absl::StatusOr<std::vector<int64_t>> ParseExtents(const std::string& text) {
  const std::string list = absl::StrReplaceAll(text, {{"x", ","}, {"X", ","}, {"\u00d7", ","}});
  const absl::StatusOr<std::vector<int64_t>> extents = ParseIntegers(list);
  if (list == text || !extents.ok()) return ParseIntegers(text);
  if (extents->size() == 2 && extents->front() != extents->back()) {
    return Invalid(
        "%s could have the width or the height first; list the extents in the order of the axes, "
        "so %d,%d for a width of %d",
        Quoted(text), extents->back(), extents->front(), extents->front());
  }
  if (extents->size() < 2) return ParseIntegers(text);
  return *extents;
}

absl::StatusOr<double> ParseReal(const std::string& text) {
  const std::vector<std::string> terms = absl::StrSplit(text, absl::MaxSplits('/', 1));
  double value = 0;
  double divisor = 1;
  if (absl::SimpleAtod(terms[0], &value) &&
      (terms.size() == 1 || absl::SimpleAtod(terms[1], &divisor)) && divisor != 0) {
    return value / divisor;
  }
  return Invalid("%s is not a number", Quoted(text));
}

absl::StatusOr<std::vector<double>> ParseReals(const std::string& text) {
  return ParseEach(text, ParseReal);
}

absl::StatusOr<std::vector<std::optional<int64_t>>> ParseBounds(const std::string& text) {
  return ParseEach(text, ParseBound);
}

std::string Keyword(const std::string& text) {
  std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  std::ranges::replace(word, '-', '_');
  return word;
}

}  // namespace restride::cli
