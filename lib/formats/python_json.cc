#include "formats/python_json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <utility>

#include "base/errors.h"
#include "nlohmann/json.hpp"

namespace restride::internal {
namespace {

constexpr int kMaxJsonNesting = 64;
constexpr int64_t kTreeBytesPerValue = 160;

// The parser knows none of these words, so each passes through it as a string that begins with NUL.
constexpr std::array<std::pair<std::string_view, double>, 3> kPythonNumbers = {
    {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}}};

struct StrictJson {
  std::string text;
  int64_t values = 1;  // at most
};

constexpr size_t kUnicodeEscapeSize = 6;
constexpr int kHighSurrogates = 0xD800;
constexpr int kLowSurrogates = 0xDC00;

// Whether it starts with the escape of one of the 1,024 code units from `first`.
bool StartsWithSurrogate(std::string_view text, int first) {
  if (text.size() < kUnicodeEscapeSize || !text.starts_with("\\u")) return false;
  int unit = 0;
  std::from_chars(text.data() + 2, text.data() + kUnicodeEscapeSize, unit, 16);
  return unit >= first && unit < first + 1024;
}

// Moves a string, with its quotes, from the start of `rest`.
void MoveJsonString(std::string_view& rest, std::string& to) {
  const auto move = [&](size_t size) {
    to.append(rest.substr(0, size));
    rest.remove_prefix(std::min(size, rest.size()));
  };
  move(1);
  while (!rest.empty() && rest[0] != '"') {
    const bool high = StartsWithSurrogate(rest, kHighSurrogates);
    if (high && StartsWithSurrogate(rest.substr(kUnicodeEscapeSize), kLowSurrogates)) {
      move(2 * kUnicodeEscapeSize);
    } else if (high || StartsWithSurrogate(rest, kLowSurrogates)) {
      to.append("\\ufffd");
      rest.remove_prefix(kUnicodeEscapeSize);
    } else {
      move(rest[0] == '\\' ? 2 : rest.find_first_of("\"\\"));
    }
  }
  move(1);
}

absl::StatusOr<StrictJson> MakeStrict(std::string_view rest) {
  StrictJson strict;
  for (int depth = 0; !rest.empty();) {
    const char first = rest[0];
    size_t size = 1;
    if (first == '"') {
      MoveJsonString(rest, strict.text);
      continue;
    }
    if (first == '[' || first == '{') {
      if (++depth > kMaxJsonNesting) {
        return Error(Reason::kFileUnreadable, "it nests deeper than the limit of %d",
                     kMaxJsonNesting);
      }
      ++strict.values;
    } else if (first == ']' || first == '}') {
      --depth;
    } else if (first == ',') {
      ++strict.values;
    }
    const auto* const number = std::ranges::find_if(
        kPythonNumbers, [rest](const auto& known) { return rest.starts_with(known.first); });
    if (number != kPythonNumbers.end()) {
      size = number->first.size();
      strict.text.append("\"\\u0000").append(number->first).append("\"");
    } else {
      strict.text.append(rest.substr(0, size));
    }
    rest.remove_prefix(size);
  }
  return strict;
}

void RestoreNumbers(nlohmann::json& value) {
  if (value.is_structured()) {
    for (nlohmann::json& item : value) RestoreNumbers(item);
    return;
  }
  const auto* const text = value.get_ptr<const std::string*>();
  if (text == nullptr || !text->starts_with('\0')) return;
  for (const auto& [word, number] : kPythonNumbers) {
    if (std::string_view(*text).substr(1) != word) continue;
    value = number;
    return;
  }
}

}  // namespace

absl::StatusOr<nlohmann::json> ParsePythonJson(std::string_view text, const Cover& cover) {
  ASSIGN_OR_RETURN(const StrictJson strict, MakeStrict(text));
  RETURN_IF_ERROR(cover((6 * std::ssize(strict.text)) + (kTreeBytesPerValue * strict.values)));
  nlohmann::json tree = nlohmann::json::parse(strict.text, nullptr, /*allow_exceptions=*/false);
  if (tree.is_discarded()) return Error(Reason::kFileUnreadable, "it is not valid JSON");
  RestoreNumbers(tree);
  return absl::StatusOr<nlohmann::json>(absl::in_place, std::move(tree));
}

const nlohmann::json& MemberOf(const nlohmann::json& object, const char* name) {
  static const nlohmann::json kNull;
  const auto found = object.find(name);
  return found != object.end() ? *found : kNull;
}

}  // namespace restride::internal
