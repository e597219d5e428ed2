#include "client/cli/typos.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/arguments.h"

namespace restride::cli {
namespace {

// How many letters to add, drop, change, or swap with their neighbour.
size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector costs(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& cost = costs[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost = std::min({costs[i - 1][j] + 1, costs[i][j - 1] + 1,
                       costs[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost = std::min(cost, costs[i - 2][j - 2] + 1);
      }
    }
  }
  return costs[a.size()][b.size()];
}

std::string Letters(const std::string& name) {
  std::string letters = Keyword(internal::Shortened(name, 64));
  std::erase(letters, '_');
  return letters;
}

// " Did you mean ...?", or nothing if no name is near. One that holds `typed` is, as --center-crop
// holds --crop.
std::string Suggestion(const std::string& typed, const std::vector<std::string>& names) {
  const std::string wrong = Letters(typed);
  std::vector<std::pair<size_t, std::string>> near;
  for (const std::string& name : names) {
    const std::string right = Letters(name);
    const size_t distance = EditDistance(wrong, right);
    if (distance <= std::max(wrong.size(), size_t{3}) / 3 ||
        (wrong.size() >= 3 && right.find(wrong) != std::string::npos)) {
      near.emplace_back(distance, name);
    }
  }
  return near.empty() ? "" : " Did you mean " + std::ranges::min(near).second + "?";
}

std::string NotAFlag(const CLI::App& app, const Word& word) {
  const std::string flag = word.text.substr(0, word.text.find('='));
  std::vector<std::string> owners = SubcommandNames(app);
  std::erase_if(owners, [&](const std::string& name) {
    return FindSubcommand(app, name)->get_option_no_throw(flag) == nullptr;
  });
  std::string advice = Suggestion(flag, FlagNames(*word.scope));
  if (!owners.empty()) {
    advice += (word.scope == &app ? " It goes after: " : " These have it: ") +
              absl::StrJoin(owners, ", ") + ".";
  }
  return absl::StrFormat("%s is not a flag of %s.%s", internal::Quoted(flag),
                         word.scope->get_name(), advice);
}

}  // namespace

std::string NotASubcommand(const CLI::App& app, const std::string& name) {
  const std::vector<std::string> names = SubcommandNames(app);
  std::string advice = Suggestion(name, names);
  if (advice.empty()) advice = " These are: " + absl::StrJoin(names, ", ") + ".";
  return internal::Quoted(name) + " is not a subcommand." + advice;
}

std::optional<std::string> FindTypo(const CLI::App& app, const std::vector<Word>& words) {
  for (const Word& word : words) {
    if (word.role == Word::Role::kFlag && word.option == nullptr) return NotAFlag(app, word);
    if (word.role == Word::Role::kPositional && word.scope == &app) {
      return NotASubcommand(app, word.text);
    }
  }
  return std::nullopt;
}

}  // namespace restride::cli
