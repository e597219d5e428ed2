#ifndef RESTRIDE_GRAPH_GRAPH_H_
#define RESTRIDE_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "exec/sample_node.h"
#include "ops/builder.h"
#include "ops/draft.h"
#include "restride/batch.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

// A checked batch: what each part reads, and the program that it runs. A single chain is a batch of
// one part. It holds no data, so it can serve many calls. Immutable, so thread-safe.
class Graph {
 public:
  class Builder;

  struct Input {
    StoredTensor tensor;
    std::string name{};        // for errors, such as a quoted path
    absl::Status error{};      // of a source that did not open, for whatever reads it
    int64_t first_draft = -1;  // if it has any: their nodes are there, after those of all inputs
  };

  struct Chain {
    int64_t source = -1;         // the node that it reads, or if negative,
    std::vector<int64_t> parts;  // the earlier chains that it reads, end to end
    StoredTensor input;          // what those bytes are
    std::vector<Operation> operations;
    std::vector<Operand> operands;  // that the operations name
    int64_t part = -1;              // of the batch, which this is or which it unpacks
    std::shared_ptr<const Program> program;
    bool gives_palette_indices = false;
    int depth = 1;
    int64_t named_after = -1;  // the one input that it comes from, if there is just one
    int64_t sample = -1;       // of a map, if the chain makes one of its views
  };

  // Of a map.
  struct Sample {
    std::vector<int64_t> parts;  // one for each result, or none if it has a fault; at last, chains
    SampleFault fault;
  };

  // A program may refer to the indices in its chain's operations, so those must only ever move.
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;

  // Empty `results` mean the last part.
  static absl::StatusOr<Graph> Compile(absl::Span<const Input> inputs, std::vector<Part> parts,
                                       absl::Span<const int64_t> results, Meter meter = Unmetered);

  // These refuse lists that are too long, before anything is spent on their items.
  static absl::Status CheckCounts(int64_t sources, int64_t parts, int64_t results);
  static absl::Status CheckCount(std::string_view list, int64_t count, int64_t limit);

  static absl::Status CheckPlace(std::string_view what, int64_t place, std::string_view list,
                                 size_t size);

  const std::vector<TensorSpec>& sources() const { return sources_; }
  const std::vector<Chain>& chains() const { return chains_; }
  // There are more chains than parts if a join is unpacked.
  int64_t ChainOf(int64_t part) const { return chain_of_part_[part]; }
  const std::vector<TensorSpec>& outputs() const { return outputs_; }
  int64_t output_bytes() const { return output_bytes_; }

  // The output is the one or the other, end to end. Both name chains.
  const std::vector<int64_t>& results() const { return results_; }
  const std::vector<Sample>& samples() const { return samples_; }
  int64_t sample_bytes() const { return output_bytes_ / std::ssize(samples_); }
  bool forgives_samples() const { return forgives_samples_; }

 private:
  Graph() = default;

  std::vector<TensorSpec> sources_;
  std::vector<Chain> chains_;
  std::vector<int64_t> chain_of_part_;
  std::vector<int64_t> results_;
  std::vector<Sample> samples_;
  bool forgives_samples_ = false;
  std::vector<TensorSpec> outputs_;
  int64_t output_bytes_ = 0;
};

// Checks and compiles parts one by one. The inputs and the meter must outlive it.
class Graph::Builder {
 public:
  Builder(absl::Span<const Input> inputs, Meter meter);

  // An error names the part.
  absl::Status AddAll(std::vector<Part> parts);
  // After an error the graph is as before. A draft is halved no more than `most_halvings` times.
  absl::Status Add(Part part, int most_halvings = kMostHalvings);

  absl::Status Charge(int64_t bytes) const { return meter_(bytes); }
  int64_t last_part() const { return std::ssize(graph_.chain_of_part_) - 1; }
  const TensorSpec& OutputOf(int64_t part) const { return ChainOf(part).program->output; }
  // What the operations of a part would start from, and the name of its source if it has one.
  absl::StatusOr<StoredTensor> InputOf(const Part& part) const;
  std::string NameOf(const Part& part) const;

  absl::StatusOr<Graph> Finish(absl::Span<const int64_t> results) &&;
  // `items` are what the parts of each sample give. There is a sample.
  absl::StatusOr<Graph> Finish(absl::Span<const TensorSpec> items, std::vector<Sample> samples,
                               bool forgives) &&;

 private:
  const Chain& ChainOf(int64_t part) const { return graph_.chains_[graph_.ChainOf(part)]; }
  // Both return the place of a chain.
  absl::StatusOr<int64_t> AddChain(Chain chain, int most_halvings);
  absl::StatusOr<int64_t> Unpacked(int64_t chain, Dtype dtype);
  absl::Status UnpackEachPart(Chain& chain);
  absl::Status ReadOperands(Chain& chain) const;
  absl::Status BuildOn(int64_t part, Chain& chain) const;
  absl::Status Connect(const Part& part, Chain& chain) const;
  absl::Status Connect(const from::Source& from, Chain& chain) const;
  absl::Status Connect(const from::Part& from, Chain& chain) const;
  absl::Status Connect(const from::Stack& from, Chain& chain) const;
  absl::Status Connect(const from::Concatenate& from, Chain& chain) const;
  absl::Status ReadParts(absl::Span<const int64_t> parts, Chain& chain) const;
  // With `axis` negative, the shapes must be equal.
  absl::Status CheckJoinable(absl::Span<const int64_t> parts, int axis) const;
  std::string NameOf(const Chain& chain) const;
  absl::Status AddOutput(TensorSpec spec);

  absl::Span<const Input> inputs_;
  Meter meter_;
  Graph graph_;
  absl::flat_hash_map<std::pair<int64_t, Dtype>, int64_t> unpacked_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_GRAPH_GRAPH_H_
