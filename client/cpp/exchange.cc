#include "client/cpp/exchange.h"

#include <cstdint>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "google/protobuf/empty.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "wire/frames.h"

namespace restride::internal {
namespace {

constexpr absl::Duration kBetweenQuestions = absl::Milliseconds(200);

class Exchanger {
 public:
  Exchanger(const std::shared_ptr<grpc::Channel>& channel, grpc::ClientContext& context,
            const Exchange& exchange, GiveUp give_up)
      : context_(context),
        exchange_(exchange),
        give_up_(give_up),
        stream_(grpc::GenericStub(channel).PrepareCall(&context, exchange.method, &queue_)) {}

  Outcome Run() {
    // The headers leave with the first message, so starting completes nothing.
    context_.set_initial_metadata_corked(true);
    stream_->StartCall(nullptr);
    if (exchange_.next_chunk) {
      stream_->Write(exchange_.request, Expect(written_));
      stream_->ReadInitialMetadata(Expect(admitted_));
    } else {
      stream_->WriteLast(exchange_.request, {}, Expect(closed_));
      stream_->Read(&reply_, Expect(read_));
    }
    Pump();
    grpc::Status status;
    stream_->Finish(&status, Expect(closed_));
    Pump();
    if (!aborted()) outcome_.status = FromGrpc(status);
    return outcome_;
  }

 private:
  // The tag of an operation points at the member that handles its end.
  using Handler = void (Exchanger::*)(bool ok);

  void* Expect(Handler& handler) {
    ++pending_;
    return static_cast<void*>(&handler);
  }

  void Pump() {
    void* tag = nullptr;
    bool ok = false;
    absl::Time heard = absl::Now();
    for (bool giving_up = false; pending_ > 0;) {
      // An answer may have come while the caller made up its mind.
      const absl::Time until = absl::Now() + (giving_up ? absl::ZeroDuration() : kBetweenQuestions);
      if (queue_.AsyncNext(&tag, &ok, absl::ToChronoTime(until)) ==
          grpc::CompletionQueue::GOT_EVENT) {
        --pending_;
        (this->**static_cast<Handler*>(tag))(ok);
        heard = absl::Now();
        giving_up = false;
      } else if (std::exchange(giving_up, false)) {
        Abort(absl::UnavailableError("it has stopped answering"), Outcome::End::kSilence);
      } else {
        giving_up = !aborted() && give_up_(absl::Now() - heard);
      }
    }
  }

  void OnAdmitted(bool ok) {
    if (!ok) return;
    stream_->Read(&reply_, Expect(read_));
    OnWritten(true);
  }

  void OnWritten(bool ok) {
    // The first chunk waits for two things: the header to leave, and the server to admit it.
    if (!ok || --first_chunk_waits_ > 0 || aborted()) return;
    const auto chunk = exchange_.next_chunk();
    if (!chunk.ok()) return Abort(chunk.status());
    if (const std::optional<grpc::ByteBuffer>& message = *chunk) {
      stream_->Write(*message, Expect(written_));
    } else {
      stream_->WritesDone(Expect(closed_));
    }
  }

  void OnRead(bool ok) {
    if (!ok || aborted()) return;
    ++outcome_.replies;
    const absl::Status status = exchange_.on_reply(reply_);
    if (!status.ok()) return Abort(status);
    reply_.Clear();
    stream_->Read(&reply_, Expect(read_));
  }

  void OnClosed(bool /*ok*/) {}

  bool aborted() const { return outcome_.ended_by != Outcome::End::kGrpc; }

  void Abort(const absl::Status& status, Outcome::End cause = Outcome::End::kCaller) {
    outcome_.status = status;
    outcome_.ended_by = cause;
    context_.TryCancel();
  }

  absl::Status FromGrpc(const grpc::Status& status) const {
    absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
    if (result.ok()) return result;
    return WithRequestId(WithReason(result, Trailer(wire::kReasonKey)),
                         Trailer(wire::kRequestIdKey));
  }

  std::string_view Trailer(const char* key) const {
    const auto& trailers = context_.GetServerTrailingMetadata();
    const auto found = trailers.find(key);
    if (found == trailers.end()) return {};
    return {found->second.data(), found->second.size()};
  }

  grpc::ClientContext& context_;
  const Exchange& exchange_;
  const GiveUp give_up_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer reply_;
  Outcome outcome_;
  int pending_ = 0;
  int64_t first_chunk_waits_ = 2;
  Handler admitted_ = &Exchanger::OnAdmitted;
  Handler written_ = &Exchanger::OnWritten;
  Handler read_ = &Exchanger::OnRead;
  Handler closed_ = &Exchanger::OnClosed;
};

}  // namespace

Outcome RunExchange(const std::shared_ptr<grpc::Channel>& channel, grpc::ClientContext& context,
                    const Exchange& exchange, GiveUp give_up) {
  return Exchanger(channel, context, exchange, give_up).Run();
}

absl::Status CheckHealthOnce(const std::shared_ptr<grpc::Channel>& channel,
                             absl::Duration timeout) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  const Exchange check{kHealthCheckMethod, wire::Encode(google::protobuf::Empty()),
                       [](grpc::ByteBuffer&) { return absl::OkStatus(); }};
  return RunExchange(channel, context, check, [](absl::Duration) { return false; }).status;
}

}  // namespace restride::internal
