#include "server/methods/job.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "recipes/map.h"
#include "restride/v1/service.pb.h"

namespace restride::server {
namespace {

using internal::Buffer;
using internal::ByteRange;
using internal::Invalid;

// A larger header goes by itself, so that no message nears the 4 MiB that stock clients take.
constexpr size_t kMaxHeaderBytesBesideData = 64 << 10;
// Reports are gathered into messages of about this size.
constexpr size_t kAmpleReportBytes = 64 << 10;
// Reductions can ask for any amount of work with no reply to slow them. This takes hours.
constexpr int64_t kMostReducedBytes = int64_t{1} << 44;

absl::StatusOr<ByteRange> RangeFromWire(const v1::OutputRange& range, int64_t total) {
  if (range.offset() < 0 || range.offset() > total) {
    return Invalid("range.offset is %d; the result allows 0 to %d", range.offset(), total);
  }
  const int64_t rest = total - range.offset();
  if (range.length() < 0 || range.length() > rest) {
    return Invalid("range.length is %d; from offset %d the result allows 0 to %d", range.length(),
                   range.offset(), rest);
  }
  return ByteRange{range.offset(), range.has_length() ? range.offset() + range.length() : total};
}

void NoteOperations(const std::vector<Part>& parts, Account& account) {
  for (const auto& [input, operations] : parts) {
    if (std::holds_alternative<from::Stack>(input)) account.NoteOperation("stack");
    if (std::holds_alternative<from::Concatenate>(input)) account.NoteOperation("concatenate");
    for (const Operation& operation : operations) {
      std::visit([&]<typename Op>(const Op&) { account.NoteOperation(Op::kName); }, operation);
    }
  }
}

}  // namespace

Job::Job(Call& call, Sources& sources, std::shared_ptr<const internal::Graph> graph,
         internal::Pipeline pipeline)
    : call_(&call),
      sources_(&sources),
      graph_(std::move(graph)),
      pipeline_(std::move(pipeline)),
      grow_([&call](int64_t bytes) { return call.memory().TryGrow(bytes); }) {}

absl::StatusOr<Job> Job::Plan(Call& call, Sources& sources, Request request) {
  NoteOperations(request.parts, call.account());
  if (request.mapped != nullptr) call.account().NoteOperation("map");
  const auto hold = [&call](int64_t bytes) { return call.Hold(bytes); };
  ASSIGN_OR_RETURN(
      internal::Graph compiled,
      request.mapped != nullptr
          ? recipes::CompileMap(*request.mapped, sources.inputs(), std::move(request.parts), hold)
          : internal::Graph::Compile(sources.inputs(), std::move(request.parts), request.results,
                                     hold));
  ASSIGN_OR_RETURN(const ByteRange range, RangeFromWire(request.range, compiled.output_bytes()));
  const auto graph = std::make_shared<const internal::Graph>(std::move(compiled));
  const Options& options = call.runtime().options;
  internal::TrialMeter meter(hold);
  // What does not fit is planned again: without keeping tensors, and then as small as can be.
  for (internal::PipelineOptions terms{options.threads, options.memory_budget};;
       meter.BeginTrial()) {
    ASSIGN_OR_RETURN(Job job, Build(call, sources, graph, range, request.overlap, terms, meter));
    job.mapped_ = request.mapped;
    const int64_t bytes = call.memory().bytes() + job.memory_bytes();
    if (bytes <= call.runtime().admission.most_for_one_call() || terms.thin_slabs) return job;
    if (job.pipeline_.kept_bytes() == 0)
      terms = {.memory_budget = options.memory_budget, .thin_slabs = true};
    terms.may_keep = false;
  }
}

absl::StatusOr<Job> Job::Build(Call& call, Sources& sources,
                               std::shared_ptr<const internal::Graph> graph, ByteRange range,
                               bool overlap, internal::PipelineOptions options,
                               internal::Meter meter) {
  options.held_bytes =
      call.memory().bytes() + (overlap ? 0 : Buffer::Footprint(sources.awaited_bytes()));
  options.may_have_prelude = sources.awaited_bytes() > 0;
  ASSIGN_OR_RETURN(internal::Pipeline pipeline,
                   internal::Pipeline::Build(*graph, sources.nodes(), range, options, meter));
  Job job(call, sources, std::move(graph), std::move(pipeline));
  const internal::Node* const prelude = job.pipeline_.prelude();
  if (prelude == nullptr && !(overlap && sources.awaited_bytes() > 0)) return job;
  ASSIGN_OR_RETURN(job.window_span_, prelude != nullptr
                                         ? WindowSpan(*prelude, {0, prelude->size()}, call.stop())
                                         : WindowSpan(job.pipeline_.root(), range, call.stop()));
  // A window that holds the whole upload sets no bound.
  if (job.window_bytes() == sources.awaited_bytes()) job.window_span_ = sources.awaited_bytes();
  return job;
}

int64_t Job::window_bytes() const {
  // With twice the room, sliding moves each byte once at most.
  return std::min(2 * window_span_.value_or(sources_->awaited_bytes()), sources_->awaited_bytes());
}

int64_t Job::memory_bytes() const {
  return pipeline_.working_bytes() + pipeline_.slab_bytes() + Buffer::Footprint(window_bytes());
}

absl::Status Job::Serve(const google::protobuf::Message& header) const {
  const int64_t size = pipeline_.range().size();
  if (const int64_t limit = call_->runtime().options.max_output_size; size > limit) {
    return internal::Error(internal::Reason::kLimitExceeded,
                           "the reply would have %d bytes; the limit is %d (--max-output-size)",
                           size, limit);
  }
  if (const int64_t limit = std::max(kMostReducedBytes, call_->runtime().options.max_output_size);
      pipeline_.reduced_bytes() > static_cast<double>(limit)) {
    return internal::Error(internal::Reason::kLimitExceeded,
                           "the reductions would read %.0f bytes; the limit is %d, or "
                           "--max-output-size if that is more",
                           pipeline_.reduced_bytes(), kMostReducedBytes);
  }
  const int64_t request_bytes = call_->memory().bytes();
  RETURN_IF_ERROR(call_->memory().Commit(memory_bytes()));
  // So that idle buffers make way for the request.
  const internal::BufferPool::Loan room = call_->runtime().buffers->LendRoom(request_bytes);
  const int64_t awaited = sources_->awaited_bytes();
  ASSIGN_OR_RETURN(Upload* const upload, sources_->BeginUpload(window_bytes()));
  if (upload != nullptr && !window_span_) {
    RETURN_IF_ERROR(upload->Advance({0, awaited}));
    RETURN_IF_ERROR(upload->Finish());
  }
  return Send(&header, upload);
}

absl::Status Job::Send(const google::protobuf::Message* header, Upload* upload) const {
  const auto no_data = [&header] {
    return wire::EncodeChunk(std::exchange(header, nullptr), {}, nullptr);
  };
  // This has the last word on whether the result holds, so it comes before the last message.
  const auto conclude = [&] {
    return call_->WithHeartbeat(no_data, [&] {
      if (upload != nullptr) RETURN_IF_ERROR(upload->Finish());
      return sources_->CheckUnchanged();
    });
  };
  if (pipeline_.prelude() != nullptr) {
    RETURN_IF_ERROR(call_->WithHeartbeat(no_data, [&] { return PlayPrelude(*upload); }));
  }
  const ByteRange range = pipeline_.range();
  if (range.empty()) {
    RETURN_IF_ERROR(conclude());
    RETURN_IF_ERROR(Report(pipeline_.SamplesIn(range), header));
  }
  if (header != nullptr && (range.empty() || header->ByteSizeLong() > kMaxHeaderBytesBesideData)) {
    RETURN_IF_ERROR(call_->Write(no_data(), range.empty()));
  }
  for (int64_t at = range.begin, reported = pipeline_.SamplesIn(range).first; at < range.end;) {
    const ByteRange slab = pipeline_.SlabAt(at);
    ASSIGN_OR_RETURN(const auto output,
                     wire::SharedBuffer::Allocate(slab.size(), call_->runtime().buffers));
    RETURN_IF_ERROR(call_->WithHeartbeat(
        no_data, [&] { return Produce(slab, output->buffer.span(), upload); }));
    const int64_t begun = pipeline_.SamplesIn(slab).second;
    RETURN_IF_ERROR(Report({std::exchange(reported, begun), begun}, header));
    while (at < slab.end) {
      const auto data = output->buffer.span().subspan(at - slab.begin, wire::kMaxChunkBytes);
      at += std::ssize(data);
      if (at == range.end) RETURN_IF_ERROR(conclude());
      RETURN_IF_ERROR(call_->Write(wire::EncodeChunk(std::exchange(header, nullptr), data, output),
                                   at == range.end));
    }
  }
  return absl::OkStatus();
}

absl::Status Job::Report(std::pair<int64_t, int64_t> samples,
                         const google::protobuf::Message*& header) const {
  v1::TransformBatchResponse message;  // which has the fields of the upload's too
  size_t bytes = 0;
  for (auto [sample, end] = samples; sample < end; ++sample) {
    if (auto report = recipes::Report(*mapped_, *graph_, sample, pipeline_.FaultOf(sample))) {
      bytes += report->ByteSizeLong();
      *message.add_reports() = *std::move(report);
    }
    if (message.reports().empty() || (bytes < kAmpleReportBytes && sample + 1 < end)) continue;
    if (header != nullptr) {
      RETURN_IF_ERROR(
          call_->Write(wire::EncodeChunk(std::exchange(header, nullptr), {}, nullptr), false));
    }
    RETURN_IF_ERROR(call_->Write(wire::Encode(std::exchange(message, {})), false));
    bytes = 0;
  }
  return absl::OkStatus();
}

internal::Run Job::run() const {
  Runtime& runtime = call_->runtime();
  return {&runtime.threads, runtime.buffers.get(), &call_->stop(), sources_->storage(), &grow_};
}

absl::Status Job::PlayPrelude(Upload& upload) const {
  const internal::Node& prelude = *pipeline_.prelude();
  for (int64_t at = 0; at < prelude.size();) {
    const internal::WindowStep step = NextWindowStep(prelude, {at, prelude.Cut({at, at + 1})},
                                                     prelude.size(), window_span_.value());
    RETURN_IF_ERROR(upload.Advance(step.held));
    RETURN_IF_ERROR(pipeline_.ReadPrelude({std::exchange(at, step.end), step.end}, run()));
  }
  return upload.Finish();
}

absl::Status Job::Produce(ByteRange slab, absl::Span<std::byte> out, Upload* upload) const {
  for (int64_t at = slab.begin, end = slab.end; at < slab.end; at = end) {
    RETURN_IF_ERROR(call_->stop().Check());
    if (window_span_) {
      const internal::WindowStep step =
          NextWindowStep(pipeline_.root(), {at, slab.end}, pipeline_.range().end, *window_span_);
      RETURN_IF_ERROR(upload->Advance(step.held));
      end = step.end;
    }
    RETURN_IF_ERROR(pipeline_.Read(at, out.subspan(at - slab.begin, end - at), run()));
  }
  return absl::OkStatus();
}

}  // namespace restride::server
