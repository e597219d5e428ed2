#ifndef RESTRIDE_CLIENT_CLI_ELEMENTS_H_
#define RESTRIDE_CLIENT_CLI_ELEMENTS_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "restride/dtype.h"

namespace restride::cli {

// Values of any dtype, each exactly, in the widest type of its kind. Bools are signed 0 and 1.
using Element = std::variant<int64_t, uint64_t, double, std::complex<double>>;
using Elements = std::variant<std::vector<int64_t>, std::vector<uint64_t>, std::vector<double>,
                              std::vector<std::complex<double>>>;

// `data` holds whole elements.
absl::StatusOr<Elements> Widen(Dtype dtype, absl::Span<const std::byte> data);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_ELEMENTS_H_
