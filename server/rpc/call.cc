#include "server/rpc/call.h"

#include <chrono>
#include <new>
#include <utility>

#include "base/errors.h"
#include "grpc/grpc_security.h"
#include "server/storages.h"

namespace restride::server {
namespace {

using google::protobuf::Descriptor;

constexpr int64_t kCoveredAtFirstBytes = 64 << 10;  // enough to open most files

// A last message up to this size travels with the status. gRPC sends those after the handler has
// returned, out of the watchdog's sight, so it must fit the smallest flow-control window.
constexpr int64_t kMaxCoalescedBytes = 32 << 10;

}  // namespace

Call::Call(Runtime& runtime, grpc::ServerContext& context, Stream& stream)
    : runtime_(runtime),
      context_(context),
      stream_(stream),
      peer_(context.peer()),
      memory_(runtime.admission, account_, [&context] { return context.IsCancelled(); }),
      watch_(runtime.watchdog, [&context] { context.TryCancel(); }) {}

std::string Call::ClientKey() const {
  if (!caller_.name.empty()) return "name " + caller_.name;
  if (!peer_.starts_with("unix")) return peer_;
  // All peers of a Unix socket have one address, but each connection has a context of its own.
  grpc_auth_context* const connection = grpc_call_auth_context(context_.c_call());
  grpc_auth_context_release(connection);
  return absl::StrFormat("%p", connection);
}

absl::Status Call::Enter() {
  const Account::Timer timer(account_, Phase::kQueued);
  ticket_ = runtime_.admission.TicketFor(ClientKey());
  ASSIGN_OR_RETURN(entry_,
                   runtime_.admission.Enter(ticket_, [this] { return context_.IsCancelled(); }));
  return absl::OkStatus();
}

absl::StatusOr<const internal::Storage*> Call::OpenStorage() {
  if (storage_) return &*storage_;
  RETURN_IF_ERROR(memory_.Grow(0, kCoveredAtFirstBytes));
  const Account::Timer timer(account_, Phase::kReading);
  const internal::Waiter waiter{&stop_, runtime_.options.storage_timeout, ticket_.client};
  return &storage_.emplace(runtime_.storages->ForCall(waiter, caller_.folder), runtime_.secrets,
                           account_);
}

absl::StatusOr<std::optional<int64_t>> Call::Receive(const Descriptor& type, Permit* slot,
                                                     grpc::ByteBuffer& message) {
  watch_.BeginWait(slot, ticket_);
  awaits_message_ = true;
  const bool received = account_.During(Phase::kPeer, [&] { return stream_.Read(&message); });
  awaits_message_ = false;
  const int64_t size = received ? static_cast<int64_t>(message.Length()) : 0;
  watch_.EndWait(size);
  if (!received) {
    RETURN_IF_ERROR(CheckAlive());
    return std::nullopt;
  }
  bytes_received_ += size;
  if (size > runtime_.options.max_message_size) {
    return internal::Error(internal::Reason::kLimitExceeded,
                           "a message has %d bytes; the limit is %d (--max-message-size), sequence "
                           "lengths included; TransformUpload takes data in smaller chunks",
                           size, runtime_.options.max_message_size);
  }
  return wire::Scan(message, type);
}

absl::StatusOr<grpc::ByteBuffer> Call::ReadFirst(const Descriptor& type) {
  const auto take_slot = [this] {
    return runtime_.admission.TakeReadingSlot(ticket_, [this] { return context_.IsCancelled(); });
  };
  ASSIGN_OR_RETURN(slot_, account_.During(Phase::kQueued, take_slot));
  grpc::ByteBuffer message;
  const absl::StatusOr<std::optional<int64_t>> received = Receive(type, &slot_, message);
  if (bytes_received_ > 0)
    runtime_.admission.RecordRequest(ticket_, bytes_received_);  // a bad one too
  ASSIGN_OR_RETURN(const std::optional<int64_t> decoded_bytes, received);
  if (!decoded_bytes) return internal::Invalid("the call ended without a %s", type.name());
  memory_.Begin(ticket_, std::move(slot_), bytes_received_);
  RETURN_IF_ERROR(Hold(*decoded_bytes));
  return message;
}

absl::Status Call::Hold(int64_t bytes) {
  if (bytes > 0) RETURN_IF_ERROR(memory_.Grow(bytes));
  return stop_.Check();
}

absl::Status Call::ReadRequest(google::protobuf::Message& request) {
  ASSIGN_OR_RETURN(grpc::ByteBuffer message, ReadFirst(*request.GetDescriptor()));
  return wire::Decode(message, request);
}

absl::StatusOr<wire::Chunk> Call::ReadUploadHeader(const Descriptor& type,
                                                   google::protobuf::Message& header) {
  ASSIGN_OR_RETURN(grpc::ByteBuffer message, ReadFirst(type));
  ASSIGN_OR_RETURN(wire::Chunk chunk, wire::Chunk::Split(message));
  const std::optional<std::string> encoded = std::exchange(chunk.header(), std::nullopt);
  if (!encoded) return internal::Invalid("header is absent; it must come before any data");
  if (!header.ParseFromString(*encoded))
    return internal::Invalid("header has text that is not UTF-8");
  return chunk;
}

absl::StatusOr<std::optional<grpc::ByteBuffer>> Call::ReadNext(const Descriptor& type) {
  grpc::ByteBuffer message;
  ASSIGN_OR_RETURN(const std::optional<int64_t> scanned, Receive(type, nullptr, message));
  if (!scanned) return std::nullopt;
  return message;
}

absl::Status Call::Write(const grpc::ByteBuffer& message, bool last) {
  memory_.EndUnlessCommitted();
  const auto size = static_cast<int64_t>(message.Length());
  grpc::WriteOptions options;
  if (last && size <= kMaxCoalescedBytes && bytes_sent_ == 0) options.set_last_message();
  watch_.BeginWait();
  const bool sent = account_.During(Phase::kPeer, [&] { return stream_.Write(message, options); });
  watch_.EndWait(size);
  if (!sent) return Interruption();
  bytes_sent_ += size;
  silent_since_ = Watchdog::Clock::now();
  return absl::OkStatus();
}

absl::Status Call::WithHeartbeat(absl::FunctionRef<grpc::ByteBuffer()> filler,
                                 absl::FunctionRef<absl::Status()> work) {
  const Watchdog::Heartbeat heartbeat(watch_, silent_since_, [this, &filler] {
    try {
      const grpc::ByteBuffer message = filler();
      // If this fails the call is over, which the work learns from its stop token.
      if (stream_.Write(message)) bytes_sent_ += static_cast<int64_t>(message.Length());
      silent_since_ = Watchdog::Clock::now();
    } catch (const std::bad_alloc&) {
      context_.TryCancel();
    }
  });
  return work();
}

absl::Status Call::CheckAlive() const {
  const bool over =
      context_.IsCancelled() || std::chrono::system_clock::now() >= context_.deadline();
  return over ? Interruption() : absl::OkStatus();
}

absl::Status Call::Interruption() const {
  if (watch_.evicted()) return absl::CancelledError("evicted: the peer stalled (--stall-timeout)");
  if (std::chrono::system_clock::now() >= context_.deadline()) {
    return absl::DeadlineExceededError("the deadline passed");
  }
  return absl::CancelledError("the call was cancelled");
}

}  // namespace restride::server
