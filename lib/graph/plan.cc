// The public face of a graph, for tensors in memory.
#include "restride/plan.h"

#include <utility>

#include "base/errors.h"
#include "graph/pipeline.h"
#include "restride/batch.h"

namespace restride {
namespace {

using internal::Graph;
using internal::Pipeline;

absl::StatusOr<std::shared_ptr<const Graph>> MakeGraph(absl::Span<const TensorSpec> sources,
                                                       std::vector<Part> parts,
                                                       absl::Span<const int64_t> results) {
  std::vector<Graph::Input> inputs;
  for (const TensorSpec& source : sources) {
    RETURN_IF_ERROR(internal::Annotate(ByteCount(source).status(), "input"));
    inputs.push_back({{source}});
  }
  ASSIGN_OR_RETURN(Graph graph, Graph::Compile(inputs, std::move(parts), results));
  return std::make_shared<const Graph>(std::move(graph));
}

absl::Status ExecuteGraph(const Graph& graph, absl::Span<const absl::Span<const std::byte>> sources,
                          absl::Span<std::byte> output, const ExecuteOptions& options) {
  if (sources.size() != graph.sources().size()) {
    return internal::Invalid("there are %d sources; the plan has %d", sources.size(),
                             graph.sources().size());
  }
  std::vector<internal::NodePtr> nodes;
  for (size_t i = 0; i < sources.size(); ++i) {
    const TensorSpec& spec = graph.sources()[i];
    if (const int64_t needed = *ByteCount(spec); std::ssize(sources[i]) != needed) {
      return internal::Error(internal::Reason::kSizeMismatch, "%s has %d bytes; %s needs %d",
                             sources.size() == 1 ? "input" : absl::StrFormat("sources[%d]", i),
                             sources[i].size(), ToString(spec), needed);
    }
    nodes.push_back(internal::MakeMemoryNode(sources[i]));
  }
  const int64_t offset = options.output_offset;
  if (offset < 0 || offset > graph.output_bytes() - std::ssize(output)) {
    return internal::Invalid("%d bytes at output_offset %d do not lie within the result's %d",
                             output.size(), offset, graph.output_bytes());
  }
  if (output.empty()) return absl::OkStatus();
  // So that tasks reuse each other's scratch. It outlives the nodes, which may hold its buffers.
  internal::BufferPool buffers(64 << 20, INT64_MAX);
  ASSIGN_OR_RETURN(
      const Pipeline pipeline,
      Pipeline::Build(graph, nodes, {offset, offset + std::ssize(output)},
                      {.threads = options.pool != nullptr ? options.pool->threads() : 1}));
  return pipeline.Read(offset, output, {options.pool, &buffers});
}

std::string DescribeGraph(const Graph& graph) {
  std::vector<internal::NodePtr> nodes;
  for (const TensorSpec& spec : graph.sources()) {
    nodes.push_back(internal::MakeMemoryNode({nullptr, static_cast<size_t>(*ByteCount(spec))}));
  }
  const auto pipeline = Pipeline::Build(graph, nodes, {0, graph.output_bytes()}, {});
  return pipeline.ok() ? pipeline->Describe() : std::string(pipeline.status().message());
}

}  // namespace

Plan::Plan(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {}

absl::StatusOr<Plan> Plan::Create(const TensorSpec& input, absl::Span<const Operation> operations) {
  std::vector<Part> parts;
  parts.push_back({from::Source{0}, {operations.begin(), operations.end()}});
  ASSIGN_OR_RETURN(auto graph, MakeGraph({input}, std::move(parts), {}));
  return Plan(std::move(graph));
}

const TensorSpec& Plan::output() const { return graph_->outputs()[0]; }

int64_t Plan::output_bytes() const { return graph_->output_bytes(); }

absl::Status Plan::Execute(absl::Span<const std::byte> input, absl::Span<std::byte> output,
                           const ExecuteOptions& options) const {
  return ExecuteGraph(*graph_, {&input, 1}, output, options);
}

std::string Plan::Describe() const { return DescribeGraph(*graph_); }

BatchPlan::BatchPlan(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {}

absl::StatusOr<BatchPlan> BatchPlan::Create(absl::Span<const TensorSpec> sources,
                                            std::vector<Part> parts,
                                            absl::Span<const int64_t> results) {
  ASSIGN_OR_RETURN(auto graph, MakeGraph(sources, std::move(parts), results));
  return BatchPlan(std::move(graph));
}

const std::vector<TensorSpec>& BatchPlan::outputs() const { return graph_->outputs(); }

int64_t BatchPlan::output_bytes() const { return graph_->output_bytes(); }

absl::Status BatchPlan::Execute(absl::Span<const absl::Span<const std::byte>> sources,
                                absl::Span<std::byte> output, const ExecuteOptions& options) const {
  return ExecuteGraph(*graph_, sources, output, options);
}

std::string BatchPlan::Describe() const { return DescribeGraph(*graph_); }

}  // namespace restride
