#include "client/cli/integer_array.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "client/cli/arguments.h"
#include "client/cli/local_files.h"
#include "client/cli/piped_inputs.h"
#include "restride/plan.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {
namespace {

using internal::Invalid;
using internal::Quoted;

constexpr int64_t kMaxItems = int64_t{1} << 27;

absl::StatusOr<IntegerArray> ReadArray(const std::string& path, const char* wanted) {
  ASSIGN_OR_RETURN(const std::string readable, RereadablePath(path));
  LocalFiles files;
  ASSIGN_OR_RETURN(const TensorReader reader, files.Open({readable}));
  const TensorSpec& spec = reader.spec;
  const internal::Kind kind = internal::KindOf(spec.dtype);
  const bool is_bool = spec.dtype == Dtype::kBool;
  const int64_t count = *ByteCount(spec) / ItemSize(spec.dtype);
  if (reader.picture || count > kMaxItems ||
      (!is_bool && kind != internal::Kind::kSigned && kind != internal::Kind::kUnsigned)) {
    return Invalid("%s holds %s; it must hold %s, at most %d", Quoted(path),
                   reader.picture ? "a picture" : ToString(spec), wanted, kMaxItems);
  }
  std::vector<std::byte> stored(*ByteCount(spec));
  RETURN_IF_ERROR(reader.read(0, absl::MakeSpan(stored)));
  RETURN_IF_ERROR(files.CheckUnchanged());
  IntegerArray array{spec.shape, std::vector<int64_t>(count), is_bool};
  ASSIGN_OR_RETURN(const Plan widen, Plan::Create(spec, {ops::Cast{Dtype::kInt64}}));
  RETURN_IF_ERROR(widen.Execute(
      stored, {reinterpret_cast<std::byte*>(array.values.data()), count * sizeof(int64_t)}));
  const auto wrapped = std::ranges::find_if(array.values, [](int64_t value) { return value < 0; });
  if (kind == internal::Kind::kUnsigned && wrapped != array.values.end()) {
    return Invalid("%s holds %d, which is too large", Quoted(path),
                   static_cast<uint64_t>(*wrapped));
  }
  return array;
}

// The rows of "[[1, 2], [3, 4]]" or "(1, 2), (3, 4)", without their brackets. A flat list has none.
absl::StatusOr<std::vector<std::string>> SplitRows(const std::string& text) {
  const auto opens = [](char c) { return c == '[' || c == '('; };
  if (std::ranges::count_if(text, opens) < 2) return std::vector<std::string>();
  absl::string_view list = absl::StripAsciiWhitespace(text);
  if (opens(list[0]) && opens(absl::StripLeadingAsciiWhitespace(list.substr(1))[0]) &&
      (list.back() == ']' || list.back() == ')')) {
    list = list.substr(1, list.size() - 2);
  }
  std::vector<std::string> rows;
  for (absl::string_view row : absl::StrSplit(list, absl::ByAnyChar("])"))) {
    row.remove_prefix(std::min(row.find_first_not_of(", \t\r\n"), row.size()));
    if (row.empty()) continue;
    if (!opens(row[0]) || std::ranges::count_if(row, opens) > 1) {
      return Invalid("%s is neither a list nor a list of lists; give more axes in a .npy file",
                     Quoted(text));
    }
    rows.emplace_back(row.substr(1));
  }
  return rows;
}

absl::StatusOr<IntegerArray> ParseTyped(const std::string& text) {
  ASSIGN_OR_RETURN(std::vector<std::string> rows, SplitRows(text));
  const bool flat = rows.empty();
  if (flat) rows.push_back(text);
  IntegerArray array;
  size_t bools = 0;
  for (const std::string& row : rows) {
    ASSIGN_OR_RETURN(const std::vector<std::string> items, SplitList(row));
    if (array.shape.empty()) array.shape = {std::ssize(items)};
    if (array.shape[0] != std::ssize(items)) {
      return Invalid("the rows of %s differ in length", Quoted(text));
    }
    for (const std::string& item : items) {
      if (const std::string word = Keyword(item); word == "true" || word == "false") {
        array.values.push_back(word == "true" ? 1 : 0);
        ++bools;
      } else {
        ASSIGN_OR_RETURN(array.values.emplace_back(), ParseInteger(item));
      }
    }
  }
  array.is_bool = bools > 0;
  if (array.is_bool && bools < array.values.size()) {
    return Invalid("%s mixes numbers with true and false", Quoted(text));
  }
  if (!flat) array.shape.insert(array.shape.begin(), std::ssize(rows));
  return array;
}

}  // namespace

bool NamesFile(const std::string& text) {
  std::error_code unreachable;
  return text == "-" || absl::EndsWithIgnoreCase(text, ".npy") ||
         std::filesystem::exists(text, unreachable);
}

absl::StatusOr<IntegerArray> ParseIntegerArray(const std::string& text, const char* wanted) {
  absl::StatusOr<IntegerArray> typed = ParseTyped(text);
  if (typed.ok() || !NamesFile(text)) return typed;
  return ReadArray(text, wanted);
}

}  // namespace restride::cli
