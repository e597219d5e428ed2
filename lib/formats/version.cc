#include "formats/version.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

// As between a file and a copy of it whose time was rounded to a coarser unit.
bool DifferWithinOneSecond(const std::string& a, const std::string& b) {
  constexpr size_t kNanoseconds = 2;
  std::vector<std::string> a_parts = absl::StrSplit(a, absl::MaxSplits('-', 3));
  const std::vector<std::string> b_parts = absl::StrSplit(b, absl::MaxSplits('-', 3));
  if (b_parts.size() != a_parts.size() || a_parts.size() <= kNanoseconds) return false;
  a_parts[kNanoseconds] = b_parts[kNanoseconds];
  return a_parts == b_parts;
}

}  // namespace

uint64_t Digest(std::string_view header) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char c : header) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001B3;
  return hash;
}

std::string VersionOf(const FileState& state, uint64_t header_digest) {
  return absl::StrFormat("%s-%x", state.version, header_digest);
}

absl::Status CheckVersion(const std::string& version, const std::string& required) {
  if (required.empty() || required == version) return absl::OkStatus();
  return Error(Reason::kSourceChanged, "the file has changed: its version is %s, not %s%s",
               Quoted(version), Quoted(required),
               DifferWithinOneSecond(version, required)
                   ? "; only the nanoseconds of its time differ, so if replicas have copies, make "
                     "them with a tool that keeps those, such as tar --format=posix"
                   : "");
}

}  // namespace restride::internal
