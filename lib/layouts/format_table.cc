#include "layouts/format_table.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"

namespace restride {
namespace {

struct Row {
  std::string_view name;
  std::optional<Format> base;
};

// In the order of the enum.
constexpr std::array<Row, 17> kRows = {{
    {"ND", Format::kNd},
    {"NCHW", Format::kNchw},
    {"NHWC", Format::kNhwc},
    {"NC1HWC0", Format::kNchw},
    {"FRACTAL_Z", Format::kNchw},
    {"FRACTAL_NZ", Format::kNd},
    {"NCDHW", Format::kNcdhw},
    {"NDHWC", Format::kNcdhw},
    {"NDC1HWC0", Format::kNcdhw},
    {"FRACTAL_Z_3D", Format::kNcdhw},
    {"FRACTAL_NZ_C0_2", Format::kNd},
    {"FRACTAL_NZ_C0_4", Format::kNd},
    {"FRACTAL_NZ_C0_8", Format::kNd},
    {"FRACTAL_NZ_C0_16", Format::kNd},
    {"FRACTAL_NZ_C0_32", Format::kNd},
    {"NC4HW4", std::nullopt},
    {"C4NHW4", std::nullopt},
}};

const Row& RowOf(Format format) { return kRows.at(static_cast<size_t>(format) - 1); }

}  // namespace

std::string_view FormatName(Format format) { return RowOf(format).name; }

absl::StatusOr<Format> ParseFormat(std::string_view name) {
  std::string wanted = absl::AsciiStrToUpper(std::string(name));
  absl::StripAsciiWhitespace(&wanted);
  std::ranges::replace(wanted, '-', '_');
  for (size_t i = 0; i < kRows.size(); ++i) {
    if (wanted == kRows[i].name) return static_cast<Format>(i + 1);
  }
  return internal::Invalid(
      "%s is not a supported format; use one of %s", internal::Quoted(name),
      absl::StrJoin(kRows, ", ", [](std::string* out, const Row& row) { out->append(row.name); }));
}

namespace internal {

bool IsKnown(Format format) { return static_cast<size_t>(format) - 1 < kRows.size(); }

std::optional<Format> BaseOf(Format format) { return RowOf(format).base; }

}  // namespace internal
}  // namespace restride
