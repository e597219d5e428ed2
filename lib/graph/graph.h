#ifndef RESTRIDE_GRAPH_GRAPH_H_
#define RESTRIDE_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ops/builder.h"
#include "restride/batch.h"
#include "tensor/stored_tensor.h"

namespace restride::internal {

// A checked batch: what each part reads, and the program that it runs. A single chain is a batch of
// one part. It holds no data, so it can serve many calls. Immutable, so thread-safe.
class Graph {
 public:
  struct Input {
    StoredTensor tensor;
    std::string name{};  // for errors, such as a quoted path
  };

  struct Chain {
    int64_t source = -1;         // the input that it reads, or if negative,
    std::vector<int64_t> parts;  // the earlier chains that it reads, end to end
    StoredTensor input;          // what those bytes are
    std::vector<Operation> operations;
    std::shared_ptr<const Program> program;
    bool gives_palette_indices = false;
    int depth = 1;
    int64_t named_after = -1;  // the one input that it comes from, if there is just one
  };

  // Empty `results` mean the last part.
  static absl::StatusOr<Graph> Compile(absl::Span<const Input> inputs, std::vector<Part> parts,
                                       absl::Span<const int64_t> results, Meter meter = Unmetered);

  // Refuses lists that are too long, before anything is spent on their items.
  static absl::Status CheckCounts(int64_t sources, int64_t parts, int64_t results);

  const std::vector<TensorSpec>& sources() const { return sources_; }
  const std::vector<Chain>& chains() const { return chains_; }
  const std::vector<int64_t>& results() const { return results_; }
  const std::vector<TensorSpec>& outputs() const { return outputs_; }
  int64_t output_bytes() const { return output_bytes_; }

 private:
  Graph() = default;

  absl::Status Connect(const from::Source& from, absl::Span<const Input> inputs,
                       Chain& chain) const;
  absl::Status Connect(const from::Part& from, absl::Span<const Input> inputs, Chain& chain) const;
  absl::Status Connect(const from::Stack& from, absl::Span<const Input> inputs, Chain& chain) const;
  absl::Status Connect(const from::Concatenate& from, absl::Span<const Input> inputs,
                       Chain& chain) const;
  absl::Status ReadParts(absl::Span<const int64_t> parts, Chain& chain) const;
  // With `axis` negative, the shapes must be equal.
  absl::Status CheckJoinable(absl::Span<const int64_t> parts, int axis,
                             absl::Span<const Input> inputs) const;
  absl::Status SetResults(absl::Span<const int64_t> results);
  const TensorSpec& OutputOf(int64_t part) const { return chains_[part].program->output; }

  std::vector<TensorSpec> sources_;
  std::vector<Chain> chains_;
  std::vector<int64_t> results_;
  std::vector<TensorSpec> outputs_;
  int64_t output_bytes_ = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_GRAPH_GRAPH_H_
