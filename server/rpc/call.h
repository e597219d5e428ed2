#ifndef RESTRIDE_SERVER_RPC_CALL_H_
#define RESTRIDE_SERVER_RPC_CALL_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/stop_token.h"
#include "google/protobuf/message.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/sync_stream.h"
#include "server/admission/reservation.h"
#include "server/rpc/runtime.h"
#include "server/rpc/tokens.h"
#include "server/telemetry/account.h"
#include "server/telemetry/metered_storage.h"
#include "wire/frames.h"

namespace restride::server {

using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// One RPC, on its own thread: its messages, its share of memory and its place under the watchdog.
// A handler reads the request, commits to memory if it needs any, and writes.
class Call {
 public:
  Call(Runtime& runtime, grpc::ServerContext& context, Stream& stream);

  Runtime& runtime() const { return runtime_; }
  const std::string& peer() const { return peer_; }
  Account& account() { return account_; }
  Reservation& memory() { return memory_; }

  // Before the handler runs, in this order.
  void set_caller(Caller caller) { caller_ = std::move(caller); }
  absl::Status Enter();
  const Caller& caller() const { return caller_; }

  // The caller's files, in the folder that was the data root when the call first asked. Storage may
  // be slow, so the call gives up its reading slot for memory.
  absl::StatusOr<const internal::Storage*> OpenStorage();

  // Both read the first message, in a reading slot that lasts until the call has memory or writes.
  absl::Status ReadRequest(google::protobuf::Message& request);
  absl::StatusOr<wire::Chunk> ReadUploadHeader(const google::protobuf::Descriptor& type,
                                               google::protobuf::Message& header);

  // A later message, checked against `type`. Absent once the client has closed its side.
  absl::StatusOr<std::optional<grpc::ByteBuffer>> ReadNext(
      const google::protobuf::Descriptor& type);

  // For planning: grows the reservation, and fails once the call is stopped.
  absl::Status Hold(int64_t bytes);

  void SendInitialMetadata() { stream_.SendInitialMetadata(); }
  absl::Status Write(const grpc::ByteBuffer& message, bool last);
  absl::Status Reply(const google::protobuf::Message& response) {
    return Write(wire::Encode(response), true);
  }

  // Does `work`, which may read but not write. If that takes long, another thread sends messages
  // from `filler` meanwhile, so that no proxy takes the call for idle.
  absl::Status WithHeartbeat(absl::FunctionRef<grpc::ByteBuffer()> filler,
                             absl::FunctionRef<absl::Status()> work);

  // Fails once the call has been cancelled or has passed its deadline.
  absl::Status CheckAlive() const;

  // The same for loops. Alone among the methods, these three may be used from any thread.
  const internal::StopToken& stop() const { return stop_; }
  bool awaits_message() const { return awaits_message_; }
  int64_t bytes_received() const { return bytes_received_; }
  int64_t bytes_sent() const { return bytes_sent_; }

 private:
  // Returns what decoding the message may take, or nothing at the end of the stream.
  absl::StatusOr<std::optional<int64_t>> Receive(const google::protobuf::Descriptor& type,
                                                 Permit* slot, grpc::ByteBuffer& message);
  absl::StatusOr<grpc::ByteBuffer> ReadFirst(const google::protobuf::Descriptor& type);
  std::string ClientKey() const;
  absl::Status Interruption() const;

  Runtime& runtime_;
  grpc::ServerContext& context_;
  Stream& stream_;
  const std::string peer_;  // the context of a cancelled call no longer has one
  Account account_;
  Caller caller_;
  std::optional<MeteredStorage> storage_;
  const internal::StopToken stop_{[this] { return CheckAlive(); }};
  Ticket ticket_{};
  Permit entry_;
  Reservation memory_;
  Permit slot_;  // while the first message is read
  Watchdog::Watch watch_;
  std::atomic<int64_t> bytes_received_ = 0;
  std::atomic<bool> awaits_message_ = false;
  int64_t bytes_sent_ = 0;
  Watchdog::Clock::time_point silent_since_ = Watchdog::Clock::now();
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_RPC_CALL_H_
