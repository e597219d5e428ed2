#ifndef RESTRIDE_CLIENT_CPP_EXCHANGE_H_
#define RESTRIDE_CLIENT_CPP_EXCHANGE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/byte_buffer.h"

namespace restride::internal {

inline constexpr const char* kHealthCheckMethod = "/grpc.health.v1.Health/Check";

// What one attempt at a call sends, and what it does with the replies.
struct Exchange {
  std::string method;  // the full path
  grpc::ByteBuffer request;
  std::function<absl::Status(grpc::ByteBuffer&)> on_reply;
  // For an upload: the messages that follow once the server has admitted it, and then nothing.
  std::function<absl::StatusOr<std::optional<grpc::ByteBuffer>>()> next_chunk{};
  // Whether some bytes of the result have come.
  std::function<bool()> got_data = [] { return false; };
};

struct Outcome {
  enum class End : uint8_t { kGrpc, kCaller /* on_reply or next_chunk */, kSilence };

  absl::Status status;
  End ended_by = End::kGrpc;
  int replies = 0;
};

// Asked a few times a second while nothing is sent or received, with how long that has been.
using GiveUp = absl::FunctionRef<bool(absl::Duration silence)>;

// Writes and reads at once, on the calling thread.
Outcome RunExchange(const std::shared_ptr<grpc::Channel>& channel, grpc::ClientContext& context,
                    const Exchange& exchange, GiveUp give_up);

// One health check, with no headers and no retry. It is OK for any reply.
absl::Status CheckHealthOnce(const std::shared_ptr<grpc::Channel>& channel, absl::Duration timeout);

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_EXCHANGE_H_
