#include "client/cli/completion.h"

#include "client/cli/reduce_operations.h"
#include "client/cli/words.h"

namespace restride::cli {
namespace {

std::vector<std::string> ValuesFor(const CommandLine& line, const CLI::Option* option) {
  if (const auto found = line.choices.find(option); found != line.choices.end()) {
    return found->second;
  }
  const std::string syntax = option != nullptr ? option->get_type_name() : "";
  if (syntax.starts_with("STATISTIC")) return StatisticNames();
  std::vector<std::string> names;
  if (syntax.starts_with("DTYPE")) {
    for (const Dtype dtype : AllDtypes()) names.emplace_back(DtypeName(dtype));
  }
  return names;
}

std::vector<std::string> Candidates(const CommandLine& line, const Word& word) {
  if (word.option != nullptr && word.value) {
    std::vector<std::string> values = ValuesFor(line, word.option);
    for (std::string& value : values)
      value.insert(0, word.text, 0, word.text.size() - word.value->size());
    return values;
  }
  if (word.text.starts_with('-')) return FlagNames(*word.scope);
  if (word.scope == &line.app) return SubcommandNames(line.app);
  const auto positionals = word.scope->get_options(&CLI::Option::get_positional);
  return ValuesFor(line, positionals.empty() ? nullptr : positionals[0]);
}

}  // namespace

std::string Completions(const CommandLine& line, const std::vector<std::string>& texts) {
  if (texts.empty()) return "";
  std::string lines;
  for (const std::string& candidate : Candidates(line, ReadWords(line.app, texts).back())) {
    if (candidate.starts_with(texts.back())) lines += candidate + "\n";
  }
  return lines;
}

}  // namespace restride::cli
