#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "s3/credential_sources.h"
#include "s3/http.h"
#include "s3/xml.h"

namespace restride::internal::s3 {
namespace {

constexpr absl::Duration kStsTimeout = absl::Seconds(10);
constexpr absl::Duration kNearbyTimeout = absl::Seconds(2);
constexpr char kStsCredentials[] =
    "AssumeRoleWithWebIdentityResponse/AssumeRoleWithWebIdentityResult/Credentials/";

// One service that gives out credentials. Copies share a client.
class CredentialService {
 public:
  static absl::StatusOr<CredentialService> At(const Endpoint& endpoint, const Settings& settings,
                                              absl::Duration timeout) {
    CredentialService service;
    ASSIGN_OR_RETURN(service.client_, HttpClient::Create(settings.ca_bundle));
    service.origin_ = endpoint.origin;
    service.timeout_ = timeout;
    return service;
  }

  // The body of a good reply. Of any other, only the status and STS's code are told, since its
  // message may repeat a token.
  absl::StatusOr<std::string> Ask(HttpRequest request) const {
    ASSIGN_OR_ANNOTATE(HttpResponse reply, client_->Send(std::move(request), timeout_), origin_);
    if (reply.status == 200) return std::move(reply.body);
    std::string code = XmlText(reply.body, "ErrorResponse/Error/Code");
    if (code.size() > 40 || !std::ranges::all_of(code, absl::ascii_isalpha)) code.clear();
    const bool may_pass = reply.status >= 500 || reply.status == 408 || reply.status == 429 ||
                          code == "Throttling" || code == "IDPCommunicationError";
    return Error(may_pass ? Reason::kStorageTimeout : Reason::kInvalidRequest,
                 "%s answered HTTP %d%s%s", origin_, reply.status, code.empty() ? "" : " ", code);
  }

 private:
  std::shared_ptr<HttpClient> client_;
  std::string origin_;
  absl::Duration timeout_;
};

absl::StatusOr<std::string> TokenInFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  std::string token(absl::StripAsciiWhitespace(text));
  if (token.empty()) return Invalid("%s is empty", Quoted(path));
  return token;
}

absl::StatusOr<HttpHeaders> TokenHeader(const char* name, const std::string& token) {
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    return Invalid("the token for the %s header must be one line of ASCII", name);
  }
  return token.empty() ? HttpHeaders() : HttpHeaders{{name, token}};
}

// This machine, or the agent of ECS or of EKS.
bool IsContainerAgent(const std::string& host) {
  std::array<unsigned char, 4> address{};
  if (inet_pton(AF_INET, host.c_str(), address.data()) == 1 && address[0] == 127) return true;
  return host == "localhost" || host == "::1" || host == "169.254.170.2" ||
         host == "169.254.170.23" || host == "fd00:ec2::23";
}

absl::StatusOr<Endpoint> EndpointBeforeQuery(const std::string& url) {
  return ParseEndpoint(url.substr(0, url.find('?')));
}

}  // namespace

absl::StatusOr<FetchCredentials> FromWebIdentity(const Settings& settings,
                                                 const std::string& token_file) {
  const std::string role = settings.profile.Get("AWS_ROLE_ARN", "role_arn");
  if (role.empty()) return Invalid("its token file needs AWS_ROLE_ARN, or role_arn in the profile");
  std::string session = settings.profile.Get("AWS_ROLE_SESSION_NAME", "role_session_name");
  if (session.empty()) session = absl::StrCat("restride-", absl::ToUnixSeconds(absl::Now()));
  const Endpoint endpoint = StsEndpoint(settings);
  ASSIGN_OR_RETURN(const auto sts, CredentialService::At(endpoint, settings, kStsTimeout));

  return [=](const std::stop_token& /*stop*/) -> absl::StatusOr<Credentials> {
    ASSIGN_OR_RETURN(const std::string token, TokenInFile(token_file));  // it is rotated
    const HttpRequest request{.method = "POST",
                              .url = endpoint.origin + endpoint.path + "/",
                              .headers = {{"content-type", "application/x-www-form-urlencoded"}},
                              .body = EncodeQuery({{"Action", "AssumeRoleWithWebIdentity"},
                                                   {"Version", "2011-06-15"},
                                                   {"RoleArn", role},
                                                   {"RoleSessionName", session},
                                                   {"WebIdentityToken", token}})};
    ASSIGN_OR_ANNOTATE(const std::string xml, sts.Ask(request), "the role " + Quoted(role));
    const auto text = [&xml](const char* name) {
      const std::string value = XmlText(xml, absl::StrCat(kStsCredentials, name));
      return std::string(absl::StripAsciiWhitespace(value));
    };
    for (const char* name : {"AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"}) {
      if (text(name).empty()) return Invalid("the answer of STS has no %s", name);
    }
    return MakeCredentials(text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken"),
                           text("Expiration"));
  };
}

absl::StatusOr<std::string> ContainerUrl() {
  const std::string path = Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  if (path.starts_with('/')) return "http://169.254.170.2" + path;
  if (!path.empty()) return Invalid("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must begin with /");

  constexpr char kName[] = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
  std::string url = Variable(kName);
  if (url.empty()) return url;
  ASSIGN_OR_ANNOTATE(const Endpoint endpoint, EndpointBeforeQuery(url), kName);
  if (endpoint.origin.starts_with("https:") || IsContainerAgent(endpoint.name)) return url;
  return Invalid(
      "%s names the host %s, but without https it must be a loopback address, 169.254.170.2, "
      "169.254.170.23 or fd00:ec2::23",
      kName, Quoted(endpoint.name));
}

absl::StatusOr<FetchCredentials> FromContainer(const Settings& settings) {
  ASSIGN_OR_RETURN(const std::string url, ContainerUrl());
  ASSIGN_OR_RETURN(const Endpoint endpoint, EndpointBeforeQuery(url));
  ASSIGN_OR_RETURN(const auto agent, CredentialService::At(endpoint, settings, kNearbyTimeout));

  return [=](const std::stop_token& /*stop*/) -> absl::StatusOr<Credentials> {
    std::string token = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    const std::string file = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (!file.empty()) {
      ASSIGN_OR_RETURN(token, TokenInFile(file));  // it is rotated
    }
    ASSIGN_OR_RETURN(const HttpHeaders headers, TokenHeader("authorization", token));
    const HttpRequest request{.url = url, .headers = headers, .may_use_proxy = false};
    ASSIGN_OR_RETURN(const std::string json, agent.Ask(request));
    return ParseCredentials(json, "Token");
  };
}

absl::StatusOr<Endpoint> InstanceEndpoint(const Profile& profile) {
  constexpr char kName[] = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
  const std::string url = profile.Get(kName, "ec2_metadata_service_endpoint");
  if (!url.empty()) return AnnotateResult(ParseEndpoint(url), kName);
  const std::string mode = absl::AsciiStrToLower(
      profile.Get("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "ec2_metadata_service_endpoint_mode"));
  if (mode.empty() || mode == "ipv4") return ParseEndpoint("http://169.254.169.254");
  if (mode == "ipv6") return ParseEndpoint("http://[fd00:ec2::254]");
  return Invalid("%s_MODE is %s, but must be IPv4 or IPv6", kName, Quoted(mode));
}

absl::StatusOr<FetchCredentials> FromInstance(const Settings& settings) {
  if (absl::EqualsIgnoreCase(Variable("AWS_EC2_METADATA_DISABLED"), "true")) {
    return Invalid("--s3-instance-credentials asks for it, but AWS_EC2_METADATA_DISABLED is true");
  }
  ASSIGN_OR_RETURN(const Endpoint endpoint, InstanceEndpoint(settings.profile));
  ASSIGN_OR_RETURN(const auto service, CredentialService::At(endpoint, settings, kNearbyTimeout));
  const std::string base = endpoint.origin + endpoint.path + "/latest/";

  return [=](const std::stop_token& /*stop*/) -> absl::StatusOr<Credentials> {
    HttpRequest request{.method = "PUT",
                        .url = base + "api/token",
                        .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}},
                        .may_use_proxy = false};
    ASSIGN_OR_ANNOTATE(const std::string token, service.Ask(request),
                       "no IMDSv2 token (a container needs a hop limit of 2)");
    request.method = "GET";
    request.url = base + "meta-data/iam/security-credentials/";
    ASSIGN_OR_RETURN(request.headers, TokenHeader("x-aws-ec2-metadata-token",
                                                  std::string(absl::StripAsciiWhitespace(token))));
    ASSIGN_OR_ANNOTATE(const std::string roles, service.Ask(request), "no role of the instance");
    // The few signs that a role's name may have are all good in a path as they are.
    request.url += roles.substr(0, roles.find_first_of("\r\n"));
    ASSIGN_OR_RETURN(const std::string json, service.Ask(request));
    return ParseCredentials(json, "Token");
  };
}

}  // namespace restride::internal::s3
