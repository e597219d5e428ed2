#include "server/rpc/tokens.h"

#include <openssl/sha.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "storage/storage.h"
#include "wire/credentials.h"

namespace restride::server {

using internal::Error;
using internal::Invalid;
using internal::Reason;

namespace {

// Each row of a CSV file is one word, so each would be a token for the whole root, the heading too.
bool AreRowsOfCsv(const std::vector<std::string>& lone_words) {
  return lone_words.size() > 1 && std::ranges::any_of(std::array{',', ';'}, [&](char separator) {
           const auto expected = std::ranges::count(lone_words[0], separator);
           return expected > 0 && std::ranges::all_of(lone_words, [&](const std::string& word) {
                    return std::ranges::count(word, separator) == expected;
                  });
         });
}

std::vector<std::string> LinesOf(std::string_view text) {
  return absl::StrSplit(absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}, {"\r", "\n"}}),
                        '\n');
}

// Without the comment.
std::vector<std::string> WordsOf(const std::string& line) {
  std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (words.empty() || words[0].starts_with('#')) return {};
  words.erase(std::ranges::find(words, "#"), words.end());
  return words;
}

}  // namespace

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::Status Tokens::AddLine(const std::vector<std::string>& words, Callers& callers) {
  RETURN_IF_ERROR(wire::CheckToken(words[0]));
  if (words.size() > 3) return Invalid("it has more than TOKEN NAME FOLDER; none may hold a space");
  if (!std::ranges::all_of(words, internal::IsUtf8)) return Invalid("it is not saved as UTF-8");
  // A line that only seems to name a folder would give its token the whole data root.
  if (words.size() > 1 && !std::ranges::all_of(words[1], absl::ascii_isgraph)) {
    return Invalid("the name must be ASCII, with a plain space or a tab after it");
  }
  if (words.size() > 1 && absl::StrContains(words[1], '/')) {
    return Invalid("a name may not hold a slash; a folder is the third word of TOKEN NAME FOLDER");
  }
  if (words.size() > 1 && absl::EqualsIgnoreCase(words[0], "token") &&
      absl::EqualsIgnoreCase(words[1], "name")) {
    return Invalid("it is a heading, which would make a token of that word; put # before it");
  }
  if (std::ranges::any_of(words, [](const auto& word) { return word.starts_with('#'); })) {
    return Invalid(
        "a word starts with #; put a space after it for a comment, or ./ before a folder");
  }
  Caller caller;
  if (words.size() > 1) caller.name = words[1];
  if (words.size() > 2 && words[2] != "." && words[2] != "./") {
    caller.folder = std::string(absl::StripSuffix(absl::StripPrefix(words[2], "./"), "/"));
    if (!internal::IsPlainPath(caller.folder)) {
      return Invalid("the folder must be a relative path under the data root, without \"..\"");
    }
  }
  if (callers.emplace(DigestOf(words[0]), caller).first->second == caller) return absl::OkStatus();
  return Invalid("the token is on an earlier line too, with another name or folder");
}

absl::StatusOr<Tokens::Callers> Tokens::ParseLines(std::string_view text) {
  Callers callers;
  int number = 0;
  int first_with_folder = 0;
  int first_without = 0;
  std::vector<std::string> lone_words;
  for (const std::string& line : LinesOf(text)) {
    ++number;
    const std::vector<std::string> words = WordsOf(line);
    if (words.empty()) continue;
    RETURN_IF_ERROR(
        internal::Annotate(AddLine(words, callers), absl::StrFormat("line %d", number)));
    int& first = words.size() > 2 ? first_with_folder : first_without;
    if (first == 0) first = number;
    if (words.size() == 1) lone_words.push_back(words[0]);
  }
  if (lone_words.size() == callers.size() && AreRowsOfCsv(lone_words)) {
    return Invalid(
        "the lines look like CSV; put spaces between TOKEN NAME FOLDER, or if these are the "
        "tokens, give one a name");
  }
  if (first_with_folder == 0 || first_without == 0) return callers;
  return Invalid(
      "line %d: it has no folder, and line %d has one; write TOKEN NAME FOLDER on every line, with "
      ". for the whole data root",
      first_without, first_with_folder);
}

void Tokens::RevokeThoseMissingFrom(std::string_view text) {
  std::set<Digest> present;
  for (const std::string& line : LinesOf(text)) {
    const std::vector<std::string> words = WordsOf(line);
    if (!words.empty()) present.insert(DigestOf(words[0]));
  }
  const internal::Lock lock(mutex_);
  if (!callers_) return;
  std::erase_if(*callers_,
                [&present](const auto& entry) { return !present.contains(entry.first); });
}

void Tokens::RevokeAll() {
  const internal::Lock lock(mutex_);
  callers_.emplace();
}

absl::StatusOr<Tokens::Summary> Tokens::Set(std::string_view text) {
  Callers callers;
  Summary summary;
  const std::string whole(absl::StripAsciiWhitespace({text.data(), text.size()}));
  if (wire::CheckToken(whole).ok()) {
    callers[DigestOf(whole)] = {};
    summary.looks_like_comment = whole.starts_with('#');
  } else {
    absl::StatusOr<Callers> parsed = ParseLines(text);
    if (!parsed.ok()) {
      RevokeThoseMissingFrom(text);
      return parsed.status();
    }
    callers = *std::move(parsed);
  }
  summary.tokens = std::ssize(callers);
  for (const auto& [digest, caller] : callers)
    summary.without_folder += caller.folder.empty() ? 1 : 0;
  const internal::Lock lock(mutex_);
  // A heading that is left when the last token is deleted must not become a token.
  if (callers.empty() || (summary.looks_like_comment && !may_look_like_comment_)) {
    callers_.emplace();
    return Invalid("the token is missing: no line of the file has one, so no call can pass");
  }
  may_look_like_comment_ = summary.looks_like_comment;
  callers_ = std::move(callers);
  return summary;
}

absl::StatusOr<Caller> Tokens::Check(std::string_view authorization) const {
  const internal::Lock lock(mutex_);
  if (!callers_) return Caller();
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()}, kScheme)) {
    return Error(Reason::kBadToken,
                 "the token is missing; send the header authorization: Bearer TOKEN");
  }
  const auto found = callers_->find(DigestOf(authorization.substr(kScheme.size())));
  if (found == callers_->end()) return Error(Reason::kBadToken, "the token is wrong");
  return found->second;
}

}  // namespace restride::server
