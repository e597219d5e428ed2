#include "graph/pipeline.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "exec/join_node.h"
#include "exec/kept_node.h"
#include "exec/reductions.h"
#include "exec/stage_input.h"

namespace restride::internal {
namespace {

// A larger slab would be no faster, unless each is a pass over a file: those stay few.
constexpr int64_t kAmpleSlabBytes = 16 << 20;
constexpr int64_t kMaxPassesOverFile = 16;
// Work that is this many times its output is bound by the threads, not by the network.
constexpr int64_t kHeavyWork = 4;
// With so many, threads are idle for only a few per cent at the end of a slab.
constexpr int64_t kMostTasksPerThread = 16;
// Reads recurse, and this many nodes fit any thread's stack.
constexpr int kMaxNodeDepth = 512;
constexpr int kStagesShown = 16;

int64_t SlabLimit(ByteRange range, bool reads_files, const PipelineOptions& options) {
  const int64_t ample =
      std::max(kAmpleSlabBytes, reads_files ? CeilDiv(range.size(), kMaxPassesOverFile) : 0);
  return RoundUp(
      std::min(ample, Budget(options.memory_budget).slab() / (options.thin_slabs ? 4 : 1)),
      kMaxItemSize);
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

// Shows the chains that one reads.
void ForEachRead(const Graph& graph, const Graph::Chain& chain,
                 absl::FunctionRef<void(int64_t)> visit) {
  for (const int64_t read : chain.parts) visit(read);
  for (const Operand& operand : chain.operands) visit(graph.ChainOf(operand.part));
}

// `shown` counts the stages of all calls, and bounds the text.
void DescribeLegs(absl::Span<const Route::Leg> legs, int& shown, std::string& text) {
  std::vector<std::string> stages;
  for (const Route::Leg& leg : legs) {
    for (const auto& pass : leg.program->passes) stages.push_back(pass->Describe());
    if (leg.kept && !stages.empty())
      stages.back() += "  and keep that, rather than read it again\n";
  }
  for (size_t i = 0; i < stages.size() && shown < 2 * kStagesShown; ++i, ++shown) {
    absl::StrAppendFormat(&text, "stage %d of %d: %s", i + 1, stages.size(), stages[i]);
  }
}

}  // namespace

absl::StatusOr<Pipeline> Pipeline::Build(const Graph& graph, absl::Span<const NodePtr> sources,
                                         ByteRange range, const PipelineOptions& options,
                                         Meter meter) {
  Pipeline pipeline(graph, range);
  RETURN_IF_ERROR(pipeline.ChooseRoutes(sources, options, meter));
  RETURN_IF_ERROR(pipeline.MakeNodes(sources, options, meter));
  if (pipeline.prelude_ == nullptr || pipeline.root_->Reach(range).empty()) return pipeline;
  // What the prelude has passed would have to be held for the rest.
  PipelineOptions without = options;
  without.may_have_prelude = false;
  pipeline = Pipeline(graph, range);
  return Build(graph, sources, range, without, meter);
}

// From the results back to the sources, so that each chain knows how much of it is wanted.
absl::Status Pipeline::ChooseRoutes(absl::Span<const NodePtr> sources,
                                    const PipelineOptions& options, Meter meter) {
  const std::vector<Graph::Chain>& chains = graph_->chains();
  // A block that is read again has been decoded already.
  const auto at_hand = [](const NodePtr& node) {
    return node->traits().resident || node->traits().backing == Backing::kBlocks;
  };
  const int64_t slab = SlabLimit(range_, !std::ranges::all_of(sources, at_hand), options);
  std::vector<Demand> demands(chains.size());
  Spread({range_, static_cast<double>(CeilDiv(range_.size(), slab)),
          static_cast<double>(range_.size())},
         graph_->results(), *graph_, demands);
  for (auto [sample, end] = SamplesIn(range_); sample < end; ++sample) {
    for (const int64_t part : graph_->samples()[sample].parts) {
      demands[part] += Demand::Whole(chains[part].program->output_bytes());
    }
  }

  const Budget budget(options.may_keep ? options.memory_budget : 0);
  KeepAllowance of_call{budget.cheaply_kept(), budget.kept(), budget.kept_decoded()};
  // What a sample keeps is part of its thread's scratch.
  std::vector<KeepAllowance> of_samples(graph_->samples().size(),
                                        {budget.cheaply_kept(), budget.scratch()});
  std::vector<Backing> backings(chains.size());
  for (size_t i = 0; i < chains.size(); ++i) {
    if (chains[i].source >= 0) backings[i] = sources[chains[i].source]->traits().backing;
    ForEachRead(*graph_, chains[i],
                [&](int64_t read) { backings[i] = std::max(backings[i], backings[read]); });
  }
  // The scheduler under which each chain is read: the results', or that of a chain that reads
  // apart.
  constexpr int64_t kOfResults = -1;
  constexpr int64_t kSeveral = -2;
  std::vector<std::optional<int64_t>> readers(chains.size());
  for (size_t i = 0; i < chains.size(); ++i) {
    if (!demands[i].range.empty()) readers[i] = kOfResults;
  }
  routes_.resize(chains.size());
  double work = 0;
  for (size_t i = chains.size(); i-- > 0;) {
    const Graph::Chain& chain = chains[i];
    if (demands[i].range.empty()) continue;
    RETURN_IF_ERROR(meter(0));
    const Pass::Input kind{chain.source >= 0 && at_hand(sources[chain.source]), backings[i]};
    KeepAllowance& allowance = chain.sample >= 0 ? of_samples[chain.sample] : of_call;
    const bool decoded_again = backings[i] == Backing::kBlocks && readers[i] == kSeveral;
    ASSIGN_OR_RETURN(routes_[i],
                     ChooseRoute(chain, kind, demands[i], decoded_again, allowance, meter));
    Spread(routes_[i].input, chain.parts, *graph_, demands);
    for (const auto& [part, demand] : routes_[i].operands) demands[graph_->ChainOf(part)] += demand;
    const int64_t reader =
        routes_[i].reads_apart ? static_cast<int64_t>(i) : readers[i].value_or(kOfResults);
    root_may_decode_ =
        root_may_decode_ || (chain.source >= 0 && backings[i] == Backing::kBlocks && reader < 0);
    ForEachRead(*graph_, chain, [&](int64_t read) {
      readers[read] = readers[read].value_or(reader) == reader ? reader : kSeveral;
    });
    work += routes_[i].cost;
  }
  work_bytes_ = static_cast<int64_t>(std::min<double>(work, kMaxTensorBytes));
  return absl::OkStatus();
}

absl::Status Pipeline::MakeNodes(absl::Span<const NodePtr> sources, const PipelineOptions& options,
                                 Meter meter) {
  const std::vector<Graph::Chain>& chains = graph_->chains();
  std::vector<NodePtr> nodes(chains.size());
  std::vector<int> stages(chains.size());
  std::vector<SampleNode::Kept> kept_by_samples(graph_->samples().size());
  const auto join = [&](absl::Span<const int64_t> parts, int& most_stages) {
    std::vector<NodePtr> joined;
    joined.reserve(parts.size());
    for (const int64_t part : parts) {
      joined.push_back(nodes[part]);
      most_stages = std::max(most_stages, stages[part]);
    }
    return MakeJoinNode(std::move(joined));
  };
  const Budget budget(options.memory_budget);
  const auto block_bytes = [&](int64_t other_bytes) {
    return budget.blocks(options.held_bytes + kept_bytes_ + block_bytes_ + other_bytes +
                         std::min(range_.size(), 2 * SlabLimit(range_, false, options)));
  };
  const int64_t for_reductions = budget.reduced() / (options.thin_slabs ? 4 : 1);
  Reductions reductions(
      {.threads = options.threads,
       .may_have_prelude = options.may_have_prelude,
       .left_for_root_bytes = root_may_decode_ ? budget.call() / 4 : 0,
       .held_bytes = for_reductions,
       .state_bytes = for_reductions,
       .ahead_bytes = budget.ahead(),
       .block_bytes = block_bytes,
       .note_scheduler = [this](const Scheduler& scheduler) { NoteDecoding(scheduler); },
       .meter = meter});
  for (size_t i = 0; i < chains.size(); ++i) {
    RETURN_IF_ERROR(meter(0));
    NodePtr& node = nodes[i];
    if (routes_[i].legs.empty()) {
      node = MakeUnreadNode(chains[i].program->output_bytes());
      continue;
    }
    node = chains[i].source >= 0 ? sources[chains[i].source] : join(chains[i].parts, stages[i]);
    const auto operand = [&](int64_t part) {
      stages[i] = std::max(stages[i], stages[graph_->ChainOf(part)]);
      return nodes[graph_->ChainOf(part)];
    };
    for (const auto& [program, kept, demands] : routes_[i].legs) {
      for (size_t number = 0; number < demands.size(); ++number) {
        const auto& pass = program->passes[number];
        // A source that stands alone gets the pass all the same, to be read by all threads.
        const bool alone = node->traits().depth == 0 && (kept || chains.size() == 1);
        if (pass->is_identity() && !alone) continue;
        ASSIGN_OR_RETURN(node,
                         pass->MakeNode(std::move(node), {operand, demands[number], &reductions}));
        reduction_bytes_ = reductions.memory_bytes() + reductions.opening_bytes();
        ++stages[i];
        if (node->traits().depth <= kMaxNodeDepth) continue;
        return Error(Reason::kLimitExceeded, "the result takes more than the limit of %d stages",
                     kMaxNodeDepth);
      }
      if (!kept) continue;
      if (const int64_t sample = chains[i].sample; sample >= 0) {
        node = kept_by_samples[sample].emplace_back(std::make_shared<KeptNode>(std::move(node)));
        continue;
      }
      kept_bytes_ += Buffer::Footprint(node->size());
      const ByteRange all{0, node->size()};
      ASSIGN_OR_RETURN(node, Schedule(std::move(node), all, options, budget.call() / 2, meter));
      node = std::make_shared<KeptNode>(std::move(node));
    }
  }
  root_ = join(graph_->results(), stage_count_);
  opening_ = reductions.Opening();
  prelude_ = reductions.Prelude();
  reduced_bytes_ = reductions.input_bytes();
  if (range_.empty()) return absl::OkStatus();
  if (!graph_->samples().empty()) {
    for (const int count : stages) stage_count_ = std::max(stage_count_, count);
    root_ = JoinSamples(nodes, std::move(kept_by_samples), options);
  }
  // Blocks get what is left if the slabs are as large as the cost of decoding could make them.
  SizeSlabs(*root_, INT64_MAX, options);
  // The root's blocks take the place of what reductions have used before it is read.
  const int64_t others_bytes = block_bytes_;
  reduction_bytes_ = reductions.memory_bytes();
  ASSIGN_OR_RETURN(root_, Schedule(root_, range_, options, slab_bytes(), meter));
  block_bytes_ = std::max(block_bytes_, others_bytes + reductions.opening_bytes());
  SizeSlabs(*root_, work_bytes_ / range_.size(), options);
  return absl::OkStatus();
}

NodePtr Pipeline::JoinSamples(absl::Span<const NodePtr> nodes, std::vector<SampleNode::Kept> kept,
                              const PipelineOptions& options) {
  const int64_t size = graph_->sample_bytes();
  const auto [first, end] = SamplesIn(range_);
  const bool one_thread = size <= kMostBytesForOneThread && end - first >= options.threads;
  std::vector<NodePtr> joined = {MakeUnreadNode(first * size)};
  samples_.resize(end);
  for (int64_t i = first; i < end; ++i) {
    std::vector<NodePtr> items;
    for (const int64_t part : graph_->samples()[i].parts) items.push_back(nodes[part]);
    joined.push_back(samples_[i] = std::make_shared<const SampleNode>(
                         std::move(items), std::move(kept[i]),
                         SampleNode::Terms{i, size, Overlap(range_ - (i * size), {0, size}),
                                           graph_->forgives_samples(), one_thread}));
  }
  // One that is read in parts may end in a slab, and the next begin there.
  sample_bytes_ = std::min<int64_t>(end - first, 2) * Buffer::Footprint(size);
  return MakeJoinNode(std::move(joined));
}

std::pair<int64_t, int64_t> Pipeline::SamplesIn(ByteRange range) const {
  if (graph_->output_bytes() == 0) return {0, graph_->samples().size()};
  if (graph_->samples().empty() || range.empty()) return {0, 0};
  return {range.begin / graph_->sample_bytes(), CeilDiv(range.end, graph_->sample_bytes())};
}

SampleFault Pipeline::FaultOf(int64_t sample) const {
  const Graph::Sample& planned = graph_->samples()[sample];
  return planned.parts.empty() ? planned.fault : samples_[sample]->fault();
}

absl::StatusOr<NodePtr> Pipeline::Schedule(NodePtr node, ByteRange range,
                                           const PipelineOptions& options, int64_t other_bytes,
                                           Meter meter) {
  if (node->traits().backing == Backing::kMemory) return node;
  const Budget budget(options.memory_budget);
  const int64_t room = budget.blocks(options.held_bytes + working_bytes() + other_bytes);
  ASSIGN_OR_RETURN(auto scheduler, Scheduler::Plan(std::move(node), range,
                                                   {options.threads, room, budget.ahead()}, meter));
  block_bytes_ += scheduler->memory_bytes();
  NoteDecoding(*scheduler);
  return scheduler;
}

void Pipeline::NoteDecoding(const Scheduler& scheduler) {
  work_bytes_ = static_cast<int64_t>(
      std::min<double>(static_cast<double>(work_bytes_) + scheduler.cost(), kMaxTensorBytes));
  if (std::ranges::count(decoding_, '\n') < kStagesShown) decoding_ += scheduler.Describe();
}

// `weight` is the work for each byte of the result.
void Pipeline::SizeSlabs(const Node& root, int64_t weight, const PipelineOptions& options) {
  const Node::Traits& traits = root.traits();
  const int64_t limit = SlabLimit(range_, traits.scratch_bytes > 0, options);
  // The pool's threads serve all calls, so one buffer for each of them is outside the budget.
  const int64_t for_helper = std::max<int64_t>(traits.scratch_bytes - kReadScratchBytes, 0);
  const int64_t spare =
      std::max<int64_t>(Budget(options.memory_budget).scratch() - traits.scratch_bytes, 0);
  threads_ = static_cast<int>(
      std::min<int64_t>(options.threads, for_helper > 0 ? 1 + (spare / for_helper) : INT_MAX));
  // The heavier the work, the more tasks a slab needs to keep all threads busy to its end.
  const int64_t tasks =
      weight <= kHeavyWork ? 2 : threads_ * std::min(weight / 2, kMostTasksPerThread);
  usual_slab_ = std::min(tasks * kTaskBytes, limit);
  largest_slab_ = std::min({std::max(usual_slab_, traits.grain), limit, range_.size()});
  // The steps of a round may be far shorter than a task.
  const int64_t busy = traits.backing == Backing::kBlocks || traits.reductions > 0
                           ? threads_
                           : CeilDiv(largest_slab_, kTaskBytes);
  scratch_bytes_ = traits.scratch_bytes + ((std::min<int64_t>(threads_, busy) - 1) * for_helper);
}

int64_t Pipeline::slab_bytes() const {
  return (range_.size() > largest_slab_ ? 2 : 1) * Buffer::Footprint(largest_slab_);
}

absl::Status Pipeline::Read(int64_t offset, absl::Span<std::byte> out, Run run) const {
  run.max_threads = threads_;
  RETURN_IF_ERROR(opening_(run));
  return root_->Read(offset, out, run);
}

absl::Status Pipeline::ReadPrelude(ByteRange range, Run run) const {
  run.max_threads = threads_;
  std::array<std::byte, 4096> unused{};
  for (int64_t at = range.begin; at < range.end; at += std::ssize(unused)) {
    RETURN_IF_ERROR(prelude_->Read(at, absl::MakeSpan(unused).subspan(0, range.end - at), run));
  }
  return absl::OkStatus();
}

ByteRange Pipeline::SlabAt(int64_t offset) const {
  const int64_t wanted = offset + usual_slab_;
  if (wanted >= range_.end) return {offset, range_.end};
  return {offset, std::min({root_->Cut({offset, wanted}), offset + largest_slab_, range_.end})};
}

std::string Pipeline::Describe() const {
  const std::vector<Graph::Chain>& chains = graph_->chains();
  std::string text = decoding_;
  if (const std::vector<Graph::Sample>& samples = graph_->samples(); !samples.empty()) {
    const auto is_bad = [](const Graph::Sample& sample) { return sample.parts.empty(); };
    absl::StrAppendFormat(&text, "samples: %d, of which %d are known to be bad\n", samples.size(),
                          std::ranges::count_if(samples, is_bad));
  }
  // The last parts say most about a batch.
  const size_t first = chains.size() - std::min<size_t>(chains.size(), kStagesShown / 2);
  if (first > 0)
    absl::StrAppendFormat(&text, "parts 0 to %d are not shown\n", chains[first - 1].part);
  int shown = 0;
  for (size_t i = first; i < chains.size(); ++i) {
    if (chains.size() > 1) {
      absl::StrAppendFormat(&text, "part %d, from %s\n", chains[i].part,
                            chains[i].source >= 0 ? absl::StrFormat("source %d", chains[i].source)
                            : chains[i].parts.size() == 1
                                ? absl::StrFormat("part %d", chains[chains[i].parts[0]].part)
                                : absl::StrFormat("%d parts joined", chains[i].parts.size()));
    }
    std::vector<Route::Leg> legs = routes_[i].legs;
    if (legs.empty()) legs = {{chains[i].program}};
    DescribeLegs(legs, shown, text);
  }
  return text;
}

}  // namespace restride::internal
