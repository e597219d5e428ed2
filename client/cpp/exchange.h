#ifndef RESTRIDE_CLIENT_CPP_EXCHANGE_H_
#define RESTRIDE_CLIENT_CPP_EXCHANGE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/byte_buffer.h"

namespace restride::internal {

// What one attempt at a call sends, and what it does with the replies.
struct Exchange {
  std::string method;  // the full path
  grpc::ByteBuffer request;
  std::function<absl::Status(grpc::ByteBuffer&)> on_reply;
  // For an upload: the messages that follow once the server has admitted it, and then nothing.
  std::function<absl::StatusOr<std::optional<grpc::ByteBuffer>>()> next_chunk{};
};

struct Outcome {
  absl::Status status;
  bool is_local = false;  // the status came from one of the functions above
  bool answered = false;  // the server admitted the call or replied
  int replies = 0;
};

// Writes and reads at once, on the calling thread.
Outcome RunExchange(const std::shared_ptr<grpc::Channel>& channel, grpc::ClientContext& context,
                    const Exchange& exchange);

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_EXCHANGE_H_
