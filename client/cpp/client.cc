#include "restride/client.h"

#include <iterator>
#include <new>
#include <utility>

#include "base/errors.h"
#include "client/cpp/connection.h"
#include "client/cpp/result_cursor.h"
#include "client/cpp/transfer.h"
#include "google/protobuf/wrappers.pb.h"
#include "restride/v1/service.pb.h"
#include "wire/convert.h"
#include "wire/frames.h"
#include "wire/stored.h"

namespace restride {
namespace {

using internal::Connection;
using internal::Error;
using internal::Reason;

std::string ResultsOf(const ResultInfo& info) {
  return info.specs.size() == 1 ? ToString(info.spec)
                                : absl::StrFormat("%d tensors", info.specs.size());
}

// For whole results.
class TensorSink final : public Sink {
 public:
  absl::Status Begin(const ResultInfo& info) override {
    cursor_ = internal::ResultCursor(info);
    try {
      for (const TensorSpec& spec : info.specs) {
        tensors_.push_back({spec, {}});
        tensors_.back().data.reserve(*ByteCount(spec));
      }
    } catch (const std::bad_alloc&) {
      return Error(Reason::kOutOfMemory, "there is no memory for %s; use a Sink", ResultsOf(info));
    }
    return absl::OkStatus();
  }

  absl::Status Write(absl::Span<const std::byte> data) override {
    while (!data.empty()) {
      const auto [result, part] = cursor_.Take(data);
      std::vector<std::byte>& filled = tensors_[result].data;
      filled.insert(filled.end(), part.begin(), part.end());
    }
    return absl::OkStatus();
  }

  absl::Status Report(const SampleReport& report) override {
    reports_.push_back(report);
    return absl::OkStatus();
  }

  std::vector<Tensor> Take() && { return std::move(tensors_); }

  MapResult TakeMap(int64_t recipes) && {
    std::vector<Tensor> masks(std::move_iterator(tensors_.begin() + recipes),
                              std::move_iterator(tensors_.end()));
    tensors_.resize(recipes);
    return {std::move(tensors_), std::move(masks), std::move(reports_)};
  }

 private:
  internal::ResultCursor cursor_;
  std::vector<Tensor> tensors_;
  std::vector<SampleReport> reports_;
};

class SpanSink final : public Sink {
 public:
  explicit SpanSink(absl::Span<std::byte> output) : output_(output) {}

  absl::Status Begin(const ResultInfo& info) override {
    if (info.byte_count == std::ssize(output_)) return absl::OkStatus();
    return Error(Reason::kSizeMismatch, "output has %d bytes; the reply, of %s, has %d",
                 output_.size(), ResultsOf(info), info.byte_count);
  }

  absl::Status Write(absl::Span<const std::byte> data) override {
    wire::CopyData(output_.data() + written_, data, std::ssize(output_));
    written_ += data.size();
    return absl::OkStatus();
  }

 private:
  absl::Span<std::byte> output_;
  size_t written_ = 0;
};

Part OnlyPart(absl::Span<const Operation> operations) {
  return {from::Source{0}, {operations.begin(), operations.end()}};
}

}  // namespace

TensorView EncodedPicture(absl::Span<const std::byte> file, const PictureOptions& options) {
  return {{Dtype::kUint8, {std::ssize(file)}}, file, options};
}

Client::Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

Client::Client(std::shared_ptr<grpc::Channel> channel, const ClientOptions& options)
    : Client(std::make_shared<Connection>(std::make_shared<internal::Replicas>(std::move(channel)),
                                          options)) {}

absl::StatusOr<Client> Client::Connect(const std::string& addresses, const ClientOptions& options) {
  ASSIGN_OR_RETURN(std::shared_ptr<Connection> connection, Connection::Open(addresses, options));
  return Client(std::move(connection));
}

Client Client::WithMetadata(const Metadata& metadata) const {
  return Client(std::make_shared<Connection>(*connection_, metadata));
}

absl::StatusOr<ResultInfo> Client::Transform(const Source& source,
                                             absl::Span<const Operation> operations, Sink& sink,
                                             const OutputRange& range) const {
  const Part part = OnlyPart(operations);
  return internal::Transfer(*connection_, {{&source, 1}, {&part, 1}}, sink, range);
}

absl::StatusOr<ResultInfo> Client::Transform(const Source& source,
                                             absl::Span<const Operation> operations,
                                             absl::Span<std::byte> output,
                                             const OutputRange& range) const {
  SpanSink sink(output);
  return Transform(source, operations, sink, range);
}

absl::StatusOr<Tensor> Client::Transform(const Source& source,
                                         absl::Span<const Operation> operations) const {
  TensorSink sink;
  RETURN_IF_ERROR(Transform(source, operations, sink).status());
  return std::move(std::move(sink).Take().front());
}

absl::StatusOr<ResultInfo> Client::TransformBatch(const Batch& batch, Sink& sink,
                                                  const OutputRange& range) const {
  return internal::Transfer(*connection_, {batch.sources, batch.parts, batch.results}, sink, range);
}

absl::StatusOr<ResultInfo> Client::TransformBatch(const Batch& batch, absl::Span<std::byte> output,
                                                  const OutputRange& range) const {
  SpanSink sink(output);
  return TransformBatch(batch, sink, range);
}

absl::StatusOr<std::vector<Tensor>> Client::TransformBatch(const Batch& batch) const {
  TensorSink sink;
  RETURN_IF_ERROR(TransformBatch(batch, sink).status());
  return std::move(sink).Take();
}

absl::StatusOr<ResultInfo> Client::TransformMap(const Map& map, Sink& sink,
                                                const OutputRange& range) const {
  return internal::Transfer(*connection_, {.map = &map}, sink, range);
}

absl::StatusOr<MapResult> Client::TransformMap(const Map& map) const {
  TensorSink sink;
  RETURN_IF_ERROR(TransformMap(map, sink).status());
  return std::move(sink).TakeMap(std::ssize(map.recipes));
}

absl::StatusOr<Tensor> Client::Slice(const Source& source, const std::string& expression) const {
  return Transform(source, {ops::SliceByExpression{expression}});
}

absl::StatusOr<Tensor> Client::Reverse(const Source& source,
                                       const std::vector<int64_t>& axes) const {
  return Transform(source, {ops::Reverse{axes}});
}

absl::StatusOr<Tensor> Client::ReverseSequence(const Source& source,
                                               const std::vector<int64_t>& lengths,
                                               int64_t batch_axis, int64_t seq_axis) const {
  return Transform(source, {ops::ReverseSequence{lengths, batch_axis, seq_axis}});
}

absl::StatusOr<Promotion> Client::PromoteShapes(absl::Span<const Shape> shapes,
                                                absl::Span<const Dtype> dtypes,
                                                PromotionRules rules) const {
  v1::PromoteShapesRequest request;
  for (const Shape& shape : shapes) *request.add_shapes()->mutable_extents() = wire::ToWire(shape);
  for (const Dtype dtype : dtypes) request.add_dtypes(wire::ToWire(dtype));
  request.set_rules(static_cast<v1::PromotionRules>(rules));
  v1::PromoteShapesResponse response;
  RETURN_IF_ERROR(connection_->CallUnary(Connection::Method("PromoteShapes"), request, response));
  return Promotion{wire::FromWire(response.shape()), wire::FromWire(response.dtype())};
}

absl::StatusOr<FormatAnswer> Client::InferFormat(const FormatQuestion& question) const {
  v1::InferFormatRequest request;
  request.set_query(static_cast<v1::FormatQuery>(question.query));
  *request.mutable_shape() = wire::ToWire(question.shape);
  if (question.dtype) request.set_dtype(wire::ToWire(*question.dtype));
  request.set_format(wire::ToWire(question.format));
  *request.mutable_base_shape() = wire::ToWire(question.base_shape);
  request.set_has_data(question.has_data);
  v1::InferFormatResponse response;
  RETURN_IF_ERROR(connection_->CallUnary(Connection::Method("InferFormat"), request, response));
  FormatAnswer answer;
  answer.base_format = wire::FromWire(response.base_format());
  answer.storage_format = wire::FromWire(response.storage_format());
  if (response.has_storage_shape()) {
    answer.storage_shape = wire::FromWire(response.storage_shape().extents());
  }
  if (response.has_definite_after_reshape()) {
    answer.definite_after_reshape = response.definite_after_reshape();
  }
  return answer;
}

absl::StatusOr<Explanation> Client::Explain(const Source& source,
                                            absl::Span<const Operation> operations) const {
  const Part part = OnlyPart(operations);
  return internal::Explain(*connection_, {{&source, 1}, {&part, 1}});
}

absl::StatusOr<Explanation> Client::ExplainBatch(const Batch& batch) const {
  return internal::Explain(*connection_, {batch.sources, batch.parts, batch.results});
}

absl::StatusOr<Explanation> Client::ExplainMap(const Map& map) const {
  return internal::Explain(*connection_, {.map = &map});
}

absl::StatusOr<Listing> Client::List(const std::string& path, const ListOptions& options) const {
  v1::ListTensorsRequest request;
  request.set_path(path);
  request.set_page_size(INT32_MAX);
  request.set_tensors(options.tensors);
  Listing listing;
  do {
    v1::ListTensorsResponse page;
    RETURN_IF_ERROR(connection_->CallUnary(Connection::Method("ListTensors"), request, page));
    for (const v1::Entry& entry : page.entries()) {
      const StoredInfo stored = wire::FromWire(
          entry.stored(), listing.entries.empty() ? StoredInfo() : listing.entries.back().stored);
      listing.entries.push_back({entry.name(), static_cast<Entry::Kind>(entry.kind()),
                                 entry.byte_count(), wire::FromWire(entry.dtype()),
                                 wire::FromWire(entry.shape()), entry.foreign_dtype(),
                                 entry.source_version(), stored, entry.offset()});
    }
    listing.outside_links += page.outside_links();
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return listing;
}

absl::StatusOr<std::vector<Entry>> Client::ListTensors(const std::string& path) const {
  ASSIGN_OR_RETURN(Listing listing, List(path));
  return std::move(listing.entries);
}

absl::Status Client::CheckHealth() const {
  // These have the wire format of the health protocol's messages. Its own classes would clash with
  // those of a program that links both.
  const google::protobuf::StringValue whole_server;
  google::protobuf::Int32Value state;
  constexpr int kServing = 1;
  RETURN_IF_ERROR(connection_->CallUnary(internal::kHealthCheckMethod, whole_server, state));
  if (state.value() == kServing) return absl::OkStatus();
  return Error(Reason::kDraining, "the server is not serving");
}

}  // namespace restride
