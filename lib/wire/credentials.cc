#include "wire/credentials.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "storage/file.h"

namespace restride::wire {
namespace {

using internal::Invalid;
using internal::Quoted;

constexpr size_t kMaxTokenBytes = 4096;
constexpr int64_t kMaxFileBytes = 4 << 20;

// Null unless the text holds such an object.
template <typename T>
std::unique_ptr<T, void (*)(T*)> ParsePem(const std::string& text,
                                          T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                          void (*release)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> bio(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  char no_password[] = "";  // or OpenSSL would ask at the terminal
  return {read(bio.get(), nullptr, nullptr, no_password), release};
}

}  // namespace

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  ASSIGN_OR_ANNOTATE(const internal::File file, internal::File::Open(path), Quoted(path));
  if (file.size() > kMaxFileBytes) return Invalid("%s is larger than 4 MiB", Quoted(path));
  ASSIGN_OR_RETURN(const std::string text, file.ReadString(0, file.size()));
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

absl::Status CheckToken(std::string_view token) {
  if (token.empty()) return Invalid("the token is empty");
  if (token.size() > kMaxTokenBytes || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("the token must be one word of at most %d ASCII characters, saved as UTF-8",
                   kMaxTokenBytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadTokenFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  std::string token(absl::StripAsciiWhitespace(text));
  RETURN_IF_ERROR(internal::Annotate(CheckToken(token), Quoted(path)));
  return token;
}

absl::StatusOr<std::string> ReadCertificates(const std::string& path) {
  ASSIGN_OR_RETURN(std::string text, ReadTextFile(path));
  if (!ParsePem(text, PEM_read_bio_X509, X509_free)) {
    return Invalid("%s holds no PEM certificate", Quoted(path));
  }
  return text;
}

absl::StatusOr<std::string> ReadKeyFor(const std::string& certificates, const std::string& path) {
  ASSIGN_OR_RETURN(std::string text, ReadTextFile(path));
  const auto key = ParsePem(text, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) return Invalid("%s holds no unencrypted PEM private key", Quoted(path));
  const auto certificate = ParsePem(certificates, PEM_read_bio_X509, X509_free);
  if (!certificate || X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid("the key in %s does not match the certificate", Quoted(path));
  }
  return text;
}

}  // namespace restride::wire
