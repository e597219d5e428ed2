#ifndef RESTRIDE_GRAPH_PIPELINE_H_
#define RESTRIDE_GRAPH_PIPELINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "exec/scheduler.h"
#include "graph/budget.h"
#include "graph/graph.h"
#include "graph/route.h"

namespace restride::internal {

struct PipelineOptions {
  int threads = 1;  // that memory is planned for
  // A small one gets thinner slabs, fewer threads and more rounds, which are slower but fit.
  int64_t memory_budget = kMaxTensorBytes;
  bool may_keep = true;
  bool thin_slabs = false;  // a quarter of what the budget allows
  int64_t held_bytes = 0;   // of that budget, by the call already
  bool may_have_prelude = false;
};

// The nodes that produce a range of a graph's results in one call, and what that will take.
// Thread-safe. The graph must outlive it.
class Pipeline {
 public:
  // `sources` are the bytes of the graph's inputs. `range` lies within the results.
  static absl::StatusOr<Pipeline> Build(const Graph& graph, absl::Span<const NodePtr> sources,
                                        ByteRange range, const PipelineOptions& options,
                                        Meter meter = Unmetered);

  // All results, end to end. Only the range may be read.
  const Node& root() const { return *root_; }
  ByteRange range() const { return range_; }

  // Reads the root, on no more threads than there is memory for.
  absl::Status Read(int64_t offset, absl::Span<std::byte> out, Run run) const;

  // Null, unless only reductions need the upload. Then this must be read from front to back, as the
  // upload slides along, and the root needs no more of it. Its bytes mean nothing.
  const Node* prelude() const { return prelude_.get(); }
  absl::Status ReadPrelude(ByteRange range, Run run) const;

  // The next part of the range to produce at once: about 512 KiB, or up to 16 MiB where a transpose
  // needs that to read its input in long runs. Each slab of a file's transpose may read all of the
  // file, so there it can grow to a sixteenth of the whole.
  ByteRange SlabAt(int64_t offset) const;
  // The memory for slabs, of which the transport may still hold one while the next is computed.
  int64_t slab_bytes() const;

  // The most memory that the nodes hold at once, and how much of that is kept tensors.
  int64_t working_bytes() const {
    return scratch_bytes_ + block_bytes_ + kept_bytes_ + sample_bytes_ + reduction_bytes_;
  }
  int64_t kept_bytes() const { return kept_bytes_; }

  // An estimate of the bytes that reading the range moves, inside the nodes too.
  int64_t work_bytes() const { return work_bytes_; }

  // The same for the inputs of reductions, which the size of the reply does not bound.
  double reduced_bytes() const { return reduced_bytes_; }

  // Along the longest way from a source to a result.
  int stage_count() const { return stage_count_; }

  // Of a map: the places of the samples that a range touches, and what is known of one of them once
  // its first wanted byte has been read.
  std::pair<int64_t, int64_t> SamplesIn(ByteRange range) const;
  SampleFault FaultOf(int64_t sample) const;

  // For people to read. Under 200 KiB.
  std::string Describe() const;

 private:
  Pipeline(const Graph& graph, ByteRange range) : graph_(&graph), range_(range) {}

  absl::Status ChooseRoutes(absl::Span<const NodePtr> sources, const PipelineOptions& options,
                            Meter meter);
  absl::Status MakeNodes(absl::Span<const NodePtr> sources, const PipelineOptions& options,
                         Meter meter);
  NodePtr JoinSamples(absl::Span<const NodePtr> nodes, std::vector<SampleNode::Kept> kept,
                      const PipelineOptions& options);
  // `other_bytes` are what the call needs beside those counted so far.
  absl::StatusOr<NodePtr> Schedule(NodePtr node, ByteRange range, const PipelineOptions& options,
                                   int64_t other_bytes, Meter meter);
  void NoteDecoding(const Scheduler& scheduler);
  void SizeSlabs(const Node& root, int64_t weight, const PipelineOptions& options);

  const Graph* graph_;
  ByteRange range_;
  std::vector<Route> routes_;  // for each chain; one that nothing reads has no legs
  NodePtr root_;
  NodePtr prelude_;
  std::function<absl::Status(const Run&)> opening_;
  std::vector<std::shared_ptr<const SampleNode>> samples_;  // null where the range is not
  std::string decoding_;                                    // for people to read
  int threads_ = 1;
  int64_t usual_slab_ = 0;
  int64_t largest_slab_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t block_bytes_ = 0;
  int64_t kept_bytes_ = 0;
  int64_t sample_bytes_ = 0;  // for samples that are read in parts
  int64_t reduction_bytes_ = 0;
  bool root_may_decode_ = false;
  int64_t work_bytes_ = 0;
  double reduced_bytes_ = 0;
  int stage_count_ = 1;
};

}  // namespace restride::internal

#endif  // RESTRIDE_GRAPH_PIPELINE_H_
