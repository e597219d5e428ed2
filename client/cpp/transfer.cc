#include "client/cpp/transfer.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "client/cpp/requests.h"
#include "restride/v1/service.pb.h"
#include "wire/convert.h"
#include "wire/frames.h"
#include "wire/stored.h"

namespace restride::internal {
namespace {

absl::Status HeaderMisfit() {
  return absl::DataLossError("the server's header does not fit the request");
}

v1::BatchHeader AsBatchHeader(const v1::ResultHeader& chain) {
  v1::BatchHeader header;
  v1::TensorSpec& result = *header.add_results();
  result.set_dtype(chain.dtype());
  *result.mutable_shape() = chain.shape();
  header.set_byte_count(chain.byte_count());
  header.add_source_versions(chain.source_version());
  return header;
}

// Fails unless this could be the answer to `batch` and `range`.
absl::StatusOr<ResultInfo> InfoFromHeader(const v1::BatchHeader& header, const BatchView& batch,
                                          const OutputRange& range) {
  if (header.results().empty() || header.results_size() != batch.result_count() ||
      header.source_versions_size() != batch.source_count()) {
    return HeaderMisfit();
  }
  ResultInfo info;
  if (batch.map != nullptr) info.sample_count = std::ssize(batch.map->samples);
  int64_t total = 0;
  for (const v1::TensorSpec& result : header.results()) {
    absl::StatusOr<TensorSpec> spec = wire::SpecFromWire(result.dtype(), result.shape());
    if (!spec.ok()) {
      return absl::DataLossError(
          absl::StrFormat("the server's header: %s", spec.status().message()));
    }
    if (batch.map != nullptr && (spec->shape.empty() || spec->shape[0] != info.sample_count)) {
      return HeaderMisfit();
    }
    total += *ByteCount(*spec);
    if (total > kMaxTensorBytes) return HeaderMisfit();
    info.specs.push_back(*std::move(spec));
  }
  info.byte_count = header.byte_count();
  if (range.offset < 0 || info.byte_count < 0 || info.byte_count > total - range.offset ||
      info.byte_count != range.length.value_or(total - range.offset)) {
    return HeaderMisfit();
  }
  info.spec = info.specs.front();
  info.source_versions.assign(header.source_versions().begin(), header.source_versions().end());
  if (info.source_versions.size() == 1) info.source_version = info.source_versions.front();
  return info;
}

absl::Status ReportMisfit() {
  return absl::DataLossError("the server's report of a sample does not fit the request");
}

// Fails unless this could be about a sample of `map`.
absl::StatusOr<SampleReport> DecodeReport(const std::string& encoded, const Map& map) {
  v1::SampleReport message;
  if (!message.ParseFromString(encoded) || message.sample() < 0 ||
      message.sample() >= std::ssize(map.samples)) {
    return ReportMisfit();
  }
  SampleReport report{message.sample()};
  if (message.has_error()) {
    const v1::SampleError& error = message.error();
    if (error.code() <= 0) return ReportMisfit();
    report.status =
        WithReason({static_cast<absl::StatusCode>(error.code()), error.message()}, error.reason());
    report.of_mask = error.of_mask();
    return report;
  }
  if (message.traces_size() != std::ssize(map.recipes)) return ReportMisfit();
  for (const v1::Trace& drawn : message.traces()) {
    Trace& trace = report.traces.emplace_back();
    if (drawn.matrix_size() != std::ssize(trace.matrix)) return ReportMisfit();
    std::ranges::copy(drawn.matrix(), trace.matrix.begin());
    ASSIGN_OR_ANNOTATE(trace.operations, wire::FromWire(drawn.operations()), "the server's trace");
  }
  return report;
}

// The attempts at one call. It checks their replies, and joins them into one result.
class Attempts {
 public:
  Attempts(const BatchView& batch, Sink& sink, const OutputRange& range)
      : batch_(batch), sink_(sink), rest_(range) {}

  // Asks for what is still missing.
  absl::StatusOr<Exchange> Next(const std::shared_ptr<BufferPool>& buffers) {
    absl::Span<const std::string> versions;
    if (info_) versions = info_->source_versions;
    ASSIGN_OR_RETURN(BatchMessage message, MessageToSend(batch_, versions));
    is_chain_ = IsChain(message.batch);
    expects_header_ = true;
    v1::OutputRange range;
    range.set_offset(rest_.offset);
    if (rest_.length) range.set_length(*rest_.length);
    Exchange exchange = MakeExchange(std::move(message), range, buffers);
    exchange.on_reply = [this](grpc::ByteBuffer& reply) { return OnReply(reply); };
    exchange.got_data = [this, before = received_] { return received_ > before; };
    return exchange;
  }

  absl::StatusOr<ResultInfo> Finish() && {
    if (info_ && received_ == info_->byte_count) return *std::move(info_);
    return absl::DataLossError("the server sent less data than its header announced");
  }

 private:
  absl::Status OnReply(grpc::ByteBuffer& reply) {
    ASSIGN_OR_RETURN(wire::Chunk chunk, wire::Chunk::Split(reply));
    if (std::exchange(expects_header_, false)) RETURN_IF_ERROR(OnHeader(chunk.header()));
    if (!info_ || chunk.remaining() > info_->byte_count - received_) {
      return absl::DataLossError("the server sent more data than its header announced");
    }
    for (const std::string& report : chunk.reports()) RETURN_IF_ERROR(OnReport(report));
    received_ += chunk.remaining();
    rest_.offset += chunk.remaining();
    if (rest_.length) *rest_.length -= chunk.remaining();
    while (chunk.remaining() > 0) RETURN_IF_ERROR(sink_.Write(chunk.Take(INT64_MAX)));
    return absl::OkStatus();
  }

  absl::Status OnHeader(const std::optional<std::string>& encoded) {
    v1::ResultHeader chain;
    v1::BatchHeader header;
    if (!encoded ||
        !(is_chain_ ? chain.ParseFromString(*encoded) : header.ParseFromString(*encoded))) {
      return absl::DataLossError("the server's reply does not start with a header");
    }
    if (is_chain_) header = AsBatchHeader(chain);
    ASSIGN_OR_RETURN(ResultInfo info, InfoFromHeader(header, batch_, rest_));
    if (!info_) return sink_.Begin(info_.emplace(std::move(info)));
    const bool same = info.specs == info_->specs && info.source_versions == info_->source_versions;
    return same ? absl::OkStatus() : HeaderMisfit();
  }

  absl::Status OnReport(const std::string& encoded) {
    if (batch_.map == nullptr) return ReportMisfit();
    ASSIGN_OR_RETURN(const SampleReport report, DecodeReport(encoded, *batch_.map));
    // Reports run ahead of the data, so a resumed call repeats some.
    if (report.sample <= last_reported_) return absl::OkStatus();
    last_reported_ = report.sample;
    return sink_.Report(report);
  }

  const BatchView batch_;
  Sink& sink_;
  OutputRange rest_;
  std::optional<ResultInfo> info_;  // from the first header
  int64_t received_ = 0;
  int64_t last_reported_ = -1;
  bool is_chain_ = false;
  bool expects_header_ = true;
};

}  // namespace

absl::StatusOr<ResultInfo> Transfer(Connection& connection, const BatchView& batch, Sink& sink,
                                    const OutputRange& range) {
  Attempts attempts(batch, sink, range);
  RETURN_IF_ERROR(connection.Call([&] { return attempts.Next(connection.buffers()); }));
  return std::move(attempts).Finish();
}

absl::StatusOr<Explanation> Explain(Connection& connection, const BatchView& batch) {
  ASSIGN_OR_RETURN(v1::Batch message, MessageToExplain(batch));
  const v1::ExplainRequest request = MakeExplainRequest(std::move(message));
  v1::ExplainResponse response;
  RETURN_IF_ERROR(connection.CallUnary(Connection::Method("Explain"), request, response));
  if (!request.has_batch()) *response.mutable_batch() = AsBatchHeader(response.result());
  ASSIGN_OR_RETURN(ResultInfo result, InfoFromHeader(response.batch(), batch, {}));
  Explanation explanation{std::move(result), response.memory_bytes(), response.stage_count(),
                          response.plan(), std::nullopt};
  if (response.has_equivalent_slice()) {
    explanation.equivalent_slice = wire::FromWire(response.equivalent_slice());
  }
  StoredInfo previous;
  for (const v1::StoredInfo& info : response.stored()) {
    previous = explanation.stored.emplace_back(wire::FromWire(info, previous));
  }
  return explanation;
}

}  // namespace restride::internal
