#include "s3/bucket.h"

#include <utility>

#include "base/errors.h"
#include "s3/bucket_storage.h"
#include "s3/dispatcher.h"
#include "s3/keys.h"
#include "s3/settings.h"

namespace restride::internal {
namespace {

// Empty, or with a slash at its end.
absl::StatusOr<std::string> PrefixWithin(const std::string& prefix, const std::string& folder) {
  const absl::StatusOr<std::string> plain = s3::PlainPathOf(folder);
  if (plain.ok()) return plain->empty() ? prefix : prefix + *plain + "/";
  return Error(Reason::kNoDataRoot, "the folder of this token cannot be opened: %s",
               plain.status().message());
}

class S3Bucket final : public Bucket {
 public:
  S3Bucket(s3::Dispatcher::Parts parts, std::string prefix)
      : url_(parts.bucket.origin + parts.bucket.path),
        prefix_(std::move(prefix)),
        dispatcher_(std::move(parts)) {}

  absl::Status Check(const Waiter& waiter) const override {
    return s3::BucketStorage(dispatcher_, url_, prefix_, waiter).Check();
  }

  std::unique_ptr<Storage> StorageFor(const Waiter& waiter,
                                      const std::string& folder) const override {
    return std::make_unique<s3::BucketStorage>(dispatcher_, url_, PrefixWithin(prefix_, folder),
                                               waiter);
  }

 private:
  const std::string url_;
  const std::string prefix_;
  mutable s3::Dispatcher dispatcher_;
};

}  // namespace

bool Bucket::IsAddress(std::string_view text) { return s3::IsLocation(text); }

absl::StatusOr<std::unique_ptr<Bucket>> Bucket::Open(std::string_view address,
                                                     BucketOptions options) {
  ASSIGN_OR_RETURN(const s3::Location location, s3::ParseLocation(address));
  if (s3::PlainPathOf(location.path).value_or("/") != location.path) {
    return Invalid(R"(the prefix %s has a part that is empty, "." or "..")", Quoted(location.path));
  }
  ASSIGN_OR_RETURN(const s3::Settings settings, s3::FindSettings());
  s3::Dispatcher::Parts parts{s3::BucketEndpoint(settings, location.bucket),
                              settings.region,
                              nullptr,
                              std::move(options.observer),
                              nullptr,
                              options.connection_bytes};
  ASSIGN_OR_RETURN(parts.credentials, s3::CredentialKeeper::Start(
                                          settings, {.anonymous = options.anonymous,
                                                     .ask_instance = options.instance_credentials,
                                                     .on_renewal = std::move(options.on_renewal)}));
  ASSIGN_OR_RETURN(parts.http, HttpClient::Create(settings.ca_bundle));
  return std::make_unique<S3Bucket>(std::move(parts),
                                    location.path.empty() ? "" : location.path + "/");
}

}  // namespace restride::internal
