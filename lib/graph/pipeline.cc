#include "graph/pipeline.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "exec/join_node.h"
#include "exec/kept_node.h"
#include "exec/resample_node.h"
#include "exec/run_box.h"
#include "exec/stage_input.h"
#include "exec/strided_node.h"

namespace restride::internal {
namespace {

// A larger slab would be no faster, unless each is a pass over a file: those stay few.
constexpr int64_t kAmpleSlabBytes = 16 << 20;
constexpr int64_t kMaxPassesOverFile = 16;
// So much may be kept for a modest saving of work; more must save far more.
constexpr int64_t kCheapToKeepBytes = 64 << 20;
// Work that is this many times its output is bound by the threads, not by the network.
constexpr int64_t kHeavyWork = 4;
// With so many, threads are idle for only a few per cent at the end of a slab.
constexpr int64_t kMostTasksPerThread = 16;
// On slow storage a shorter read is mostly waiting, so a slab has many of them in flight.
constexpr double kLongReadBytes = 192 << 10;
constexpr double kReadsInSlab = 32;
// Reads recurse, and this many nodes fit any thread's stack.
constexpr int kMaxNodeDepth = 512;
constexpr int kStagesShown = 16;

int64_t SlabLimit(ByteRange range, bool reads_files, const PipelineOptions& options) {
  const int64_t ample =
      std::max(kAmpleSlabBytes, reads_files ? CeilDiv(range.size(), kMaxPassesOverFile) : 0);
  return RoundUp(std::min(ample, options.memory_budget / 8), kMaxItemSize);
}

// Shares a demand on some chains, end to end, among those that it touches.
void Spread(const Demand& demand, absl::Span<const int64_t> parts, const Graph& graph,
            std::vector<Demand>& demands) {
  int64_t start = 0;
  for (const int64_t part : parts) {
    const int64_t size = graph.chains()[part].program->output_bytes();
    const ByteRange within = Overlap(demand.range, {start, start + size}) - start;
    start += size;
    if (within.empty()) continue;
    const auto touched = static_cast<double>(within.size());
    const double share = touched / static_cast<double>(demand.range.size());
    const double bytes = demand.bytes * share;
    demands[part] += {within, std::max(demand.reads * share, bytes / touched), bytes};
  }
}

// For the largest piece, as a task of an input in memory would see it.
std::string KernelLine(const Stage& stage) {
  const auto largest = std::ranges::max_element(stage.pieces, {}, [](const Piece& piece) {
    return piece.fill < 0 ? ElementCount(piece) : 0;
  });
  if (largest == stage.pieces.end() || largest->fill >= 0) return "";
  std::optional<Piece> box;
  const int64_t begin = largest->origin.dst;
  Clip(*largest, begin, begin + std::min(TaskElements(stage, true), kMaxTensorBytes),
       [&box](const Piece& clipped) {
         if (!box || ElementCount(clipped) > ElementCount(*box)) box = clipped;
       });
  Simplify(box.value());
  return absl::StrFormat("  kernel: %s\n", DescribeKernel(stage, *box));
}

// `shown` counts the stages of all calls, and bounds the text.
void DescribeLegs(absl::Span<const Route::Leg> legs, int& shown, std::string& text) {
  std::vector<std::string> stages;
  for (const Route::Leg& leg : legs) {
    const std::vector<Stage>& all = leg.program->stages;
    for (const Stage& stage : all) {
      if (all.size() == 1 || !IsIdentity(stage)) {
        stages.push_back(absl::StrFormat("%s -> %s\n%s%s", ToString(stage.input),
                                         ToString(stage.output), Describe(stage),
                                         KernelLine(stage)));
      }
      for (const Resampling& pass : stage.resamplings) {
        stages.push_back(absl::StrFormat("%s\n%s", ToString(pass.output), Describe(pass)));
      }
    }
    if (leg.kept && !stages.empty())
      stages.back() += "  and keep that, rather than read it again\n";
  }
  for (size_t i = 0; i < stages.size() && shown < 2 * kStagesShown; ++i, ++shown) {
    absl::StrAppendFormat(&text, "stage %d of %d: %s", i + 1, stages.size(), stages[i]);
  }
}

// Stands in for a chain that the range does not need.
class UnreadNode final : public Node {
 public:
  explicit UnreadNode(int64_t size) : Node({.size = size}) {}

  absl::Status Read(int64_t /*offset*/, absl::Span<std::byte> /*out*/,
                    const Run& /*run*/) const override {
    return absl::InternalError("a part was read that the plan had left out");
  }
};

}  // namespace

absl::StatusOr<Pipeline> Pipeline::Build(const Graph& graph, absl::Span<const NodePtr> sources,
                                         ByteRange range, const PipelineOptions& options,
                                         Meter meter) {
  Pipeline pipeline(graph, range);
  RETURN_IF_ERROR(pipeline.ChooseRoutes(sources, options, meter));
  pipeline.decoding_.emplace(graph, sources, pipeline.routes_, options.threads,
                             options.memory_budget / 2);
  RETURN_IF_ERROR(pipeline.MakeNodes(meter));
  RETURN_IF_ERROR(pipeline.ScheduleChunks(options, meter));
  pipeline.work_bytes_ +=
      static_cast<int64_t>(std::min<double>(pipeline.decoding_->cost, kMaxTensorBytes));
  pipeline.SizeSlabs(options);
  return pipeline;
}

// From the results back to the sources, so that each chain knows how much of it is wanted.
absl::Status Pipeline::ChooseRoutes(absl::Span<const NodePtr> sources,
                                    const PipelineOptions& options, Meter meter) {
  const std::vector<Graph::Chain>& chains = graph_->chains();
  const auto resident = [](const NodePtr& node) { return node->traits().resident; };
  const int64_t slab = SlabLimit(range_, !std::ranges::all_of(sources, resident), options);
  std::vector<Demand> demands(chains.size());
  Spread({range_, static_cast<double>(CeilDiv(range_.size(), slab)),
          static_cast<double>(range_.size())},
         graph_->results(), *graph_, demands);

  KeepAllowance allowance;
  if (options.may_keep) {
    allowance = {std::min(kCheapToKeepBytes, options.memory_budget / 8),
                 options.memory_budget / 8 * 5};
  }
  routes_.resize(chains.size());
  double work = 0;
  for (size_t i = chains.size(); i-- > 0;) {
    const Graph::Chain& chain = chains[i];
    if (demands[i].range.empty()) continue;
    RETURN_IF_ERROR(meter(0));
    // Chunks that are read again come from the cache, so they count as in memory.
    const bool in_memory = chain.source >= 0 && (resident(sources[chain.source]) ||
                                                 sources[chain.source]->traits().chunked);
    ASSIGN_OR_RETURN(routes_[i], ChooseRoute(chain, in_memory, demands[i], allowance, meter));
    if (chain.source >= 0) file_reads_ += routes_[i].input.reads;
    Spread(routes_[i].input, chain.parts, *graph_, demands);
    work += routes_[i].cost;
  }
  work_bytes_ = static_cast<int64_t>(std::min<double>(work, kMaxTensorBytes));
  return absl::OkStatus();
}

absl::Status Pipeline::MakeNodes(Meter meter) {
  const std::vector<NodePtr>& sources = decoding_->sources;
  const std::vector<Graph::Chain>& chains = graph_->chains();
  std::vector<NodePtr> nodes(chains.size());
  std::vector<int> stages(chains.size());
  const auto join = [&](absl::Span<const int64_t> parts, int& most_stages) {
    std::vector<NodePtr> joined;
    joined.reserve(parts.size());
    for (const int64_t part : parts) {
      joined.push_back(nodes[part]);
      most_stages = std::max(most_stages, stages[part]);
    }
    return MakeJoinNode(std::move(joined));
  };
  for (size_t i = 0; i < chains.size(); ++i) {
    RETURN_IF_ERROR(meter(0));
    NodePtr& node = nodes[i];
    if (routes_[i].legs.empty()) {
      node = std::make_shared<UnreadNode>(chains[i].program->output_bytes());
      continue;
    }
    node = chains[i].source >= 0 ? sources[chains[i].source] : join(chains[i].parts, stages[i]);
    for (const auto& [program, kept] : routes_[i].legs) {
      for (const Stage& stage : program->stages) {
        // A source that stands alone gets the stage all the same, to be read by all threads.
        const bool alone = node->traits().depth == 0 && (kept || chains.size() == 1);
        if (!IsIdentity(stage) || (alone && stage.resamplings.empty())) {
          node = MakeStridedNode({program, &stage}, std::move(node));
          ++stages[i];
        }
        for (const Resampling& pass : stage.resamplings) {
          node = MakeResampleNode({program, &pass}, std::move(node));
          ++stages[i];
        }
        if (node->traits().depth <= kMaxNodeDepth) continue;
        return Error(Reason::kLimitExceeded, "the result takes more than the limit of %d stages",
                     kMaxNodeDepth);
      }
      if (!kept) continue;
      kept_bytes_ += Buffer::Footprint(node->size());
      node = MakeKeptNode(std::move(node));
    }
  }
  root_ = join(graph_->results(), stage_count_);
  return absl::OkStatus();
}

absl::Status Pipeline::ScheduleChunks(const PipelineOptions& options, Meter meter) {
  if (!root_->traits().chunked || range_.empty()) return absl::OkStatus();
  // Chunks get the memory that is left, though the cost of decoding may yet make the slabs grow.
  SizeSlabs(options);
  const int64_t limit = SlabLimit(range_, true, options);
  const int64_t slab =
      std::min(std::max(largest_slab_, options.threads * kMostTasksPerThread * kTaskBytes), limit);
  const int64_t other_bytes = working_bytes_ - kept_bytes_ + (2 * Buffer::Footprint(slab));
  return decoding_->ScheduleChunks(
      root_, range_, {options.threads, options.memory_budget, limit, other_bytes}, meter);
}

void Pipeline::SizeSlabs(const PipelineOptions& options) {
  if (range_.empty()) return;
  const Node::Traits& root = root_->traits();
  const int64_t limit = SlabLimit(range_, root.scratch_bytes > 0, options);
  // The heavier the work, the more tasks a slab needs to keep all threads busy to its end.
  const int64_t weight = work_bytes_ / range_.size();
  const int64_t tasks =
      weight <= kHeavyWork ? 2 : options.threads * std::min(weight / 2, kMostTasksPerThread);
  usual_slab_ = std::min(tasks * kTaskBytes, limit);
  // On slow storage, a slab of scattered reads should hold enough of them to keep in flight.
  const double per_read = static_cast<double>(range_.size()) / std::max(file_reads_, 1.0);
  const auto scattered =
      static_cast<int64_t>(per_read < kLongReadBytes ? kReadsInSlab * per_read : 0);
  largest_slab_ = std::min({std::max({usual_slab_, root.grain, scattered}), limit, range_.size()});
  // The pool's threads serve all calls, so one buffer for each of them is outside the budget.
  const int64_t helpers =
      std::min<int64_t>(options.threads, CeilDiv(largest_slab_, kTaskBytes)) - 1;
  working_bytes_ = kept_bytes_ + decoding_->memory_bytes + root.scratch_bytes +
                   (helpers * std::max<int64_t>(root.scratch_bytes - kReadScratchBytes, 0));
}

absl::Status Pipeline::Read(int64_t offset, absl::Span<std::byte> out, Run run) const {
  if (decoding_->cache) run.max_threads = decoding_->max_threads;
  run.max_reads = decoding_->max_reads;
  run.cache = decoding_->cache.get();
  run.latency = latency_.get();
  if (!decoding_->chunks) return root_->Read(offset, out, run);
  while (!out.empty()) {
    ASSIGN_OR_RETURN(const int64_t end, decoding_->chunks->LoadFrom(offset, run));
    const absl::Span<std::byte> part = out.subspan(0, end - offset);
    RETURN_IF_ERROR(root_->Read(offset, part, run));
    offset += std::ssize(part);
    out.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

ByteRange Pipeline::SlabAt(int64_t offset) const {
  const int64_t wanted = offset + (latency_->slow() ? largest_slab_ : usual_slab_);
  if (wanted >= range_.end) return {offset, range_.end};
  return {offset, std::min({root_->Cut({offset, wanted}), offset + largest_slab_, range_.end})};
}

std::string Pipeline::Describe() const {
  const std::vector<Graph::Chain>& chains = graph_->chains();
  std::string text = decoding_->Describe();
  // The last parts say most about a batch.
  const size_t first = chains.size() - std::min<size_t>(chains.size(), kStagesShown / 2);
  if (first > 0) absl::StrAppendFormat(&text, "parts 0 to %d are not shown\n", first - 1);
  int shown = 0;
  for (size_t i = first; i < chains.size(); ++i) {
    if (chains.size() > 1) {
      absl::StrAppendFormat(&text, "part %d, from %s\n", i,
                            chains[i].source >= 0 ? absl::StrFormat("source %d", chains[i].source)
                            : chains[i].parts.size() == 1
                                ? absl::StrFormat("part %d", chains[i].parts[0])
                                : absl::StrFormat("%d parts joined", chains[i].parts.size()));
    }
    std::vector<Route::Leg> legs = routes_[i].legs;
    if (legs.empty()) legs = {{chains[i].program}};
    DescribeLegs(legs, shown, text);
  }
  return text;
}

}  // namespace restride::internal
