// What `show` says of a tensor's values, and the reductions that tell it.
#ifndef RESTRIDE_CLIENT_CLI_SUMMARY_H_
#define RESTRIDE_CLIENT_CLI_SUMMARY_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/elements.h"
#include "restride/client.h"

namespace restride::cli {

// NaNs and infinities are counted, and otherwise left out.
struct Summary {
  // Makes this the summary of both.
  void Merge(const Summary& other);

  int64_t finite_count = 0;
  int64_t nan_count = 0;
  int64_t inf_count = 0;
  // Absent without a finite value, and for complex numbers, which have no order.
  std::optional<Element> min, max;
  std::complex<long double> mean;
  long double variance = 0;  // of the population, as in numpy.var
};

using BatchRunner = absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(const Batch&)>;

// Of each of `batch.results`, which have these specs and are not complex. `run` is given the batch
// with reductions added: once, unless there are infinities or a sum overflows.
absl::StatusOr<std::vector<Summary>> Summarize(const Batch& batch,
                                               absl::Span<const TensorSpec> specs, BatchRunner run);

// The same in this process, for whole elements of any dtype.
absl::StatusOr<Summary> Summarize(Dtype dtype, absl::Span<const std::byte> data);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_SUMMARY_H_
