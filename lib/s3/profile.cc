#include "s3/profile.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "storage/file.h"

namespace restride::internal::s3 {
namespace {

constexpr int64_t kMaxSmallFileBytes = 16 << 20;

// A file in the dialect of Python's configparser, with which AWS's command line reads it.
class IniFile {
 public:
  static absl::StatusOr<IniFile> Read(const std::string& path) {
    IniFile file(path);
    std::error_code absent;
    if (!std::filesystem::is_regular_file(path, absent)) return file;
    ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
    if (absl::StrContains(text, '\0')) return Invalid("%s must be saved as UTF-8", Quoted(path));
    RETURN_IF_ERROR(file.Parse(text));
    return file;
  }

  // The last section whose heading `is_wanted`, if there is one.
  absl::StatusOr<std::optional<Section>> Find(
      absl::FunctionRef<bool(const std::string&)> is_wanted) const {
    const Part* found = nullptr;
    for (const auto& [heading, part] : parts_) {
      if (is_wanted(heading) && (found == nullptr || part.line > found->line)) found = &part;
    }
    if (found == nullptr) return std::nullopt;
    Section section = found->settings;
    RETURN_IF_ERROR(found->fault);
    if (const auto common = parts_.find("DEFAULT"); common != parts_.end()) {
      RETURN_IF_ERROR(common->second.fault);
      section.insert(common->second.settings.begin(), common->second.settings.end());
    }
    return section;
  }

 private:
  struct Part {
    int line = 0;
    Section settings{};
    absl::Status fault{};  // which matters only if the section is used
  };

  explicit IniFile(std::string path) : path_(std::move(path)) {}

  absl::Status Fault(int line, std::string_view what) const {
    return Invalid("line %d of %s %s", line, Quoted(path_), what);
  }

  absl::Status Parse(std::string_view text) {
    Part* part = nullptr;
    std::string outer;  // the setting that a line with a deeper indent belongs to
    size_t outer_indent = 0;
    int number = 0;
    const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
    for (const auto whole : absl::StrSplit(std::string(text), line_end)) {
      ++number;
      const std::string line(absl::StripAsciiWhitespace(whole));
      if (line.empty() || line[0] == '#' || line[0] == ';') continue;
      const size_t indent = whole.find(line[0]);
      const bool is_inner = !outer.empty() && indent > outer_indent;
      if (is_inner && !part->settings[outer].empty()) {
        part->settings[outer] += "\n" + line;
        // Any other value may be quoted in a message, and this line may be a secret.
        if (outer != "credential_process") {
          part->fault.Update(Fault(number, "is indented, which makes it part of the value above"));
        }
        continue;
      }
      if (!is_inner && line[0] == '[' && absl::StrContains(line, ']')) {
        const auto [place, is_new] =
            parts_.emplace(line.substr(1, line.rfind(']') - 1), Part{.line = number});
        if (!is_new) return Fault(number, "repeats a [section]");
        part = &place->second;
        outer.clear();
        continue;
      }
      const size_t sign = line.find_first_of("=:");
      if (sign == 0 || sign == std::string::npos) {
        return Fault(number, "is neither a [section] nor `name = value`");
      }
      if (part == nullptr) return Fault(number, "needs a [section] above it, such as [default]");
      const std::string name =
          absl::AsciiStrToLower(absl::StripAsciiWhitespace(line.substr(0, sign)));
      const std::string value(absl::StripAsciiWhitespace(line.substr(sign + 1)));
      if (is_inner) {
        part->settings[absl::StrCat(outer, ".", name)] = value;
        continue;
      }
      if (!part->settings.emplace(name, value).second) return Fault(number, "repeats a setting");
      outer = name;
      outer_indent = indent;
    }
    return absl::OkStatus();
  }

  std::string path_;
  std::map<std::string, Part> parts_;
};

std::string HomeFolder() {
  if (std::string home = Variable("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found == nullptr ? "" : found->pw_dir;
}

std::string PathFrom(const char* variable, const char* usual) {
  std::string path = Variable(variable);
  if (path.empty()) path = usual;
  return path.starts_with("~/") ? HomeFolder() + path.substr(1) : path;
}

bool IsHeadingOf(const std::string& heading, const std::string& kind, const std::string& name) {
  return SplitWords(heading) == std::vector{kind, name};
}

}  // namespace

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  return value == nullptr ? "" : std::string(absl::StripAsciiWhitespace(value));
}

std::string ValueIn(const Section& section, std::string_view name) {
  const auto found = section.find(name);
  return found == section.end() ? "" : found->second;
}

std::string Profile::Get(std::string_view setting) const {
  return ValueIn(credentials.contains(setting) ? credentials : config, setting);
}

std::string Profile::Get(const char* variable, std::string_view setting) const {
  const std::string value = Variable(variable);
  return value.empty() ? Get(setting) : value;
}

std::string Profile::Title() const { return "the profile " + Quoted(name); }

absl::StatusOr<Profile> ReadProfile() {
  Profile profile;
  const char* chooser = Variable("AWS_PROFILE").empty() ? "AWS_DEFAULT_PROFILE" : "AWS_PROFILE";
  profile.name = Variable(chooser).empty() ? "default" : Variable(chooser);
  const std::string config_path = PathFrom("AWS_CONFIG_FILE", "~/.aws/config");
  const std::string keys_path = PathFrom("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  ASSIGN_OR_RETURN(const IniFile config_file, IniFile::Read(config_path));
  ASSIGN_OR_RETURN(const IniFile keys_file, IniFile::Read(keys_path));

  const auto is_bare_name = [&](const std::string& heading) { return heading == profile.name; };
  const auto is_profile = [&](const std::string& heading) {
    return IsHeadingOf(heading, "profile", profile.name) ||
           (heading == "default" && is_bare_name(heading));
  };
  ASSIGN_OR_RETURN(const std::optional<Section> config, config_file.Find(is_profile));
  ASSIGN_OR_RETURN(const std::optional<Section> keys, keys_file.Find(is_bare_name));
  if (!config && !keys && profile.name != "default") {
    return Invalid("%s is %s, but there is no [profile NAME] for it in %s, and no [NAME] in %s",
                   chooser, Quoted(profile.name), Quoted(config_path), Quoted(keys_path));
  }
  profile.config = config.value_or(Section());
  profile.credentials = keys.value_or(Section());

  const std::string name = profile.Get("services");
  if (name.empty()) return profile;
  const auto is_services = [&](const std::string& heading) {
    return IsHeadingOf(heading, "services", name);
  };
  ASSIGN_OR_RETURN(const std::optional<Section> services, config_file.Find(is_services));
  if (!services) {
    return Invalid("%s names the services %s, but there is no [services NAME] for them in %s",
                   profile.Title(), Quoted(name), Quoted(config_path));
  }
  profile.services = *services;
  return profile;
}

std::vector<std::string> SplitWords(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && absl::ascii_isspace(c)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else if (quote != 0 && c == quote) {
      quote = 0;
    } else if (c == '\\' && next != 0 &&
               (quote == 0 || (quote == '"' && (next == '"' || next == '\\')))) {
      words.back() += text[++i];
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) words.clear();
  return words;
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  ASSIGN_OR_ANNOTATE(const File file, File::Open(path), Quoted(path));
  if (file.size() > kMaxSmallFileBytes) return Invalid("%s is larger than 16 MiB", Quoted(path));
  ASSIGN_OR_ANNOTATE(const std::string text, file.ReadString(0, file.size()), Quoted(path));
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

}  // namespace restride::internal::s3
