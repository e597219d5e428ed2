#include "graph/graph.h"

#include <algorithm>
#include <type_traits>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "ops/compile.h"
#include "ops/palette.h"

namespace restride::internal {
namespace {

// What a join holds for each part, here and in its node.
constexpr int64_t kBytesPerJoinedPart = 64;

// Or a growing list would copy its chains, and leave their programs with the old operations.
static_assert(std::is_nothrow_move_constructible_v<Graph::Chain>);

std::string Label(int64_t part, const std::string& name) {
  return absl::StrFormat("parts[%d]%s", part, name.empty() ? "" : " (" + name + ")");
}

}  // namespace

absl::Status Graph::CheckCount(std::string_view list, int64_t count, int64_t limit) {
  if (count <= limit) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the batch has %d %s; the limit is %d", count, list, limit);
}

absl::Status Graph::CheckPlace(std::string_view what, int64_t place, std::string_view list,
                               size_t size) {
  if (place >= 0 && place < static_cast<int64_t>(size)) return absl::OkStatus();
  return Invalid("%s is %d, but there are %d %s, counted from 0", what, place, size, list);
}

absl::Status Graph::CheckCounts(int64_t sources, int64_t parts, int64_t results) {
  RETURN_IF_ERROR(CheckCount("sources", sources, kMaxSources));
  RETURN_IF_ERROR(CheckCount("parts", parts, kMaxParts));
  return CheckCount("results", results, kMaxResults);
}

absl::StatusOr<Graph> Graph::Compile(absl::Span<const Input> inputs, std::vector<Part> parts,
                                     absl::Span<const int64_t> results, Meter meter) {
  RETURN_IF_ERROR(CheckCounts(std::ssize(inputs), std::ssize(parts), std::ssize(results)));
  Builder builder(inputs, meter);
  RETURN_IF_ERROR(builder.AddAll(std::move(parts)));
  return std::move(builder).Finish(results);
}

Graph::Builder::Builder(absl::Span<const Input> inputs, Meter meter)
    : inputs_(inputs), meter_(meter) {
  for (const Input& input : inputs) graph_.sources_.push_back(input.tensor.spec);
}

absl::Status Graph::Builder::AddAll(std::vector<Part> parts) {
  graph_.chains_.reserve(parts.size());
  for (Part& part : parts) {
    const absl::Status status = Add({part.input, std::move(part.operations)});
    if (status.ok()) continue;
    const bool is_lone_chain = parts.size() == 1 && inputs_.size() == 1 && inputs_[0].name.empty();
    return is_lone_chain ? status : Annotate(status, Label(last_part() + 1, NameOf(part)));
  }
  return absl::OkStatus();
}

absl::Status Graph::Builder::Add(Part part, int most_halvings) {
  Chain chain;
  chain.operations = std::move(part.operations);
  chain.part = last_part() + 1;
  RETURN_IF_ERROR(Connect(part, chain));
  RETURN_IF_ERROR(ReadOperands(chain));
  ASSIGN_OR_RETURN(const int64_t place, AddChain(std::move(chain), most_halvings));
  graph_.chain_of_part_.push_back(place);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Graph::Builder::AddChain(Chain chain, int most_halvings) {
  RETURN_IF_ERROR(meter_(int64_t{sizeof chain} + (kBytesPerJoinedPart * std::ssize(chain.parts))));
  RETURN_IF_ERROR(UnpackEachPart(chain));
  ASSIGN_OR_RETURN(
      chain.gives_palette_indices,
      ProtectPaletteIndices(chain.input, absl::MakeSpan(chain.operations), chain.operands, meter_));
  // Also of a draft, so that an error is about the chain as it was given.
  ASSIGN_OR_RETURN(Program program,
                   internal::Compile(chain.input, chain.operations, meter_, chain.operands));
  const int64_t first_draft = chain.source >= 0 ? inputs_[chain.source].first_draft : -1;
  const int halvings = first_draft >= 0 ? Draft(most_halvings, chain.input, chain.operations) : 0;
  if (halvings > 0) {
    chain.source = first_draft + halvings - 1;
    ASSIGN_OR_RETURN(program,
                     internal::Compile(chain.input, chain.operations, meter_, chain.operands));
  }
  chain.program = std::make_shared<const Program>(std::move(program));
  graph_.chains_.push_back(std::move(chain));
  return std::ssize(graph_.chains_) - 1;
}

// Only moves may come before `unpack`, so it can as well come before the join, where each part
// still has its own attributes. The chain's own then finds nothing left to do.
absl::Status Graph::Builder::UnpackEachPart(Chain& chain) {
  const auto unpack = std::ranges::find_if(chain.operations, [](const Operation& operation) {
    return std::holds_alternative<ops::Unpack>(operation);
  });
  if (unpack == chain.operations.end() || chain.parts.empty()) return absl::OkStatus();
  // So that an error in the chain itself is told as it was given.
  RETURN_IF_ERROR(
      internal::Compile(chain.input, chain.operations, meter_, chain.operands).status());
  const Dtype dtype = std::get<ops::Unpack>(*unpack).dtype;
  for (int64_t& read : chain.parts) {
    const std::string label = Label(graph_.chains_[read].part, NameOf(graph_.chains_[read]));
    ASSIGN_OR_ANNOTATE(read, Unpacked(read, dtype), label);
  }
  chain.input.spec.dtype = dtype;
  // A cast among the moves changed nothing, and still must not.
  for (auto move = chain.operations.begin(); move != unpack; ++move) {
    if (auto* const cast = std::get_if<ops::Cast>(&*move)) *cast = {dtype};
    if (std::holds_alternative<ops::ToFormat>(*move) ||
        std::holds_alternative<ops::FromFormat>(*move)) {
      return Invalid(
          "unpack other parts before a conversion of format, whose blocks go by the dtype");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Graph::Builder::Unpacked(int64_t chain, Dtype dtype) {
  if (const auto found = unpacked_.find({chain, dtype}); found != unpacked_.end())
    return found->second;
  Chain longer = graph_.chains_[chain];
  longer.operations.emplace_back(ops::Unpack{dtype});
  ASSIGN_OR_RETURN(const int64_t place, AddChain(std::move(longer), 0));
  return unpacked_[{chain, dtype}] = place;
}

absl::Status Graph::Builder::ReadOperands(Chain& chain) const {
  RETURN_IF_ERROR(CheckOperationCount(chain.operations.size()));
  for (size_t i = 0; i < chain.operations.size(); ++i) {
    const auto* const binary = std::get_if<ops::Binary>(&chain.operations[i]);
    const auto* const part =
        binary != nullptr ? std::get_if<ops::PartOperand>(&binary->operand) : nullptr;
    if (part == nullptr) continue;
    RETURN_IF_ERROR(AboutOperation(BuildOn(part->index, chain), chain.operations, i));
    chain.operands.push_back(
        {part->index, OutputOf(part->index), ChainOf(part->index).gives_palette_indices});
  }
  return absl::OkStatus();
}

absl::Status Graph::Builder::BuildOn(int64_t part, Chain& chain) const {
  RETURN_IF_ERROR(CheckPlace("a part", part, "earlier ones", graph_.chain_of_part_.size()));
  chain.depth = std::max(chain.depth, ChainOf(part).depth + 1);
  if (chain.depth <= kMaxPartDepth) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "parts build on each other more than %d deep",
               kMaxPartDepth);
}

absl::StatusOr<StoredTensor> Graph::Builder::InputOf(const Part& part) const {
  Chain chain;
  RETURN_IF_ERROR(Connect(part, chain));
  return std::move(chain.input);
}

std::string Graph::Builder::NameOf(const Part& part) const {
  Chain chain;
  Connect(part, chain).IgnoreError();
  return NameOf(chain);
}

std::string Graph::Builder::NameOf(const Chain& chain) const {
  return chain.named_after >= 0 ? inputs_[chain.named_after].name : "";
}

absl::Status Graph::Builder::Connect(const Part& part, Chain& chain) const {
  return std::visit([&](const auto& from) { return Connect(from, chain); }, part.input);
}

absl::Status Graph::Builder::Connect(const from::Source& from, Chain& chain) const {
  RETURN_IF_ERROR(CheckPlace("source", from.index, "sources", inputs_.size()));
  RETURN_IF_ERROR(inputs_[from.index].error);
  chain.source = chain.named_after = from.index;
  chain.input = inputs_[from.index].tensor;
  return absl::OkStatus();
}

absl::Status Graph::Builder::Connect(const from::Part& from, Chain& chain) const {
  return ReadParts({from.index}, chain);
}

absl::Status Graph::Builder::Connect(const from::Stack& from, Chain& chain) const {
  RETURN_IF_ERROR(Annotate(ReadParts(from.parts, chain), "stack"));
  RETURN_IF_ERROR(Annotate(CheckJoinable(from.parts, -1), "stack"));
  Shape& shape = chain.input.spec.shape;
  ASSIGN_OR_ANNOTATE(const int axis, CanonicalAxis(from.axis, static_cast<int>(shape.size()) + 1),
                     "stack");
  shape.insert(shape.begin() + axis, std::ssize(from.parts));
  chain.input.cut_axis = axis;
  chain.input.cut_extents.assign(from.parts.size(), 1);
  return absl::OkStatus();
}

absl::Status Graph::Builder::Connect(const from::Concatenate& from, Chain& chain) const {
  RETURN_IF_ERROR(Annotate(ReadParts(from.parts, chain), "concatenate"));
  Shape& shape = chain.input.spec.shape;
  ASSIGN_OR_ANNOTATE(const int axis, CanonicalAxis(from.axis, static_cast<int>(shape.size())),
                     "concatenate");
  RETURN_IF_ERROR(Annotate(CheckJoinable(from.parts, axis), "concatenate"));
  chain.input.cut_axis = axis;
  shape[axis] = 0;
  for (const int64_t part : from.parts) {
    shape[axis] += chain.input.cut_extents.emplace_back(OutputOf(part).shape[axis]);
    if (shape[axis] > kMaxTensorBytes) break;  // which is refused next, before it can overflow
  }
  return absl::OkStatus();
}

absl::Status Graph::Builder::ReadParts(absl::Span<const int64_t> parts, Chain& chain) const {
  if (parts.empty()) return Invalid("parts is empty; a join needs at least one");
  chain.parts.reserve(parts.size());
  for (const int64_t part : parts) {
    RETURN_IF_ERROR(BuildOn(part, chain));
    chain.parts.push_back(graph_.ChainOf(part));
  }
  chain.input = {OutputOf(parts[0])};
  chain.input.palette_indices =
      std::ranges::any_of(parts, [&](int64_t part) { return ChainOf(part).gives_palette_indices; });
  if (parts.size() == 1) chain.named_after = ChainOf(parts[0]).named_after;
  return absl::OkStatus();
}

absl::Status Graph::Builder::CheckJoinable(absl::Span<const int64_t> parts, int axis) const {
  TensorSpec expected = OutputOf(parts[0]);
  for (const int64_t part : parts) {
    const TensorSpec& spec = OutputOf(part);
    if (axis >= 0 && axis < std::ssize(spec.shape)) expected.shape[axis] = spec.shape[axis];
    if (spec == expected) continue;
    return Invalid("%s is %s, but %s is %s; %s", Label(part, NameOf(ChainOf(part))), ToString(spec),
                   Label(parts[0], NameOf(ChainOf(parts[0]))), ToString(OutputOf(parts[0])),
                   spec.dtype != expected.dtype ? "cast them to one dtype"
                   : axis < 0                   ? "the shapes must be equal"
                              : absl::StrFormat("the shapes may differ only on axis %d", axis));
  }
  return absl::OkStatus();
}

absl::Status Graph::Builder::AddOutput(TensorSpec spec) {
  ASSIGN_OR_RETURN(const int64_t bytes, ByteCount(spec));
  graph_.outputs_.push_back(std::move(spec));
  graph_.output_bytes_ += bytes;
  if (graph_.output_bytes_ > kMaxTensorBytes)
    return Invalid("the results add up to over 2^60 bytes");
  return absl::OkStatus();
}

absl::StatusOr<Graph> Graph::Builder::Finish(absl::Span<const int64_t> results) && {
  if (graph_.chains_.empty()) return Invalid("parts is empty; a batch needs at least one");
  graph_.results_.assign(results.begin(), results.end());
  if (results.empty()) graph_.results_ = {last_part()};
  for (int64_t& part : graph_.results_) {
    RETURN_IF_ERROR(CheckPlace("a result", part, "parts", graph_.chain_of_part_.size()));
    RETURN_IF_ERROR(AddOutput(OutputOf(part)));
    part = graph_.ChainOf(part);
  }
  return std::move(graph_);
}

absl::StatusOr<Graph> Graph::Builder::Finish(absl::Span<const TensorSpec> items,
                                             std::vector<Sample> samples, bool forgives) && {
  for (TensorSpec stack : items) {
    stack.shape.insert(stack.shape.begin(), std::ssize(samples));
    RETURN_IF_ERROR(AddOutput(std::move(stack)));
  }
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    for (int64_t& part : samples[i].parts) {
      part = graph_.ChainOf(part);
      graph_.chains_[part].sample = i;
    }
  }
  graph_.samples_ = std::move(samples);
  graph_.forgives_samples_ = forgives;
  return std::move(graph_);
}

}  // namespace restride::internal
