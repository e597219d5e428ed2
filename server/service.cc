#include "server/service.h"

#include <algorithm>
#include <array>
#include <new>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "grpcpp/impl/codegen/method_handler.h"
#include "restride/status.h"
#include "server/methods.h"
#include "tensor/errors.h"

namespace restride::server {
namespace {

using internal::Error;
using internal::Reason;

constexpr size_t kMaxRequestIdBytes = 128;

std::string_view Header(const grpc::ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

std::string ShortMessage(const absl::Status& status) {
  constexpr size_t kMaxBytes = 1000;
  return internal::Shortened(std::string(status.message()), kMaxBytes);
}

}  // namespace

struct Service::Method {
  const char* path;
  absl::Status (*serve)(Call&);
};

Service::Service(Runtime& runtime, TokenCheck token, const Log& log, Metrics* metrics)
    : runtime_(runtime),
      token_(token),
      log_(log),
      metrics_(metrics),
      next_request_id_(uint64_t{std::random_device()()} << 32) {
  static constexpr std::array<Method, 11> kMethods = {{
      {"/restride.v1.TensorTransformService/Slice", ServeSlice},
      {"/restride.v1.TensorTransformService/Reverse", ServeReverse},
      {"/restride.v1.TensorTransformService/ReverseSequence", ServeReverseSequence},
      {"/restride.v1.TensorTransformService/PromoteShapes", ServePromoteShapes},
      {"/restride.v1.TensorTransformService/InferFormat", ServeInferFormat},
      {"/restride.v1.TensorTransformService/Transform", ServeTransform},
      {"/restride.v1.TensorTransformService/TransformUpload", ServeTransformUpload},
      {"/restride.v1.TensorTransformService/Explain", ServeExplain},
      {"/restride.v1.TensorTransformService/ListTensors", ServeListTensors},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", ServeReflection},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", ServeReflection},
  }};
  // These are the calls that generated services make, with bytes for messages.
  using Handler = grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, grpc::ByteBuffer>;
  for (const Method& method : kMethods) {
    const auto handle = [&method](Service* self, grpc::ServerContext* context, Stream* stream) {
      return self->Handle(method, *context, *stream);
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        method.path, grpc::internal::RpcMethod::BIDI_STREAMING, new Handler(handle, this)));
  }
}

std::string Service::RequestId(const grpc::ServerContext& context) {
  const std::string_view given = Header(context, wire::kRequestIdKey).substr(0, kMaxRequestIdBytes);
  if (!given.empty() && std::ranges::all_of(given, absl::ascii_isprint)) return std::string(given);
  return absl::StrFormat("%016x", next_request_id_++);
}

absl::Status Service::Admit(const Method& method, const grpc::ServerContext& context, Call& call) {
  RETURN_IF_ERROR(token_.Check(Header(context, "authorization")));
  ASSIGN_OR_RETURN(const Permit entry, runtime_.admission.Enter());
  if (draining_) return Error(Reason::kDraining, "the server is shutting down; try another");
  try {
    return method.serve(call);
  } catch (const std::bad_alloc&) {
    return Error(Reason::kOutOfMemory, "the system has no memory for this call");
  }
}

grpc::Status Service::Handle(const Method& method, grpc::ServerContext& context, Stream& stream) {
  const absl::Time start = absl::Now();
  Call call(runtime_, context, stream);
  absl::Status status = Admit(method, context, call);
  // A call that is cancelled in the queue, or mid-message, first looks like some other failure.
  if (const absl::Status alive = status.ok() ? status : call.CheckAlive(); !alive.ok())
    status = alive;
  const absl::Duration elapsed = absl::Now() - start;

  const std::string_view path = method.path;
  const std::string name(path.substr(path.rfind('/') + 1));
  const std::string request_id = RequestId(context);
  const std::string message = ShortMessage(status);
  Log::Fields fields = {{"id", request_id},
                        {"method", name},
                        {"status", absl::StatusCodeToString(status.code())},
                        {"micros", absl::ToInt64Microseconds(elapsed)},
                        {"received", call.bytes_received()},
                        {"sent", call.bytes_sent()},
                        {"peer", call.peer()}};
  if (const std::string reason = ErrorReason(status); !reason.empty()) {
    context.AddTrailingMetadata(wire::kReasonKey, reason);
    fields.emplace_back("reason", reason);
  }
  if (!status.ok()) fields.emplace_back("message", message);
  context.AddTrailingMetadata(wire::kRequestIdKey, request_id);
  log_.Info("call", fields);
  if (metrics_ != nullptr) {
    metrics_->RecordCall(name, status.code(), elapsed, call.bytes_received(), call.bytes_sent());
  }
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

}  // namespace restride::server
