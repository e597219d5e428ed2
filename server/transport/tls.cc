#include "server/transport/tls.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <utility>

#include "absl/time/clock.h"
#include "base/errors.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "server/transport/identity.h"
#include "wire/credentials.h"

namespace restride::server {
namespace {

// Issuers renew with a third of the lifetime left, so less than this share means that one has not.
constexpr double kLifetimeLeftAtWarning = 0.2;
constexpr absl::Duration kBetweenWarnings = absl::Hours(1);

// Clients on OpenSSL ask for AES-256 first, which is slower. One that asks for ChaCha20 first has
// no instructions for AES, and gets its wish.
void PreferQuickCipher(void* parent, void* /*item*/, CRYPTO_EX_DATA* /*items*/, int /*index*/,
                       long /*number*/, void* /*pointer*/) {
  auto* const context = static_cast<SSL_CTX*>(parent);
  if (SSL_CTX_get_ssl_method(context) == TLS_client_method()) return;  // libcurl's
  SSL_CTX_set_ciphersuites(
      context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
}

// gRPC has no setting for the ciphers of TLS 1.3, and does not show its contexts. OpenSSL shows
// each new one before it applies the operator's configuration, which therefore wins.
void SetDefaultsOfContexts() {
  static std::once_flag once;
  std::call_once(once,
                 [] { SSL_CTX_get_ex_new_index(0, nullptr, PreferQuickCipher, nullptr, nullptr); });
}

}  // namespace

absl::Status Tls::CheckedCopy::Replace(const std::string& content) {
  internal::Descriptor fresh(memfd_create("restride-tls", MFD_CLOEXEC));
  if (fresh.get() < 0 ||
      write(fresh.get(), content.data(), content.size()) != std::ssize(content) ||
      (file_ && dup3(fresh.get(), file_->get(), O_CLOEXEC) < 0)) {
    return internal::ReadError(errno);
  }
  if (file_) return absl::OkStatus();
  file_.emplace(std::move(fresh));
  return internal::Annotate(internal::File::Open(path()).status(), "TLS needs /proc");
}

std::string Tls::CheckedCopy::path() const {
  return file_ ? absl::StrFormat("/proc/self/fd/%d", file_->get()) : "";
}

Tls::Tls(Log log, Metrics* metrics) : log_(std::move(log)), metrics_(metrics) {}

absl::StatusOr<std::unique_ptr<Tls>> Tls::Load(const Options& options, const Log& log,
                                               Metrics* metrics) {
  auto made = std::make_unique<Tls>(log, metrics);
  const bool mutual = !options.tls_client_ca.empty();
  if (options.tls_cert.empty() && options.tls_key.empty() && !mutual) return made;
  if (options.tls_cert.empty() || options.tls_key.empty()) {
    return internal::Invalid("TLS needs both --tls-cert and --tls-key");
  }
  Tls& tls = *made;
  const auto follow = [&](const char* flag, Reloader::Read read, Reloader::Apply apply) {
    absl::StatusOr<Reloader> started =
        Reloader::Start(flag, std::move(read), std::move(apply), log, metrics);
    if (!started.ok()) return started.status();
    tls.reloaders_.push_back(*std::move(started));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(follow(
      "tls-cert",
      [cert = options.tls_cert, key = options.tls_key] { return ReadIdentity(cert, key); },
      [&tls](const std::string& pem) { return tls.UseIdentity(pem); }));
  if (mutual) {
    RETURN_IF_ERROR(follow(
        "tls-client-ca", [path = options.tls_client_ca] { return wire::ReadCertificates(path); },
        [&tls](const std::string& pem) { return tls.UseAuthorities(pem); }));
  }

  SetDefaultsOfContexts();
  constexpr unsigned kRefreshSeconds = 1;
  grpc::experimental::TlsServerCredentialsOptions settings(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          tls.identity_.path(), tls.identity_.path(), tls.authorities_.path(), kRefreshSeconds));
  settings.watch_identity_key_cert_pairs();
  if (mutual) {
    settings.watch_root_certs();
    settings.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  tls.credentials_ = grpc::experimental::TlsServerCredentials(settings);
  return made;
}

absl::Status Tls::UseIdentity(const std::string& pem) {
  ASSIGN_OR_RETURN(const IdentityFacts facts, CheckIdentity(pem));
  RETURN_IF_ERROR(identity_.Replace(pem));
  expiry_ = facts.not_after;
  next_warning_ = expiry_ - ((expiry_ - facts.not_before) * kLifetimeLeftAtWarning);
  if (metrics_ != nullptr) metrics_->SetCertificateExpiry(expiry_);
  if (!facts.has_common_key) {
    log_.Warning("many gRPC clients cannot use this kind of key; prefer RSA, P-256 or P-384");
  }
  return absl::OkStatus();
}

absl::Status Tls::UseAuthorities(const std::string& pem) {
  if (const absl::Status damage = CheckCertificates(pem); !damage.ok()) {
    // At the start there is no last good file, and those before the damage are better than none.
    if (!authorities_.path().empty()) return damage;
    log_.Warning("some client authorities are left out",
                 {{"cause", std::string(damage.message())}});
  }
  return authorities_.Replace(pem);
}

void Tls::Poll() {
  for (Reloader& reloader : reloaders_) reloader.Poll();
  const absl::Time now = absl::Now();
  if (now < next_warning_) return;
  next_warning_ = now + kBetweenWarnings;
  log_.Warning(now < expiry_ ? "the certificate expires soon" : "the certificate has expired",
               {{"expiry", absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", expiry_, absl::UTCTimeZone())}});
}

}  // namespace restride::server
