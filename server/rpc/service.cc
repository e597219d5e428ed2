#include "server/rpc/service.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "grpc/grpc.h"
#include "grpcpp/impl/codegen/method_handler.h"
#include "restride/status.h"
#include "server/methods/methods.h"

namespace restride::server {
namespace {

using internal::Error;
using internal::Reason;

constexpr size_t kMaxRequestIdBytes = 128;
constexpr const char* kHugeMessage =
    "a message is far larger than the limit (--max-message-size); TransformUpload takes data in "
    "smaller chunks";

std::string_view Header(const grpc::ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

std::string ShortMessage(const absl::Status& status) {
  constexpr size_t kMaxBytes = 1000;
  return internal::Shortened(std::string(status.message()), kMaxBytes);
}

// Of a verified client certificate: its common name, or else the first of its others.
std::string CertificateName(const grpc::ServerContext& context) {
  const std::shared_ptr<const grpc::AuthContext> peer = context.auth_context();
  if (!peer) return "";
  std::vector<grpc::string_ref> names = peer->FindPropertyValues("x509_common_name");
  if (names.empty()) names = peer->GetPeerIdentity();
  return names.empty() ? "" : std::string(names[0].begin(), names[0].end());
}

}  // namespace

struct Service::Method {
  std::string name() const { return std::strrchr(path, '/') + 1; }

  const char* path;
  absl::Status (*serve)(Call&);
};

// What the log and the metrics say of a finished call.
struct Service::Record {
  absl::Status status = absl::UnknownError("");
  Usage usage;
  int64_t bytes_received = 0;
  int64_t bytes_sent = 0;
  std::string request_id;
  std::string peer;
  std::string client;
  std::string trace_id;
};

// Makes the calls that generated services make, with bytes for messages.
class Service::Handler final : public grpc::internal::MethodHandler {
 public:
  Handler(Service& service, const Method& method) : service_(service), method_(method) {}

  // Reporting would add a seventh to a small call's latency, so a success is answered first.
  // Whoever gets one of our errors can count on finding it in the log.
  void RunHandler(const HandlerParameter& parameter) override {
    Record record;
    const auto handle = [this, &record](Service* service, grpc::ServerContext* context,
                                        Stream* stream) {
      grpc::Status status = service->Handle(method_, *context, *stream, record);
      if (!status.ok()) service->Report(method_, record);
      return status;
    };
    grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, grpc::ByteBuffer>(handle,
                                                                                      &service_)
        .RunHandler(parameter);
    if (record.status.ok()) service_.Report(method_, record);
  }

 private:
  Service& service_;
  const Method& method_;
};

Service::Service(Runtime& runtime, const Tokens& tokens, MessageGuard& guard, const Log& log,
                 Metrics* metrics)
    : runtime_(runtime),
      tokens_(tokens),
      guard_(guard),
      log_(log),
      metrics_(metrics),
      next_request_id_(uint64_t{std::random_device()()} << 32) {
  static constexpr std::array<Method, 13> kMethods = {{
      {"/restride.v1.TensorTransformService/Slice", ServeSlice},
      {"/restride.v1.TensorTransformService/Reverse", ServeReverse},
      {"/restride.v1.TensorTransformService/ReverseSequence", ServeReverseSequence},
      {"/restride.v1.TensorTransformService/PromoteShapes", ServePromoteShapes},
      {"/restride.v1.TensorTransformService/InferFormat", ServeInferFormat},
      {"/restride.v1.TensorTransformService/Transform", ServeTransform},
      {"/restride.v1.TensorTransformService/TransformUpload", ServeTransformUpload},
      {"/restride.v1.TensorTransformService/TransformBatch", ServeTransformBatch},
      {"/restride.v1.TensorTransformService/TransformBatchUpload", ServeTransformBatchUpload},
      {"/restride.v1.TensorTransformService/Explain", ServeExplain},
      {"/restride.v1.TensorTransformService/ListTensors", ServeListTensors},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", ServeReflection},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", ServeReflection},
  }};
  for (const Method& method : kMethods) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        method.path, grpc::internal::RpcMethod::BIDI_STREAMING, new Handler(*this, method)));
    if (metrics_ != nullptr) metrics_->AddMethod(method.name());
  }
}

std::string Service::RequestId(const grpc::ServerContext& context) {
  const std::string_view given = Header(context, wire::kRequestIdKey).substr(0, kMaxRequestIdBytes);
  if (!given.empty() && std::ranges::all_of(given, absl::ascii_isprint)) return std::string(given);
  return absl::StrFormat("%016x", next_request_id_++);
}

absl::Status Service::Admit(const Method& method, const grpc::ServerContext& context, Call& call) {
  const absl::StatusOr<Caller> bearer = tokens_.Check(Header(context, "authorization"));
  // Named even if it is refused, so that the log shows who still has an old token.
  Caller caller = bearer.value_or(Caller());
  if (caller.name.empty() && !runtime_.options.tls_client_ca.empty()) {
    caller.name = CertificateName(context);
  }
  call.set_caller(std::move(caller));
  RETURN_IF_ERROR(bearer.status());
  if (draining_) return Error(Reason::kDraining, "the server is shutting down; try another");
  RETURN_IF_ERROR(call.Enter());
  try {
    return method.serve(call);
  } catch (const std::bad_alloc&) {
    return Error(Reason::kOutOfMemory, "the system has no memory for this call");
  }
}

grpc::Status Service::Handle(const Method& method, grpc::ServerContext& context, Stream& stream,
                             Record& record) {
  Call call(runtime_, context, stream);
  const MessageGuard::Watch watch(
      guard_, call.peer(),
      [&call] { return MessageGuard::Progress{call.bytes_received(), call.awaits_message()}; },
      [&context] {
        grpc_call_cancel_with_status(context.c_call(), GRPC_STATUS_RESOURCE_EXHAUSTED, kHugeMessage,
                                     nullptr);
      });
  absl::Status status = Admit(method, context, call);
  // A call that is cancelled in the queue, or mid-message, first looks like some other failure.
  if (const absl::Status alive = status.ok() ? status : call.CheckAlive(); !alive.ok())
    status = alive;
  if (!status.ok() && watch.stopped()) status = Error(Reason::kLimitExceeded, "%s", kHugeMessage);
  record = {.status = status,
            .usage = call.account().Close(),
            .bytes_received = call.bytes_received(),
            .bytes_sent = call.bytes_sent(),
            .request_id = RequestId(context),
            .peer = call.peer(),
            .client = call.caller().name,
            .trace_id = TraceIdIn(Header(context, "traceparent"))};

  if (const std::string reason = ErrorReason(status); !reason.empty()) {
    context.AddTrailingMetadata(wire::kReasonKey, reason);
  }
  context.AddTrailingMetadata(wire::kRequestIdKey, record.request_id);
  context.AddTrailingMetadata("server-timing", ServerTiming(record.usage));
  return {static_cast<grpc::StatusCode>(status.code()), ShortMessage(status)};
}

void Service::Report(const Method& method, const Record& record) const {
  const std::string name = method.name();
  const absl::Status& status = record.status;
  const Usage& usage = record.usage;
  if (metrics_ != nullptr) {
    metrics_->RecordCall(name, status, usage, record.bytes_received, record.bytes_sent);
  }
  Log::Fields fields = {{"id", record.request_id},
                        {"method", name},
                        {"status", absl::StatusCodeToString(status.code())},
                        {"micros", absl::ToInt64Microseconds(usage.elapsed)},
                        {"received", record.bytes_received},
                        {"sent", record.bytes_sent},
                        {"peer", record.peer},
                        {"read", usage.bytes_read}};
  static constexpr std::array<const char*, kPhaseNames.size()> kPhaseFields = {
      "queued_micros", "reading_micros", "computing_micros", "peer_micros"};
  for (size_t phase = 0; phase < kPhaseFields.size(); ++phase) {
    fields.emplace_back(kPhaseFields[phase], absl::ToInt64Microseconds(usage.phases[phase]));
  }
  const auto add_if_any = [&fields](const char* key, const std::string& text) {
    if (!text.empty()) fields.emplace_back(key, text);
  };
  add_if_any("client", record.client);
  add_if_any("trace_id", record.trace_id);
  add_if_any("sources", usage.sources);
  add_if_any("operations", usage.operations);
  add_if_any("reason", ErrorReason(status));
  if (!status.ok()) fields.emplace_back("message", ShortMessage(status));
  log_.Info("call", fields);
  if (!status.ok()) log_.Flush();
}

}  // namespace restride::server
