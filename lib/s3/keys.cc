#include "s3/keys.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "storage/lookup.h"

namespace restride::internal::s3 {

absl::StatusOr<std::string> PlainPathOf(const std::string& path) {
  if (path.find('\0') != std::string::npos) return Invalid("a path cannot hold a NUL byte");
  if (path.starts_with('/')) return Outside(path);
  std::vector<absl::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (part == ".") continue;
    if (part == ".." && !parts.empty()) {
      parts.pop_back();
    } else if (IsPlainName({part.data(), part.size()})) {
      parts.push_back(part);
    } else {
      return Error(Reason::kOutsideDataRoot, "it leaves the data root; paths must stay inside");
    }
  }
  return absl::StrJoin(parts, "/");
}

bool NamesFolder(std::string_view path) {
  const std::string_view last = path.substr(path.rfind('/') + 1);
  return last.empty() || last == "." || last == "..";
}

bool IsPlainName(std::string_view name) {
  if (name.empty() || name == "." || name.find('\0') != std::string_view::npos) return false;
  // A store that keeps objects as files may take a backslash for a slash, and drop spaces.
  const auto pieces = absl::StrSplit(absl::string_view(name.data(), name.size()), '\\');
  return std::none_of(pieces.begin(), pieces.end(), [](absl::string_view piece) {
    return absl::StripAsciiWhitespace(piece) == "..";
  });
}

}  // namespace restride::internal::s3
