#include "client/cpp/connection.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "wire/credentials.h"
#include "wire/frames.h"

namespace restride::internal {
namespace {

constexpr int64_t kMaxIdleBytes = 8 << 20;
constexpr absl::Duration kFirstBackoff = absl::Milliseconds(20);
constexpr absl::Duration kMaxBackoff = absl::Seconds(1);
constexpr int kTriesWithoutReason = 5;
constexpr int kMaxStorageTimeouts = 3;
constexpr absl::Duration kSilenceBeforeChecks = absl::Seconds(1);
constexpr absl::Duration kFirstPatience = absl::Seconds(3);

// A status without a reason is not the service's, but these can come from a proxy, a broken
// connection or an eviction.
bool MayBeTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) || absl::IsInternal(status) ||
         absl::IsUnknown(status) || absl::IsResourceExhausted(status);
}

Metadata Merged(Metadata headers, const Metadata& more) {
  for (const auto& [name, value] : more) headers[absl::AsciiStrToLower(name)] = value;
  return headers;
}

Metadata HeadersOf(const ClientOptions& options) {
  Metadata headers = Merged({}, options.metadata);
  if (!options.token.empty()) headers["authorization"] = "Bearer " + options.token;
  return headers;
}

// gRPC aborts the process for a bad one.
absl::Status CheckHeader(const std::string& name, const std::string& value) {
  if (name.empty() || name.starts_with("grpc-") || name.ends_with("-bin") ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
    return Invalid(
        "the header name %s must be letters, digits, '-', '_' and '.', and neither start with "
        "grpc- nor end with -bin",
        Quoted(name));
  }
  if (std::ranges::all_of(value, absl::ascii_isprint)) return absl::OkStatus();
  return Invalid("the value of the header %s must be printable ASCII", Quoted(name));
}

// The rules of docs/protocol.md, for one call.
class RetryPolicy {
 public:
  explicit RetryPolicy(absl::Duration connect_timeout) : connect_timeout_(connect_timeout) {}

  // The time until the next attempt, or nothing to give up.
  std::optional<absl::Duration> PauseAfter(const absl::Status& failure, bool got_data) {
    const std::string reason = ErrorReason(failure);
    const bool explained = !reason.empty();
    if (got_data) {
      backoff_ = kFirstBackoff;
      storage_timeouts_ = 0;
    }
    if (reason == "STORAGE_TIMEOUT" && ++storage_timeouts_ == kMaxStorageTimeouts) {
      return std::nullopt;
    }
    if (got_data || explained) unexplained_ = 0;
    if (unexplained_ == 0) silent_since_ = absl::Now();
    if (!explained) {
      const bool patient =
          absl::IsUnavailable(failure) && absl::Now() - silent_since_ < connect_timeout_;
      const bool exhausted = ++unexplained_ >= kTriesWithoutReason && !patient;
      if (exhausted || !MayBeTransient(failure)) return std::nullopt;
    }
    thread_local std::minstd_rand random(std::random_device{}());
    return std::exchange(backoff_, std::min(2 * backoff_, kMaxBackoff)) *
           std::uniform_real_distribution(0.5, 1.0)(random);
  }

 private:
  const absl::Duration connect_timeout_;
  absl::Duration backoff_ = kFirstBackoff;
  int unexplained_ = 0;  // failures without a reason, since the service last answered
  absl::Time silent_since_;
  int storage_timeouts_ = 0;  // since data last came
};

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const std::string& addresses,
                                                             const ClientOptions& options) {
  if (!options.token.empty()) RETURN_IF_ERROR(wire::CheckToken(options.token));
  ASSIGN_OR_RETURN(std::shared_ptr<Replicas> replicas, Replicas::Open(addresses, options));
  auto connection = std::make_shared<Connection>(std::move(replicas), options,
                                                 CheckSafeForToken(addresses, options));
  RETURN_IF_ERROR(connection->CheckTokenMayBeSent());
  return connection;
}

Connection::Connection(std::shared_ptr<Replicas> replicas, ClientOptions options,
                       absl::Status token_refusal)
    : replicas_(std::move(replicas)),
      options_(std::move(options)),
      headers_(HeadersOf(options_)),
      token_refusal_(std::move(token_refusal)),
      buffers_(std::make_shared<BufferPool>(kMaxIdleBytes, INT64_MAX)) {}

Connection::Connection(const Connection& shared, const Metadata& more)
    : replicas_(shared.replicas_),
      options_(shared.options_),
      headers_(Merged(shared.headers_, more)),
      token_refusal_(shared.token_refusal_),
      buffers_(shared.buffers_) {}

absl::Status Connection::CheckTokenMayBeSent() const {
  return headers_.contains("authorization") ? token_refusal_ : absl::OkStatus();
}

std::string Connection::Method(const std::string& name) {
  return absl::StrFormat("/%s/%s", wire::kServiceName, name);
}

absl::Status Connection::Call(absl::FunctionRef<absl::StatusOr<Exchange>()> prepare) const {
  for (const auto& [name, value] : headers_) RETURN_IF_ERROR(CheckHeader(name, value));
  RETURN_IF_ERROR(CheckTokenMayBeSent());
  const absl::Time deadline = absl::Now() + options_.timeout;
  RetryPolicy policy(options_.connect_timeout);
  absl::Duration patience = kFirstPatience;
  while (true) {
    ASSIGN_OR_RETURN(const Exchange exchange, prepare());
    const std::shared_ptr<Replicas::Link> link = replicas_->Next();
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(deadline));
    for (const auto& [name, value] : headers_) context.AddMetadata(name, value);
    const absl::Time start = absl::Now();
    const Outcome outcome =
        RunExchange(link->channel, context, exchange, [&](absl::Duration silence) {
          return silence >= kSilenceBeforeChecks && replicas_->HasBetterThan(*link, deadline) &&
                 silence >= patience;
        });
    absl::Status status = outcome.status;
    const bool explained = !ErrorReason(status).empty();
    if (status.ok() || outcome.ended_by == Outcome::End::kCaller ||
        (explained && !absl::IsUnavailable(status))) {
      return status;
    }
    // On a link that is too slow for a health check, some attempt must run to its end.
    if (outcome.ended_by == Outcome::End::kSilence) patience *= 2;
    // The timeout may be too short for any health check.
    if (absl::IsDeadlineExceeded(status) && outcome.replies == 0) replicas_->Reconnect(*link);
    if (absl::IsUnavailable(status) && !explained && outcome.replies == 0) {
      replicas_->LookUpAgain(*link, absl::Now() - start);
    }
    replicas_->PassOver(*link);
    if (!link->address.empty()) status = Annotate(status, "server " + link->address);
    const std::optional<absl::Duration> pause = policy.PauseAfter(status, exchange.got_data());
    if (!pause) return status;
    absl::SleepFor(std::min(*pause, deadline - absl::Now()));
    if (absl::Now() >= deadline) {
      const std::string message =
          absl::StrFormat("the deadline passed; last, %s", status.message());
      return WithRequestId(absl::DeadlineExceededError(message), ErrorRequestId(status));
    }
  }
}

absl::Status Connection::CallUnary(const std::string& method,
                                   const google::protobuf::Message& request,
                                   google::protobuf::Message& response) const {
  bool replied = false;
  const auto on_reply = [&](grpc::ByteBuffer& reply) {
    replied = true;
    return wire::Decode(reply, response);
  };
  RETURN_IF_ERROR(Call([&] { return Exchange{method, wire::Encode(request), on_reply}; }));
  return replied ? absl::OkStatus() : absl::DataLossError("the server sent no reply");
}

}  // namespace restride::internal
