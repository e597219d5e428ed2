#ifndef RESTRIDE_RECIPES_MAP_H_
#define RESTRIDE_RECIPES_MAP_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "restride/v1/batch.pb.h"

namespace restride::recipes {

// Finds what is wrong with a batch's map before any source has been opened.
absl::Status CheckMap(const v1::Batch& batch);

// As Graph::Compile, for a batch whose map has been checked. It draws a chain for each sample.
absl::StatusOr<internal::Graph> CompileMap(const v1::Batch& batch,
                                           absl::Span<const internal::Graph::Input> inputs,
                                           std::vector<Part> parts, internal::Meter meter);

// `fault` is what reading the sample has found, if anything. Absent if there is nothing to tell.
std::optional<v1::SampleReport> Report(const v1::Batch& batch, const internal::Graph& graph,
                                       int64_t sample, const internal::SampleFault& fault);

}  // namespace restride::recipes

#endif  // RESTRIDE_RECIPES_MAP_H_
