#ifndef RESTRIDE_SERVER_OPTIONS_H_
#define RESTRIDE_SERVER_OPTIONS_H_

#include <cstdint>
#include <set>
#include <string>

#include "absl/time/time.h"
#include "base/resource_limits.h"

namespace restride::server {

// One member for each flag; main.cc and docs/operating.md describe them. An empty path or address
// turns its feature off, so main.cc refuses an empty value for the TLS files and the token file.
struct Options {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen;
  std::string data_root;
  bool s3_anonymous = false;
  bool s3_instance_credentials = false;

  // No flags: for a service whose only client is its own user. Each bucket is `s3://NAME`.
  bool read_anywhere = false;
  std::set<std::string> input_buckets;

  int threads = internal::UsableCpus();
  int64_t memory_budget = internal::UsableMemory() / 2;
  int64_t max_message_size = int64_t{16} << 20;
  int64_t max_output_size = int64_t{1} << 40;
  int64_t max_image_pixels = 256'000'000;
  int max_calls = 256;

  absl::Duration queue_timeout = absl::Seconds(5);
  absl::Duration stall_timeout = absl::Seconds(30);
  absl::Duration storage_timeout = absl::Seconds(30);
  absl::Duration max_connection_age = absl::Minutes(5);
  absl::Duration shutdown_delay = absl::ZeroDuration();
  absl::Duration shutdown_grace = absl::Seconds(25);

  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;

  std::string log_format = "text";
  std::string log_level = "info";
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_OPTIONS_H_
