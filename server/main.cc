#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "base/units.h"
#include "s3/bucket.h"
#include "server/server.h"
#include "server/storages.h"
#include "server/telemetry/library_logs.h"
#include "server/telemetry/log.h"
#include "server/transport/connections.h"

namespace restride::server {
namespace {

template <typename T>
T OrUsageError(const std::string& flag, const absl::StatusOr<T>& parsed) {
  if (!parsed.ok()) throw CLI::ValidationError(flag, std::string(parsed.status().message()));
  return *parsed;
}

void AddSize(CLI::App& app, const std::string& flag, int64_t& size, const std::string& least,
             const std::string& help) {
  const auto set = [&size, flag, least](const std::string& text) {
    size = OrUsageError(flag, internal::ParseSize(text));
    if (size < *internal::ParseSize(least)) {
      throw CLI::ValidationError(flag, text + " is below the least size, " + least);
    }
  };
  app.add_option_function<std::string>(flag, set, help)->type_name("SIZE");
}

void AddTime(CLI::App& app, const std::string& flag, absl::Duration& time,
             const std::string& help) {
  const auto set = [&time, flag](const std::string& text) {
    time = OrUsageError(flag, internal::ParseDuration(text));
  };
  app.add_option_function<std::string>(flag, set, help)
      ->type_name("TIME")
      ->default_str(absl::FormatDuration(time));
}

// As an unset shell variable leaves it, a protection must not pass for one that is turned off.
void RefuseEmpty(const CLI::Option& flag) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  const bool given = flag.count() > 0 || std::getenv(flag.get_envname().c_str()) != nullptr;
  if (!given || !flag.as<std::string>().empty()) return;
  throw CLI::ValidationError(flag.get_name() + " (" + flag.get_envname() + ")",
                             "the value is empty; give one, or leave the setting out");
}

void CheckDataRoot(const Options& options) {
  if (const absl::Status status = CheckPathOrBucket(options.data_root); !status.ok()) {
    throw CLI::ValidationError("--data-root", std::string(status.message()));
  }
  if (options.s3_anonymous && options.s3_instance_credentials) {
    throw CLI::ValidationError("--s3-anonymous",
                               "it uses no credentials, so leave out --s3-instance-credentials");
  }
  if ((options.s3_anonymous || options.s3_instance_credentials) &&
      !internal::Bucket::IsAddress(options.data_root)) {
    throw CLI::ValidationError(
        options.s3_anonymous ? "--s3-anonymous" : "--s3-instance-credentials",
        "it is for a bucket; give --data-root s3://BUCKET/PREFIX, or leave the setting out");
  }
}

void AddFlags(CLI::App& app, Options& options) {
  app.option_defaults()->always_capture_default();
  app.add_option("--listen", options.listen, "HOST:PORT or unix:PATH; port 0 takes a free one");
  app.add_option("--data-root", options.data_root,
                 "The directory, or s3://BUCKET/PREFIX, whose files clients may read");
  app.add_flag("--s3-anonymous", options.s3_anonymous, "Read a public bucket, without credentials");
  app.add_flag("--s3-instance-credentials", options.s3_instance_credentials,
               "Ask the EC2 instance's metadata service if no other credentials are found");
  app.add_option("--metrics-listen", options.metrics_listen, "HOST:PORT for Prometheus metrics");
  app.add_option("--threads", options.threads, "Threads that share the work of a call")
      ->check(CLI::Range(1, 1024));
  AddSize(app, "--memory-budget", options.memory_budget, "4MiB",
          "Memory for calls; by default half of the cgroup's or the machine's");
  AddSize(app, "--max-message-size", options.max_message_size, "2MiB",
          "The largest message received; by default 16MiB");
  AddSize(app, "--max-output-size", options.max_output_size, "1",
          "The most data in one reply; by default 1TiB");
  app.add_option("--max-image-pixels", options.max_image_pixels, "The most pixels in a picture")
      ->check(CLI::PositiveNumber);
  app.add_option("--max-calls", options.max_calls, "Calls that may be running or queued")
      ->check(CLI::Range(1, 65536));
  AddTime(app, "--queue-timeout", options.queue_timeout, "How long a call waits for memory");
  AddTime(app, "--stall-timeout", options.stall_timeout, "How long a peer may hold a call up");
  AddTime(app, "--storage-timeout", options.storage_timeout, "How long one open or read may take");
  AddTime(app, "--max-connection-age", options.max_connection_age,
          "When clients are asked to reconnect; 0 is never");
  AddTime(app, "--shutdown-delay", options.shutdown_delay,
          "How long to go on taking calls after SIGTERM, while health says not serving");
  AddTime(app, "--shutdown-grace", options.shutdown_grace, "How long running calls then get");
  app.add_option("--tls-cert", options.tls_cert, "The server's certificate chain, in PEM");
  app.add_option("--tls-key", options.tls_key, "Its private key, in PEM");
  app.add_option("--tls-client-ca", options.tls_client_ca,
                 "Demand client certificates from this CA");
  app.add_option("--token-file", options.token_file,
                 "Demand a bearer token from this file, whose lines are TOKEN [NAME [FOLDER]]");
  app.add_option("--log-format", options.log_format)
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
  app.add_option("--log-level", options.log_level, "warning leaves out the line for each call")
      ->transform(CLI::IsMember({"info", "warning", "error"}, CLI::ignore_case));
  for (CLI::Option* flag : app.get_options()) {
    if (flag == app.get_help_ptr()) continue;
    flag->envname("RESTRIDE_" +
                  absl::StrReplaceAll(absl::AsciiStrToUpper(flag->get_lnames()[0]), {{"-", "_"}}));
  }
  app.set_version_flag("--version", RESTRIDE_VERSION);
  app.final_callback([&app, &options] {
    for (const char* name : {"--tls-cert", "--tls-key", "--tls-client-ca", "--token-file"}) {
      RefuseEmpty(*app.get_option(name));
    }
    CheckDataRoot(options);
    if (options.listen.empty()) throw CLI::ValidationError("--listen", "the address is empty");
    if (options.max_message_size > 1 << 30) {
      throw CLI::ValidationError("--max-message-size", "it must be at most 1GiB");
    }
    if (options.max_connection_age > absl::ZeroDuration() &&
        options.max_connection_age < absl::Milliseconds(100)) {
      throw CLI::ValidationError("--max-connection-age", "it must be 0, or at least 100ms");
    }
    if (options.stall_timeout == absl::ZeroDuration()) {
      throw CLI::ValidationError("--stall-timeout", "it must be more than 0");
    }
    if (options.storage_timeout == absl::ZeroDuration()) {
      throw CLI::ValidationError("--storage-timeout", "it must be more than 0");
    }
  });
}

int Main(int argc, char** argv) {
  Options options;
  CLI::App app("Serves restride.v1.TensorTransformService.", "restride-server");
  app.footer(
      "Example:\n  restride-server --listen 0.0.0.0:50051 --memory-budget 2GiB --data-root /data");
  AddFlags(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  // Threads inherit the mask, so only the wait below sees these signals.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // a log reader that goes away must not end the server
  internal::TuneAllocator();
  internal::RaiseDescriptorLimit();
  // Debian's Abseil has this check on, and it takes one global lock for every mutex of gRPC's.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  const Log log(options);
  CaptureLibraryLogs(log);
  Connections::OfProcess().OnShortage([log](int64_t limit) {
    log.Warning("too few descriptors for new connections", {{"limit", limit}});
  });

  const absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(options, log);
  if (!server.ok()) {
    log.Error("cannot start", {{"cause", std::string(server.status().message())}});
    return 1;
  }
  int received = 0;
  sigwait(&stop_signals, &received);
  (*server)->Drain();
  // Nothing is left to save, and the destructors would wait for idle pollers to wake: up to 10 s
  // for gRPC's after a large reply.
  std::_Exit(0);
}

}  // namespace
}  // namespace restride::server

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the table of flags throws.
int main(int argc, char** argv) { return restride::server::Main(argc, argv); }
