// The RPCs that take tensors. Each names its sources and parts, and the rest is shared.
#include <utility>
#include <vector>

#include "base/errors.h"
#include "ops/compile.h"
#include "recipes/map.h"
#include "restride/v1/service.pb.h"
#include "server/methods/job.h"
#include "server/methods/methods.h"
#include "server/methods/sources.h"
#include "wire/convert.h"
#include "wire/stored.h"

namespace restride::server {
namespace {

// The part that a chain on a call's only source amounts to.
std::vector<Part> OnePart(std::vector<Operation> operations) {
  std::vector<Part> parts;
  parts.push_back({from::Source{0}, std::move(operations)});
  return parts;
}

v1::ResultHeader ChainHeader(const Job& job, const Sources& sources) {
  v1::ResultHeader header;
  wire::SetSpec(job.graph().outputs()[0], header);
  header.set_byte_count(job.pipeline().range().size());
  header.set_source_version(sources.versions()[0]);
  return header;
}

v1::BatchHeader BatchHeader(const Job& job, const Sources& sources) {
  v1::BatchHeader header;
  for (const TensorSpec& spec : job.graph().outputs()) wire::SetSpec(spec, *header.add_results());
  header.set_byte_count(job.pipeline().range().size());
  for (const std::string& version : sources.versions()) header.add_source_versions(version);
  return header;
}

absl::StatusOr<Job> PlanBatch(Call& call, Sources& sources, const v1::Batch& batch,
                              const v1::OutputRange& range, bool overlap) {
  ASSIGN_OR_RETURN(std::vector<Part> parts, wire::PartsFromWire(batch));
  if (batch.has_map()) RETURN_IF_ERROR(recipes::CheckMap(batch));
  RETURN_IF_ERROR(sources.AddAll(batch));
  return Job::Plan(call, sources,
                   {std::move(parts), wire::FromWire(batch.results()), range, overlap,
                    batch.has_map() ? &batch : nullptr});
}

absl::Status ServeChain(Call& call, const v1::Source& source, std::vector<Operation> operations,
                        const v1::OutputRange& range) {
  Sources sources(call, Sources::Uploads::kRefused);
  RETURN_IF_ERROR(sources.Add(source));
  ASSIGN_OR_RETURN(const Job job,
                   Job::Plan(call, sources, {OnePart(std::move(operations)), {}, range}));
  return job.Serve(ChainHeader(job, sources));
}

template <typename Request, typename Op>
absl::Status ServeOneOperation(Call& call, const Op& (Request::*field)() const) {
  Request request;
  RETURN_IF_ERROR(call.ReadRequest(request));
  std::vector<Operation> operations(1);
  ASSIGN_OR_RETURN(operations[0], wire::FromWire((request.*field)()));
  return ServeChain(call, request.source(), std::move(operations), request.range());
}

void AddStoredInfo(const Sources& sources, v1::ExplainResponse& response) {
  constexpr size_t kEnoughBytes = 512 << 10;
  const std::vector<StoredInfo>& all = sources.stored();
  if (all.empty()) return;
  StoredInfo previous;
  for (size_t i = 0, bytes = 0; i < sources.inputs().size() && bytes <= kEnoughBytes; ++i) {
    const StoredInfo info = i < all.size() ? all[i] : StoredInfo();
    bytes += (*response.add_stored() = wire::ToWire(info, previous)).ByteSizeLong();
    previous = info;
  }
}

absl::Status ReplyWithPlan(Call& call, const Job& job, const Sources& sources,
                           v1::ExplainResponse& response) {
  AddStoredInfo(sources, response);
  response.set_memory_bytes(call.memory().bytes() + job.memory_bytes());
  response.set_stage_count(job.pipeline().stage_count());
  response.set_plan(job.pipeline().Describe());
  return call.Reply(response);
}

absl::Status ExplainBatch(Call& call, const v1::ExplainRequest& request) {
  if (!request.operations().empty()) {
    return internal::Invalid("operations is set beside a batch; put them in its parts");
  }
  Sources sources(call, Sources::Uploads::kDescribed);
  sources.KeepStoredInfo();
  ASSIGN_OR_RETURN(const Job job, PlanBatch(call, sources, request.batch(), {}, request.overlap()));
  v1::ExplainResponse response;
  *response.mutable_batch() = BatchHeader(job, sources);
  return ReplyWithPlan(call, job, sources, response);
}

absl::Status ExplainChain(Call& call, const v1::ExplainRequest& request) {
  ASSIGN_OR_RETURN(std::vector<Operation> operations, wire::FromWire(request.operations()));
  if (!request.has_spec() && !request.has_source()) {
    return internal::Invalid("the input is empty; set source or spec, or batch");
  }
  Sources sources(call, Sources::Uploads::kRefused);
  sources.KeepStoredInfo();
  RETURN_IF_ERROR(request.has_spec() ? internal::Annotate(sources.AddUpload(request.spec()), "spec")
                                     : sources.Add(request.source()));
  ASSIGN_OR_RETURN(
      const Job job,
      Job::Plan(call, sources, {OnePart(std::move(operations)), {}, {}, request.overlap()}));
  v1::ExplainResponse response;
  *response.mutable_result() = ChainHeader(job, sources);
  const internal::Graph::Chain& chain = job.graph().chains()[0];
  ASSIGN_OR_RETURN(const auto slice,
                   internal::LastViewAsSlice(chain.input.spec, chain.operations,
                                             [&call](int64_t bytes) { return call.Hold(bytes); }));
  if (slice) *response.mutable_equivalent_slice() = wire::ToWire(*slice);
  return ReplyWithPlan(call, job, sources, response);
}

}  // namespace

absl::Status ServeSlice(Call& call) { return ServeOneOperation(call, &v1::SliceRequest::slice); }

absl::Status ServeReverse(Call& call) {
  return ServeOneOperation(call, &v1::ReverseRequest::reverse);
}

absl::Status ServeReverseSequence(Call& call) {
  return ServeOneOperation(call, &v1::ReverseSequenceRequest::reverse_sequence);
}

absl::Status ServeTransform(Call& call) {
  v1::TransformRequest request;
  RETURN_IF_ERROR(call.ReadRequest(request));
  ASSIGN_OR_RETURN(std::vector<Operation> operations, wire::FromWire(request.operations()));
  return ServeChain(call, request.source(), std::move(operations), request.range());
}

absl::Status ServeTransformUpload(Call& call) {
  const auto& type = *v1::TransformUploadRequest::descriptor();
  v1::UploadHeader header;
  ASSIGN_OR_RETURN(wire::Chunk first, call.ReadUploadHeader(type, header));
  Sources sources(call, {type, std::move(first)});
  RETURN_IF_ERROR(internal::Annotate(sources.AddUpload(header.input()), "header.input"));
  ASSIGN_OR_RETURN(std::vector<Operation> operations, wire::FromWire(header.operations()));
  ASSIGN_OR_RETURN(
      const Job job,
      Job::Plan(call, sources,
                {OnePart(std::move(operations)), {}, header.range(), header.overlap()}));
  return job.Serve(ChainHeader(job, sources));
}

absl::Status ServeTransformBatch(Call& call) {
  v1::TransformBatchRequest request;
  RETURN_IF_ERROR(call.ReadRequest(request));
  Sources sources(call, Sources::Uploads::kRefused);
  ASSIGN_OR_RETURN(const Job job,
                   PlanBatch(call, sources, request.batch(), request.range(), false));
  return job.Serve(BatchHeader(job, sources));
}

absl::Status ServeTransformBatchUpload(Call& call) {
  const auto& type = *v1::TransformBatchUploadRequest::descriptor();
  v1::BatchUploadHeader header;
  ASSIGN_OR_RETURN(wire::Chunk first, call.ReadUploadHeader(type, header));
  Sources sources(call, {type, std::move(first)});
  ASSIGN_OR_RETURN(const Job job,
                   PlanBatch(call, sources, header.batch(), header.range(), header.overlap()));
  return job.Serve(BatchHeader(job, sources));
}

absl::Status ServeExplain(Call& call) {
  v1::ExplainRequest request;
  RETURN_IF_ERROR(call.ReadRequest(request));
  return request.has_batch() ? ExplainBatch(call, request) : ExplainChain(call, request);
}

}  // namespace restride::server
