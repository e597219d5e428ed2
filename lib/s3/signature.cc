#include "s3/signature.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace restride::internal::s3 {
namespace {

using Sha256 = std::array<unsigned char, 32>;

constexpr char kHashOfNothing[] =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

std::string PercentEncoded(std::string_view text, bool keep_slashes) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  encoded.reserve(text.size());
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (absl::ascii_isalnum(byte) || c == '-' || c == '.' || c == '_' || c == '~' ||
        (c == '/' && keep_slashes)) {
      encoded += c;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

// Should OpenSSL fail in these two, the digest stays zero and the store refuses the signature.
Sha256 Sha256Of(std::string_view text) {
  Sha256 digest{};
  EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  return digest;
}

template <typename Key>
Sha256 HmacOf(const Key& key, std::string_view text) {
  Sha256 digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(), nullptr);
  return digest;
}

std::string InHex(const Sha256& digest) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace

std::string EncodePath(std::string_view path) { return PercentEncoded(path, true); }

std::string EncodeQuery(Fields parameters) {
  for (auto& [name, value] : parameters) {
    name = PercentEncoded(name, false);
    value = PercentEncoded(value, false);
  }
  std::ranges::sort(parameters);
  return absl::StrJoin(parameters, "&", absl::PairFormatter("="));
}

Fields Signer::Sign(const RequestToSign& request, const Credentials& credentials, absl::Time now) {
  if (credentials.key_id.empty()) return {};
  const std::string time = absl::FormatTime("%Y%m%dT%H%M%SZ", now, absl::UTCTimeZone());
  const std::string day = time.substr(0, time.find('T'));
  const std::string scope = absl::StrCat(day, "/", region_, "/s3/aws4_request");
  if (scope != scope_ || credentials.secret != secret_) {
    scope_ = scope;
    secret_ = credentials.secret;
    key_ = HmacOf(HmacOf(HmacOf(HmacOf("AWS4" + secret_, day), region_), "s3"), "aws4_request");
  }

  // In the order of their names.
  Fields headers = {{"host", std::string(request.host)},
                    {"x-amz-content-sha256", kHashOfNothing},
                    {"x-amz-date", time}};
  if (!credentials.token.empty()) headers.emplace_back("x-amz-security-token", credentials.token);
  std::string lines;
  std::string names;
  for (const auto& [name, value] : headers) {
    absl::StrAppend(&lines, name, ":", value, "\n");
    absl::StrAppend(&names, names.empty() ? "" : ";", name);
  }
  const std::string canonical =
      absl::StrFormat("%s\n%s\n%s\n%s\n%s\n%s", request.method, request.path, request.query, lines,
                      names, kHashOfNothing);
  const std::string text =
      absl::StrCat("AWS4-HMAC-SHA256\n", time, "\n", scope, "\n", InHex(Sha256Of(canonical)));
  headers.emplace_back(
      "authorization",
      absl::StrCat("AWS4-HMAC-SHA256 Credential=", credentials.key_id, "/", scope,
                   ", SignedHeaders=", names, ", Signature=", InHex(HmacOf(key_, text))));
  return headers;
}

}  // namespace restride::internal::s3
