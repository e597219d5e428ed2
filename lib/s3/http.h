// HTTP for buckets and for the services that give out their credentials.
#ifndef RESTRIDE_S3_HTTP_H_
#define RESTRIDE_S3_HTTP_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace restride::internal {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method = "GET";
  std::string url{};  // http or https, already encoded; it is sent as it is, `..` included
  HttpHeaders headers{};
  std::string body{};
  bool may_use_proxy = true;  // the one that `https_proxy` and its kin name
};

struct HttpResponse {
  int status = 0;
  HttpHeaders headers{};  // with names in lower case
  std::string body{};

  // Empty if there is none. `name` is in lower case.
  std::string_view Header(std::string_view name) const;
};

// Takes one reply as it arrives, on the client's thread, which it must not block.
class HttpReceiver {
 public:
  virtual ~HttpReceiver() = default;

  // The first two return false to hang up, which is no error. The head has no body.
  virtual bool OnHead(HttpResponse head) = 0;
  virtual bool OnBody(std::string_view bytes) = 0;
  // UNAVAILABLE if another try might do better, as after a cut body or a refused connection.
  virtual void OnEnd(absl::Status status) = 0;
};

// Many requests at once on one thread, over connections that stay open. It follows no redirect and
// verifies TLS. Its errors may name a host, but never a path, a query, a header or a body.
// Thread-safe, except where noted.
class HttpClient {
 public:
  // `ca_bundle` is a file of the certificates to trust. If it is empty, they are the system's.
  static absl::StatusOr<std::unique_ptr<HttpClient>> Create(const std::string& ca_bundle = "");

  // Drops what is in flight, and tasks that have not run.
  virtual ~HttpClient() = default;

  // Waits for the whole reply, whatever its status, and tries once. Fails with UNAVAILABLE if none
  // has come in time. Not for the client's own thread.
  absl::StatusOr<HttpResponse> Send(HttpRequest request, absl::Duration timeout,
                                    int64_t max_body_bytes = 1 << 20);

  // Runs `task` on the client's thread, which it must not block.
  virtual void Post(std::function<void()> task, absl::Duration delay = absl::ZeroDuration()) = 0;

  // These three are for tasks and for OnEnd only. After Cancel, the receiver hears nothing more.
  virtual void Start(const HttpRequest& request, std::shared_ptr<HttpReceiver> receiver) = 0;
  virtual void Cancel(const HttpReceiver& receiver) = 0;
  // How many requests have been started, and have no connection yet to be sent on.
  virtual int connecting() const = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_S3_HTTP_H_
