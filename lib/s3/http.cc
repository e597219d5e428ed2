#include "s3/http.h"

#include <curl/curl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <map>
#include <new>
#include <optional>
#include <system_error>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/mutex.h"
#include "storage/file.h"

namespace restride::internal {
namespace {

// libcurl takes numbers as `long`.
using CurlNumber = long;  // NOLINT(google-runtime-int)

constexpr CurlNumber kReceivedBytesAtOnce = 64 << 10;
constexpr CurlNumber kMostIdleConnections = 512;
constexpr int64_t kMaxHeadBytes = 64 << 10;

// A wheel carries Debian's libcurl to systems that keep their certificates elsewhere, or have none.
std::string SystemCaBundle() {
  const char* const named = std::getenv("SSL_CERT_FILE");  // NOLINT(concurrency-mt-unsafe)
  if (named != nullptr && *named != '\0') return named;
  std::error_code unknown;
  const std::string packaged =
      std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() /
      "../share/restride/ca-certificates.crt";
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem", unknown ? "" : packaged.c_str()}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

// libcurl's own longer messages can quote the URL.
absl::Status StatusOfCurl(CURLcode code, CURL* handle) {
  CurlNumber error_number = 0;
  curl_easy_getinfo(handle, CURLINFO_OS_ERRNO, &error_number);
  std::string text = curl_easy_strerror(code);
  switch (code) {
    case CURLE_OK:
      return absl::OkStatus();
    case CURLE_PEER_FAILED_VERIFICATION:
      return absl::FailedPreconditionError(
          "its TLS certificate is not trusted, has expired or is for another host; AWS_CA_BUNDLE "
          "names the certificates to trust");
    case CURLE_SSL_CACERT_BADFILE:
      return absl::FailedPreconditionError(
          "there are no TLS certificates to trust; install ca-certificates, or name a PEM file "
          "with AWS_CA_BUNDLE");
    case CURLE_URL_MALFORMAT:
      return absl::FailedPreconditionError(text);
    case CURLE_UNSUPPORTED_PROTOCOL:
      return absl::UnavailableError("the reply is not HTTP");
    case CURLE_PARTIAL_FILE:
      return absl::UnavailableError("the reply was cut short");
    case CURLE_COULDNT_CONNECT:
      if (error_number != 0) {
        text += ": " + std::generic_category().message(static_cast<int>(error_number));
      }
      [[fallthrough]];
    default:
      return absl::UnavailableError(text);
  }
}

// One request, from Start to its end.
struct CurlExchange {
  static size_t OnHeader(char* data, size_t /*one*/, size_t size, CurlExchange* self) {
    return self->Guarded([&] { return self->TakeHeader({data, size}); }) ? size : 0;
  }

  static size_t OnBody(char* data, size_t /*one*/, size_t size, CurlExchange* self) {
    const auto take = [&] { return !(self->hung_up = !self->receiver->OnBody({data, size})); };
    return self->Guarded(take) ? size : 0;
  }

  static int OnConnected(CurlExchange* self, char* /*their_address*/, char* /*our_address*/,
                         int /*their_port*/, int /*our_port*/) {
    self->EndConnecting();
    return CURL_PREREQFUNC_OK;
  }

  void EndConnecting() {
    if (connecting != nullptr) --*std::exchange(connecting, nullptr);
  }

  // Nothing may be thrown through libcurl.
  template <typename Step>
  bool Guarded(Step step) {
    try {
      return step();
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  bool TakeHeader(std::string_view line) {
    if ((head_bytes += std::ssize(line)) > kMaxHeadBytes) return false;
    if (has_head) return true;  // it is a trailer
    const auto stripped = [](std::string_view text) {
      const absl::string_view inner = absl::StripAsciiWhitespace({text.data(), text.size()});
      return std::string(inner.data(), inner.size());
    };
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      head.headers.emplace_back(stripped(line.substr(0, colon)), stripped(line.substr(colon + 1)));
      absl::AsciiStrToLower(&head.headers.back().first);
    }
    if (line != "\r\n" && line != "\n") return true;
    CurlNumber status = 0;
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
    head.status = static_cast<int>(status);
    has_head = status >= 200;
    HttpResponse whole = std::exchange(head, {});
    return !(hung_up = has_head && !receiver->OnHead(std::move(whole)));
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{nullptr, curl_easy_cleanup};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  std::shared_ptr<HttpReceiver> receiver;
  int* connecting = nullptr;  // the count that this is in, until it has a connection
  HttpResponse head;
  int64_t head_bytes = 0;
  bool has_head = false;
  bool hung_up = false;
};

// libcurl says which sockets to watch, so an event costs the same however many are in flight.
class CurlClient final : public HttpClient {
 public:
  explicit CurlClient(std::string ca_bundle) : ca_bundle_(std::move(ca_bundle)) {}

  absl::Status Begin() {
    epoll_event wake{.events = EPOLLIN, .data = {.fd = wake_.get()}};
    if (!multi_ || !shared_ || epoll_ctl(poll_.get(), EPOLL_CTL_ADD, wake_.get(), &wake) != 0) {
      return absl::ResourceExhaustedError("the system has no descriptors or memory for HTTP");
    }
    curl_share_setopt(shared_.get(), CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, OnSocket);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, OnTimer);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, kMostIdleConnections);
    try {
      thread_ = std::thread([this] { Run(); });
    } catch (const std::system_error&) {
      return absl::ResourceExhaustedError("the system has no thread for HTTP");
    }
    return absl::OkStatus();
  }

  ~CurlClient() override {
    if (!thread_.joinable()) return;
    Post([this] { ending_ = true; }, absl::ZeroDuration());
    thread_.join();
  }

  void Post(std::function<void()> task, absl::Duration delay) override {
    const Clock::time_point due = Clock::now() + absl::ToChronoNanoseconds(delay);
    Lock lock(mutex_);
    const auto place = tasks_.emplace(due, std::move(task));
    const bool is_first = place == tasks_.begin();
    lock.unlock();
    if (is_first) eventfd_write(wake_.get(), 1);
  }

  void Start(const HttpRequest& request, std::shared_ptr<HttpReceiver> receiver) override {
    auto exchange = std::make_unique<CurlExchange>();
    exchange->receiver = std::move(receiver);
    exchange->handle.reset(curl_easy_init());
    CURL* const handle = exchange->handle.get();
    const HttpReceiver* const key = exchange->receiver.get();
    absl::Status status = Configure(*exchange, request);
    (exchanges_[key] = std::move(exchange))->connecting = &++connecting_;
    if (status.ok() && curl_multi_add_handle(multi_.get(), handle) != CURLM_OK) {
      status = absl::UnavailableError("libcurl has no room for a request");
    }
    if (!status.ok()) refused_.emplace_back(exchanges_[key]->receiver, std::move(status));
  }

  void Cancel(const HttpReceiver& receiver) override { Remove(&receiver); }

  int connecting() const override { return connecting_; }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Configure(CurlExchange& exchange, const HttpRequest& request) const {
    bool ok = true;
    const auto set = [&](CURLoption option, auto value) {
      ok = ok && curl_easy_setopt(exchange.handle.get(), option, value) == CURLE_OK;
    };
    for (const auto& [name, value] : request.headers) {
      const std::string line = absl::StrFormat("%s: %s", name, value);
      if (line.find_first_of("\r\n") != std::string::npos) {
        return absl::FailedPreconditionError("the header " + name + " would hold a line break");
      }
      curl_slist* const longer = curl_slist_append(exchange.headers.get(), line.c_str());
      ok = ok && longer != nullptr;
      if (!exchange.headers) exchange.headers.reset(longer);
    }
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_HTTPHEADER, exchange.headers.get());
    set(CURLOPT_USERAGENT, "restride");
    // Without the header, a proxy may compress. Bytes that were stored compressed stay as they are.
    set(CURLOPT_ACCEPT_ENCODING, "identity");
    set(CURLOPT_HTTP_CONTENT_DECODING, 0L);
    if (request.method == "HEAD") {
      set(CURLOPT_NOBODY, 1L);
    } else if (request.method != "GET") {
      set(CURLOPT_POSTFIELDSIZE, static_cast<CurlNumber>(request.body.size()));
      set(CURLOPT_COPYPOSTFIELDS, request.body.c_str());
      set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    }
    if (!request.may_use_proxy) set(CURLOPT_PROXY, "");
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_PATH_AS_IS, 1L);
    // Streams of HTTP/2 would share the fate of one connection.
    set(CURLOPT_HTTP_VERSION, CurlNumber{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_BUFFERSIZE, kReceivedBytesAtOnce);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_QUICK_EXIT, 1L);  // or to cancel would wait for a name to be resolved
    set(CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
    set(CURLOPT_OPENSOCKETFUNCTION, OpenSocket);
    set(CURLOPT_SHARE, shared_.get());
    if (!ca_bundle_.empty()) {
      set(CURLOPT_CAINFO, ca_bundle_.c_str());
      // With a folder too, libcurl parses the bundle again for each connection.
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    set(CURLOPT_PREREQFUNCTION, CurlExchange::OnConnected);
    set(CURLOPT_PREREQDATA, &exchange);
    set(CURLOPT_HEADERFUNCTION, CurlExchange::OnHeader);
    set(CURLOPT_HEADERDATA, &exchange);
    set(CURLOPT_WRITEFUNCTION, CurlExchange::OnBody);
    set(CURLOPT_WRITEDATA, &exchange);
    set(CURLOPT_PRIVATE, &exchange);
    return ok ? absl::OkStatus() : absl::UnavailableError("libcurl could not set up a request");
  }

  // Programs that this one starts must not inherit a connection.
  static curl_socket_t OpenSocket(void* /*self*/, curlsocktype /*purpose*/, curl_sockaddr* to) {
    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
  }

  static int OnSocket(CURL* /*handle*/, curl_socket_t socket, int what, CurlClient* self,
                      void* /*own*/) {
    epoll_event event{.events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                                ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
                      .data = {.fd = socket}};
    if (what == CURL_POLL_REMOVE) {
      epoll_ctl(self->poll_.get(), EPOLL_CTL_DEL, socket, nullptr);
    } else if (epoll_ctl(self->poll_.get(), EPOLL_CTL_ADD, socket, &event) != 0) {
      epoll_ctl(self->poll_.get(), EPOLL_CTL_MOD, socket, &event);
    }
    return 0;
  }

  static int OnTimer(CURLM* /*multi*/, CurlNumber millis, CurlClient* self) {
    self->curl_due_ =
        millis < 0 ? Clock::time_point::max() : Clock::now() + std::chrono::milliseconds(millis);
    return 0;
  }

  void Run() {
    // OpenSSL can raise SIGPIPE, and other signals are for other threads.
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    pthread_setname_np(pthread_self(), "http");
    while (!ending_) {
      try {
        Turn();
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its waiter times out.
      }
    }
    while (!exchanges_.empty()) Remove(exchanges_.begin()->first);
    multi_.reset();
  }

  void Turn() {
    std::array<epoll_event, 64> events{};
    const int count = epoll_wait(poll_.get(), events.data(), events.size(), MillisToWait());
    int running = 0;
    for (int i = 0; i < count; ++i) {
      if (eventfd_t value = 0; events[i].data.fd == wake_.get()) {
        eventfd_read(wake_.get(), &value);
        continue;
      }
      const int what = ((events[i].events & ~EPOLLOUT) != 0 ? CURL_CSELECT_IN : 0) |
                       ((events[i].events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0);
      curl_multi_socket_action(multi_.get(), events[i].data.fd, what, &running);
    }
    const Clock::time_point now = Clock::now();
    if (curl_due_ <= now) {
      curl_due_ = Clock::time_point::max();
      curl_multi_socket_action(multi_.get(), CURL_SOCKET_TIMEOUT, 0, &running);
      // libcurl does not tell of a time twice, so one that came a little early would be lost.
      CurlNumber millis = -1;
      curl_multi_timeout(multi_.get(), &millis);
      OnTimer(nullptr, millis, this);
    }
    ReportEnds();
    while (const std::function<void()> task = TakeTask(now)) task();
  }

  int MillisToWait() {
    if (!refused_.empty()) return 0;
    const Lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    Clock::time_point due = std::min(curl_due_, now + std::chrono::hours(1));
    if (!tasks_.empty()) due = std::min(due, tasks_.begin()->first);
    return static_cast<int>(
        std::chrono::ceil<std::chrono::milliseconds>(std::max(due, now) - now).count());
  }

  std::function<void()> TakeTask(Clock::time_point now) {
    const Lock lock(mutex_);
    if (tasks_.empty() || tasks_.begin()->first > now) return nullptr;
    return std::move(tasks_.extract(tasks_.begin()).mapped());
  }

  void ReportEnds() {
    for (const auto& [receiver, status] : std::exchange(refused_, {})) {
      if (Remove(receiver.get())) receiver->OnEnd(status);
    }
    int left = 0;
    while (const CURLMsg* const message = curl_multi_info_read(multi_.get(), &left)) {
      CurlExchange* exchange = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);
      absl::Status status =
          StatusOfCurl(exchange->hung_up ? CURLE_OK : message->data.result, message->easy_handle);
      if (status.ok() && !exchange->has_head) status = StatusOfCurl(CURLE_PARTIAL_FILE, nullptr);
      Remove(exchange->receiver.get())->OnEnd(std::move(status));
    }
  }

  // Null if it is not in flight.
  std::shared_ptr<HttpReceiver> Remove(const HttpReceiver* receiver) {
    const auto found = exchanges_.extract(receiver);
    if (!found) return nullptr;
    curl_multi_remove_handle(multi_.get(), found.mapped()->handle.get());
    found.mapped()->EndConnecting();
    return found.mapped()->receiver;
  }

  const std::string ca_bundle_;
  const Descriptor poll_{epoll_create1(EPOLL_CLOEXEC)};
  const Descriptor wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Mutex mutex_;
  std::multimap<Clock::time_point, std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);

  // These belong to the thread.
  Clock::time_point curl_due_ = Clock::time_point::max();
  std::unique_ptr<CURLSH, decltype(&curl_share_cleanup)> shared_{curl_share_init(),
                                                                 curl_share_cleanup};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  absl::flat_hash_map<const HttpReceiver*, std::unique_ptr<CurlExchange>> exchanges_;
  std::vector<std::pair<std::shared_ptr<HttpReceiver>, absl::Status>> refused_;  // by Start
  int connecting_ = 0;
  bool ending_ = false;

  std::thread thread_;
};

class WholeReply final : public HttpReceiver {
 public:
  explicit WholeReply(int64_t max_bytes) : max_bytes_(max_bytes) {}

  std::future<absl::StatusOr<HttpResponse>> future() { return result_.get_future(); }

  bool OnHead(HttpResponse head) override {
    response_ = std::move(head);
    return true;
  }

  bool OnBody(std::string_view bytes) override {
    return std::ssize(response_.body.append(bytes)) <= max_bytes_;
  }

  void OnEnd(absl::Status status) override {
    if (std::ssize(response_.body) > max_bytes_) {
      status = absl::FailedPreconditionError(
          absl::StrFormat("the reply has more than %d bytes", max_bytes_));
    }
    result_.set_value(status.ok() ? absl::StatusOr<HttpResponse>(std::move(response_)) : status);
  }

 private:
  const int64_t max_bytes_;
  HttpResponse response_;
  std::promise<absl::StatusOr<HttpResponse>> result_;
};

}  // namespace

std::string_view HttpResponse::Header(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &HttpHeaders::value_type::first);
  return found != headers.end() ? found->second : std::string_view();
}

absl::StatusOr<std::unique_ptr<HttpClient>> HttpClient::Create(const std::string& ca_bundle) {
  static const CURLcode ready = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (ready != CURLE_OK) return absl::InternalError("libcurl could not start");
  auto client = std::make_unique<CurlClient>(ca_bundle.empty() ? SystemCaBundle() : ca_bundle);
  if (absl::Status status = client->Begin(); !status.ok()) return status;
  return client;
}

absl::StatusOr<HttpResponse> HttpClient::Send(HttpRequest request, absl::Duration timeout,
                                              int64_t max_body_bytes) {
  const auto reply = std::make_shared<WholeReply>(max_body_bytes);
  std::future<absl::StatusOr<HttpResponse>> result = reply->future();
  Post([this, reply, request = std::move(request)] { Start(request, reply); });
  if (result.wait_for(absl::ToChronoNanoseconds(timeout)) == std::future_status::ready) {
    return result.get();
  }
  Post([this, reply] { Cancel(*reply); });
  return absl::UnavailableError("no reply has come in " + absl::FormatDuration(timeout));
}

}  // namespace restride::internal
