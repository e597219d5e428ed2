#include "server/server.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <future>
#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/periodic.h"
#include "server/reloader.h"
#include "server/rpc/endless_calls.h"
#include "server/rpc/service.h"
#include "server/storages.h"
#include "server/transport/connections.h"
#include "server/transport/lingering.h"
#include "server/transport/listener.h"
#include "server/transport/tls.h"
#include "wire/credentials.h"

namespace restride::server {
namespace {

constexpr std::chrono::milliseconds kBetweenLooksAtFiles(500);
// Editors and deployments take a file away for a moment as they replace it.
constexpr int64_t kLooksUntilTokenFileIsGone = 6;

int Milliseconds(absl::Duration time) {
  return static_cast<int>(std::min<int64_t>(absl::ToInt64Milliseconds(time), INT_MAX - 1));
}

// A backstop for what peers send before it is read. Near the quota gRPC narrows its windows, and
// past it resets streams, healthy ones too, so it has to be generous.
int64_t QuotaBytes(const Options& options) {
  return std::max(options.memory_budget / 4 * 3, 8 * options.max_message_size);
}

// A message up to this size is received, so that Call can refuse it with a reason. A larger one
// would endanger the quota.
int LargestMessageReceived(const Options& options) {
  return static_cast<int>(std::min<int64_t>(QuotaBytes(options) / 2, INT_MAX));
}

void Configure(const Options& options, grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(LargestMessageReceived(options));
  // A small compressed message can inflate to any size before anything checks it.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);

  grpc::ResourceQuota quota;
  quota.Resize(QuotaBytes(options));
  // The service's own limit comes first, because this one tells clients not to retry.
  quota.SetMaxThreads((4 * options.max_calls) + 64);
  builder.SetResourceQuota(quota);
  // Idle threads stay for the next calls, or each call would start one.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 4 + options.threads);

  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // Half of the 10 s that clients are promised, because their timers drift.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
  // gRPC makes the first its TCP_USER_TIMEOUT, which drops a peer that reads nothing, and newer
  // versions drop one that leaves a ping unanswered for the second. The watchdog must come first.
  const int patience = Milliseconds(options.stall_timeout + absl::Seconds(20));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patience);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", patience);
  if (options.max_connection_age > absl::ZeroDuration()) {
    // No grace period is set, so an old connection lasts until its calls have finished.
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               Milliseconds(options.max_connection_age));
  }
}

class RunningServer final : public Server {
 public:
  RunningServer(const Options& options, Log log)
      : runtime_(options),
        log_(std::move(log)),
        guard_({.bytes_per_connection = LargestMessageReceived(options),
                .bytes_per_call = 2 * options.max_message_size},
               [](const std::string& peer) {
                 return Connections::OfProcess().BytesReceivedFrom(peer);
               }) {}

  ~RunningServer() override {
    if (grpc_) grpc_->Shutdown(std::chrono::system_clock::now());
  }

  absl::Status Start() {
    const Options& options = runtime_.options;
    if (!options.metrics_listen.empty()) {
      ASSIGN_OR_ANNOTATE(metrics_, Metrics::Serve(options, runtime_.admission, log_),
                         "--metrics-listen");
    }
    ASSIGN_OR_RETURN(storages_, Storages::Open(options, log_, metrics_.get()));
    runtime_.storages = storages_.get();
    if (metrics_ && !options.data_root.empty()) metrics_->SetDataRootReadable(true);
    runtime_.secrets.NoteContents();
    if (!options.token_file.empty()) {
      // A file is empty for a while when it is saved, so that counts as if it were gone.
      const auto read = [&options]() -> absl::StatusOr<std::string> {
        ASSIGN_OR_RETURN(std::string text, wire::ReadTextFile(options.token_file));
        if (text.empty()) return internal::Invalid("the token is missing: the file is empty");
        return text;
      };
      const auto apply = [this](const std::string& text) { return UseTokens(text); };
      ASSIGN_OR_RETURN(token_file_,
                       Reloader::Start("token-file", read, apply, log_, metrics_.get()));
    }
    ASSIGN_OR_RETURN(tls_, Tls::Load(options, log_, metrics_.get()));
    service_ = std::make_unique<Service>(runtime_, tokens_, guard_, log_, metrics_.get());

    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    Configure(options, builder);
    endless_calls_.Track(builder);
    builder.RegisterService(service_.get());
    int port = 0;
    if (!options.listen.empty()) {
      RETURN_IF_ERROR(internal::Annotate(CheckListenAddress(options.listen), "--listen"));
      builder.AddListeningPort(options.listen, tls_->credentials(), &port);
    }
    grpc_ = builder.BuildAndStart();
    if (!grpc_) {
      return internal::Invalid(
          "--listen: cannot listen on %s; it is in use, or is not an address of this machine",
          internal::Quoted(options.listen));
    }
    grpc_->GetHealthCheckService()->SetServingStatus(wire::kServiceName, true);
    address_ = BoundAddress(options.listen, port);
    LogStart();
    // Apart, so that a data root on a mount that hangs holds up no rotation.
    if (!options.data_root.empty()) {
      root_watch_ = RunPeriodically(kBetweenLooksAtFiles, [this] { TieHealthToDataRoot(); });
    }
    secrets_watch_ = RunPeriodically(kBetweenLooksAtFiles, [this] {
      runtime_.secrets.NoteContents();
      if (token_file_) FollowTokenFile(*token_file_);
      tls_->Poll();
    });
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  std::shared_ptr<grpc::Channel> InProcessChannel() override { return grpc_->InProcessChannel({}); }

  void Drain() override {
    log_.Info("draining", {{"calls", runtime_.admission.calls()}});
    grpc_->GetHealthCheckService()->Shutdown();
    absl::SleepFor(runtime_.options.shutdown_delay);
    service_->BeginDraining();
    const auto deadline = absl::ToChronoTime(absl::Now() + runtime_.options.shutdown_grace);
    const auto shutdown = std::async(std::launch::async, [&] { grpc_->Shutdown(deadline); });
    // The first wait lets the watchers hear that the server is not serving.
    while (shutdown.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
      endless_calls_.CancelAll();
    }
    Lingering::OfProcess().WaitForPeers(deadline - std::chrono::system_clock::now());
    log_.Info("stopped");
    log_.Flush();
  }

 private:
  absl::Status UseTokens(const std::string& text) {
    ASSIGN_OR_RETURN(const Tokens::Summary summary, tokens_.Set(text));
    log_.Info("tokens", {{"count", summary.tokens}, {"without_folder", summary.without_folder}});
    if (summary.looks_like_comment) {
      log_.Warning("the token file is one word that starts with #, and that word is the token");
    }
    return absl::OkStatus();
  }

  void FollowTokenFile(Reloader& file) {
    file.Poll();
    if (file.polls_unreadable() != kLooksUntilTokenFileIsGone) return;
    tokens_.RevokeAll();
    log_.Warning("the token file is gone, empty or unreadable, so no call can pass");
  }

  void TieHealthToDataRoot() {
    const std::optional<absl::Status> status = storages_->Poll();
    if (!status || std::exchange(root_present_, status->ok()) == status->ok()) return;
    if (metrics_) metrics_->SetDataRootReadable(root_present_);
    if (root_present_) {
      log_.Info("the data root is back");
    } else {
      log_.Warning("the data root is away", {{"cause", std::string(status->message())}});
    }
    grpc_->GetHealthCheckService()->SetServingStatus(root_present_);
  }

  void LogStart() const {
    const Options& options = runtime_.options;
    if (!address_.empty() && options.tls_cert.empty() && !IsLocalAddress(address_)) {
      log_.Warning("other machines can connect, and without TLS all traffic is in the clear");
    }
    Log::Fields fields = {{"address", address_},
                          {"version", RESTRIDE_VERSION},
                          {"threads", options.threads},
                          {"memory_budget", options.memory_budget}};
    if (metrics_) fields.emplace_back("metrics", metrics_->address());
    log_.Info("listening", fields);
  }

  Runtime runtime_;
  const Log log_;
  MessageGuard guard_;
  std::unique_ptr<Metrics> metrics_;
  std::unique_ptr<Storages> storages_;
  Tokens tokens_;
  std::optional<Reloader> token_file_;
  std::unique_ptr<Tls> tls_;
  std::unique_ptr<Service> service_;
  EndlessCalls endless_calls_;
  std::unique_ptr<grpc::Server> grpc_;
  std::string address_;
  bool root_present_ = true;
  std::jthread root_watch_;     // owns root_present_
  std::jthread secrets_watch_;  // owns token_file_ and tls_, once it runs
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, const Log& log) {
  auto server = std::make_unique<RunningServer>(options, log);
  RETURN_IF_ERROR(server->Start());
  return server;
}

}  // namespace restride::server
