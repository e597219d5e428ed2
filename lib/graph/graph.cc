#include "graph/graph.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "ops/compile.h"
#include "ops/palette.h"

namespace restride::internal {
namespace {

// What a join holds for each part, here and in its node.
constexpr int64_t kBytesPerJoinedPart = 64;

std::string NameOf(int64_t part, const Graph::Chain& chain, absl::Span<const Graph::Input> inputs) {
  const bool named = chain.named_after >= 0 && !inputs[chain.named_after].name.empty();
  return named ? absl::StrFormat("parts[%d] (%s)", part, inputs[chain.named_after].name)
               : absl::StrFormat("parts[%d]", part);
}

absl::Status CheckCount(std::string_view list, int64_t count, int64_t limit) {
  if (count <= limit) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the batch has %d %s; the limit is %d", count, list, limit);
}

absl::Status CheckPlace(std::string_view what, int64_t place, std::string_view list, size_t size) {
  if (place >= 0 && place < static_cast<int64_t>(size)) return absl::OkStatus();
  return Invalid("%s is %d, but there are %d %s, counted from 0", what, place, size, list);
}

}  // namespace

absl::Status Graph::CheckCounts(int64_t sources, int64_t parts, int64_t results) {
  if (parts == 0) return Invalid("parts is empty; a batch needs at least one");
  RETURN_IF_ERROR(CheckCount("sources", sources, kMaxSources));
  RETURN_IF_ERROR(CheckCount("parts", parts, kMaxParts));
  return CheckCount("results", results, kMaxResults);
}

absl::StatusOr<Graph> Graph::Compile(absl::Span<const Input> inputs, std::vector<Part> parts,
                                     absl::Span<const int64_t> results, Meter meter) {
  RETURN_IF_ERROR(CheckCounts(std::ssize(inputs), std::ssize(parts), std::ssize(results)));
  Graph graph;
  for (const Input& input : inputs) graph.sources_.push_back(input.tensor.spec);
  graph.chains_.reserve(parts.size());
  for (Part& part : parts) {
    Chain chain;
    chain.operations = std::move(part.operations);
    absl::Status status = [&] {
      RETURN_IF_ERROR(std::visit(
          [&](const auto& from) { return graph.Connect(from, inputs, chain); }, part.input));
      RETURN_IF_ERROR(
          meter(int64_t{sizeof chain} + (kBytesPerJoinedPart * std::ssize(chain.parts))));
      ASSIGN_OR_RETURN(chain.gives_palette_indices,
                       ProtectPaletteIndices(chain.input, absl::MakeSpan(chain.operations)));
      ASSIGN_OR_RETURN(Program program, internal::Compile(chain.input, chain.operations, meter));
      chain.program = std::make_shared<const Program>(std::move(program));
      return absl::OkStatus();
    }();
    if (!status.ok()) {
      if (parts.size() == 1 && inputs.size() == 1 && inputs[0].name.empty()) return status;
      return Annotate(status, NameOf(std::ssize(graph.chains_), chain, inputs));
    }
    graph.chains_.push_back(std::move(chain));
  }
  RETURN_IF_ERROR(graph.SetResults(results));
  return graph;
}

absl::Status Graph::Connect(const from::Source& from, absl::Span<const Input> inputs,
                            Chain& chain) const {
  RETURN_IF_ERROR(CheckPlace("source", from.index, "sources", inputs.size()));
  chain.source = chain.named_after = from.index;
  chain.input = inputs[from.index].tensor;
  return absl::OkStatus();
}

absl::Status Graph::Connect(const from::Part& from, absl::Span<const Input> /*inputs*/,
                            Chain& chain) const {
  return ReadParts({from.index}, chain);
}

absl::Status Graph::Connect(const from::Stack& from, absl::Span<const Input> inputs,
                            Chain& chain) const {
  RETURN_IF_ERROR(Annotate(ReadParts(from.parts, chain), "stack"));
  RETURN_IF_ERROR(Annotate(CheckJoinable(from.parts, -1, inputs), "stack"));
  Shape& shape = chain.input.spec.shape;
  ASSIGN_OR_ANNOTATE(const int axis, CanonicalAxis(from.axis, static_cast<int>(shape.size()) + 1),
                     "stack");
  shape.insert(shape.begin() + axis, std::ssize(from.parts));
  chain.input.cut_axis = axis;
  chain.input.cut_extents.assign(from.parts.size(), 1);
  return absl::OkStatus();
}

absl::Status Graph::Connect(const from::Concatenate& from, absl::Span<const Input> inputs,
                            Chain& chain) const {
  RETURN_IF_ERROR(Annotate(ReadParts(from.parts, chain), "concatenate"));
  Shape& shape = chain.input.spec.shape;
  ASSIGN_OR_ANNOTATE(const int axis, CanonicalAxis(from.axis, static_cast<int>(shape.size())),
                     "concatenate");
  RETURN_IF_ERROR(Annotate(CheckJoinable(from.parts, axis, inputs), "concatenate"));
  chain.input.cut_axis = axis;
  shape[axis] = 0;
  for (const int64_t part : from.parts) {
    shape[axis] += chain.input.cut_extents.emplace_back(OutputOf(part).shape[axis]);
    if (shape[axis] > kMaxTensorBytes) break;  // which is refused next, before it can overflow
  }
  return absl::OkStatus();
}

absl::Status Graph::ReadParts(absl::Span<const int64_t> parts, Chain& chain) const {
  if (parts.empty()) return Invalid("parts is empty; a join needs at least one");
  for (const int64_t part : parts) {
    RETURN_IF_ERROR(CheckPlace("a part", part, "earlier ones", chains_.size()));
    chain.depth = std::max(chain.depth, chains_[part].depth + 1);
  }
  if (chain.depth > kMaxPartDepth) {
    return Error(Reason::kLimitExceeded, "parts build on each other more than %d deep",
                 kMaxPartDepth);
  }
  chain.parts.assign(parts.begin(), parts.end());
  chain.input = {OutputOf(parts[0])};
  chain.input.palette_indices =
      std::ranges::any_of(parts, [&](int64_t part) { return chains_[part].gives_palette_indices; });
  if (parts.size() == 1) chain.named_after = chains_[parts[0]].named_after;
  return absl::OkStatus();
}

absl::Status Graph::CheckJoinable(absl::Span<const int64_t> parts, int axis,
                                  absl::Span<const Input> inputs) const {
  TensorSpec expected = OutputOf(parts[0]);
  for (const int64_t part : parts) {
    const TensorSpec& spec = OutputOf(part);
    if (axis >= 0 && axis < std::ssize(spec.shape)) expected.shape[axis] = spec.shape[axis];
    if (spec == expected) continue;
    return Invalid("%s is %s, but %s is %s; %s", NameOf(part, chains_[part], inputs),
                   ToString(spec), NameOf(parts[0], chains_[parts[0]], inputs),
                   ToString(OutputOf(parts[0])),
                   spec.dtype != expected.dtype ? "cast them to one dtype"
                   : axis < 0                   ? "the shapes must be equal"
                              : absl::StrFormat("the shapes may differ only on axis %d", axis));
  }
  return absl::OkStatus();
}

absl::Status Graph::SetResults(absl::Span<const int64_t> results) {
  results_.assign(results.begin(), results.end());
  if (results_.empty()) results_ = {std::ssize(chains_) - 1};
  for (const int64_t part : results_) {
    RETURN_IF_ERROR(CheckPlace("a result", part, "parts", chains_.size()));
    outputs_.push_back(OutputOf(part));
    output_bytes_ += chains_[part].program->output_bytes();
    if (output_bytes_ > kMaxTensorBytes) return Invalid("the results add up to over 2^60 bytes");
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
