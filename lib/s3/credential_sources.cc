#include "s3/credential_sources.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/errors.h"

namespace restride::internal::s3 {
namespace {

// Either counts, so that a slip in the other's name does not lead to the next source.
bool HasKeys(const Section& section) {
  return !ValueIn(section, "aws_access_key_id").empty() ||
         !ValueIn(section, "aws_secret_access_key").empty();
}

absl::StatusOr<Credentials> KeysOfEnvironment(const std::stop_token& /*stop*/) {
  const std::string secret = Variable("AWS_SECRET_ACCESS_KEY");
  if (secret.empty()) return Invalid("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not");
  const std::string old_token = Variable("AWS_SECURITY_TOKEN");
  return MakeCredentials(Variable("AWS_ACCESS_KEY_ID"), secret,
                         old_token.empty() ? Variable("AWS_SESSION_TOKEN") : old_token,
                         Variable("AWS_CREDENTIAL_EXPIRATION"));
}

// It reads the file each time, since tools that log in rewrite it, and so does Kubernetes.
FetchCredentials FromProfileKeys(Section Profile::* file) {
  return [file](const std::stop_token& /*stop*/) -> absl::StatusOr<Credentials> {
    ASSIGN_OR_RETURN(const Profile profile, ReadProfile());
    const Section& section = profile.*file;
    for (const char* name : {"aws_access_key_id", "aws_secret_access_key"}) {
      if (ValueIn(section, name).empty()) return Invalid("%s is missing", name);
    }
    const std::string old_token = ValueIn(section, "aws_security_token");
    return MakeCredentials(
        ValueIn(section, "aws_access_key_id"), ValueIn(section, "aws_secret_access_key"),
        old_token.empty() ? ValueIn(section, "aws_session_token") : old_token, "");
  };
}

FetchCredentials FromProcess(const std::string& command) {
  return [command](const std::stop_token& stop) -> absl::StatusOr<Credentials> {
    ASSIGN_OR_RETURN(const std::string output, OutputOf(command, stop));
    const auto json = nlohmann::json::parse(output, nullptr, /*allow_exceptions=*/false);
    if (!json.is_object() || json.value("Version", nlohmann::json()) != 1) {
      return Invalid("it must print one JSON object with \"Version\": 1, and nothing else");
    }
    return ParseCredentials(output, "SessionToken");
  };
}

absl::Status UnsupportedSetting(const Profile& profile, const char* what) {
  return Invalid(
      "%s uses %s, which is not supported. Let AWS's command line do it: set AWS_PROFILE to a new "
      "profile that has `credential_process = aws configure export-credentials --profile %s "
      "--format process`",
      profile.Title(), what, Quoted(profile.name));
}

absl::StatusOr<CredentialSource> NamedSource(std::string name,
                                             absl::StatusOr<FetchCredentials> fetch) {
  if (!fetch.ok()) return Annotate(fetch.status(), name);
  return CredentialSource{.name = std::move(name), .fetch = *std::move(fetch)};
}

}  // namespace

absl::StatusOr<CredentialSource> ChooseSource(const Settings& settings,
                                              const CredentialOptions& options) {
  if (options.anonymous) {
    return CredentialSource{"--s3-anonymous", [](auto&) { return Credentials(); }, true};
  }
  if (!Variable("AWS_ACCESS_KEY_ID").empty()) {
    return CredentialSource{"the environment", KeysOfEnvironment, true};
  }

  const Profile& profile = settings.profile;
  const auto has = [&profile](const char* setting) { return !profile.Get(setting).empty(); };
  if (has("role_arn") && !has("web_identity_token_file")) {
    return UnsupportedSetting(profile, "role_arn without web_identity_token_file");
  }
  const std::string token = profile.Get("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
  if (!token.empty()) return NamedSource("the web identity", FromWebIdentity(settings, token));
  if (has("sso_role_name") || has("sso_account_id")) return UnsupportedSetting(profile, "SSO");
  if (HasKeys(profile.credentials)) {
    return NamedSource(profile.Title() + " in the credentials file",
                       FromProfileKeys(&Profile::credentials));
  }
  if (has("login_session")) return UnsupportedSetting(profile, "login_session");
  if (has("credential_process")) {
    return NamedSource("credential_process of " + profile.Title(),
                       FromProcess(profile.Get("credential_process")));
  }
  if (HasKeys(profile.config)) {
    return NamedSource(profile.Title() + " in the config file", FromProfileKeys(&Profile::config));
  }

  ASSIGN_OR_RETURN(const std::string container, ContainerUrl());
  if (!container.empty()) return NamedSource("the container's service", FromContainer(settings));
  if (options.ask_instance) return NamedSource("the instance's service", FromInstance(settings));
  return Invalid(
      "there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put keys or a "
      "credential_process in %s. For the role of an EC2 instance pass --s3-instance-credentials, "
      "and for a public bucket --s3-anonymous",
      profile.Title());
}

absl::StatusOr<Credentials> MakeCredentials(std::string key_id, std::string secret,
                                            std::string token, const std::string& expiry) {
  for (const auto& [name, text] :
       {std::pair("access key id", &key_id), {"session token", &token}}) {
    if (!std::ranges::all_of(*text, absl::ascii_isgraph) ||
        text->find_first_of("\"'") != std::string::npos) {
      return Invalid("the %s must be one word of ASCII, with no quotes or comment", name);
    }
  }
  Credentials credentials{std::move(key_id), std::move(secret), std::move(token)};
  if (expiry.empty()) return credentials;
  for (const char* format : {"%Y-%m-%dT%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S%Ez",
                             "%Y-%m-%dT%H:%M:%E*SUTC", "%Y-%m-%dT%H:%M:%E*S"}) {
    if (absl::ParseTime(format, expiry, &credentials.expiry, nullptr)) return credentials;
  }
  return Invalid("the expiration must be a time such as 2030-01-31T12:00:00Z");
}

absl::StatusOr<Credentials> ParseCredentials(const std::string& json, const char* token_name) {
  const auto object = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return Invalid("its answer is not a JSON object");
  for (const char* name : {"AccessKeyId", "SecretAccessKey", token_name, "Expiration"}) {
    if (object.contains(name) && !object[name].is_string() && !object[name].is_null()) {
      return Invalid("%s in its answer is not a string", name);
    }
  }
  const auto text = [&object](const char* name) {
    return object.contains(name) && object[name].is_string() ? object[name].get<std::string>() : "";
  };
  for (const char* name : {"AccessKeyId", "SecretAccessKey"}) {
    if (text(name).empty()) return Invalid("its answer has no %s", name);
  }
  return MakeCredentials(text("AccessKeyId"), text("SecretAccessKey"), text(token_name),
                         text("Expiration"));
}

}  // namespace restride::internal::s3
