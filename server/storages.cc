#include "server/storages.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "restride/status.h"
#include "s3/bucket.h"
#include "s3/settings.h"
#include "server/routed_storage.h"
#include "storage/data_root.h"

namespace restride::server {
namespace {

using internal::Bucket;
using internal::BucketOptions;
using internal::DataRoot;
using internal::Storage;
using internal::Waiter;

BucketOptions BucketOptionsOf(const Options& options) {
  return {.anonymous = options.s3_anonymous,
          .instance_credentials = options.s3_instance_credentials,
          .connection_bytes = options.memory_budget / 8};
}

// A folder of this machine, which each call looks up anew.
class FolderStorages final : public Storages {
 public:
  explicit FolderStorages(std::string path) : path_(std::move(path)) {}

  absl::Status Check() const { return DataRoot(path_).Check(); }

  std::unique_ptr<Storage> ForCall(const Waiter& waiter, const std::string& folder) const override {
    DataRoot root(path_, waiter);
    return std::make_unique<DataRoot>(folder.empty() ? std::move(root) : root.Within(folder));
  }

  std::optional<absl::Status> Poll() override {
    absl::Status status = Check();
    // A lack of descriptors says nothing of the root.
    if (absl::IsUnavailable(status)) return std::nullopt;
    return status;
  }

 private:
  const std::string path_;
};

// Every request costs money, so the calls' own requests vouch for the bucket while they succeed.
class BucketStorages final : public Storages {
 public:
  BucketStorages(const Options& options, Log log) : options_(options), log_(std::move(log)) {}

  absl::Status Start(Metrics* metrics) {
    BucketOptions options = BucketOptionsOf(options_);
    options.observer = [this, metrics](const internal::BucketRequest& request) {
      if (metrics != nullptr) metrics->RecordBucketRequest(request);
      if (request.abandoned) return;
      last_status_ = request.cut ? 0 : request.status;
      if (LastSucceeded()) succeeded_ = true;
    };
    options.on_renewal = [this](const absl::Status& status) {
      if (status.ok()) return log_.Info("credentials renewed");
      log_.Warning("credentials not renewed", {{"cause", std::string(status.message())}});
    };
    ASSIGN_OR_RETURN(bucket_, Bucket::Open(options_.data_root, std::move(options)));
    const absl::Status answer = Ask();
    never_lists_ = last_status_ == 401 || last_status_ == 403;
    RETURN_IF_ERROR(Conclude(answer));
    if (!answer.ok()) {
      log_.Warning(never_lists_ ? "the data root cannot be listed" : "the data root is empty",
                   {{"cause", std::string(answer.message())}});
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Storage> ForCall(const Waiter& waiter, const std::string& folder) const override {
    return bucket_->StorageFor(waiter, folder);
  }

  std::optional<absl::Status> Poll() override {
    if (is_readable_ && succeeded_.exchange(false)) known_at_ = absl::Now();
    const absl::Duration age = absl::Now() - known_at_;
    const bool in_doubt = !is_readable_ || !LastSucceeded() || age >= options_.storage_timeout;
    if (!in_doubt || age < kLeastBetweenChecks) return std::nullopt;
    return Conclude(Ask());
  }

 private:
  static constexpr absl::Duration kLeastBetweenChecks = absl::Seconds(2);
  static constexpr absl::Duration kLongestCheck = absl::Seconds(10);

  bool LastSucceeded() const { return last_status_ / 100 == 2; }

  absl::Status Ask() const {
    return bucket_->Check({.patience = std::min(options_.storage_timeout, kLongestCheck)});
  }

  // Objects may yet come to an empty prefix, and a public bucket may allow reads but no listing.
  absl::Status Conclude(absl::Status status) {
    if (absl::IsNotFound(status) || (never_lists_ && ErrorReason(status) == "STORAGE_FAILED")) {
      status = absl::OkStatus();
    }
    succeeded_ = false;
    last_status_ = 200;  // the check's own requests raise no doubt
    is_readable_ = status.ok();
    known_at_ = absl::Now();
    return status;
  }

  const Options& options_;
  const Log log_;
  std::atomic<bool> succeeded_ = false;  // some request has, since known_at_
  std::atomic<int> last_status_ = 0;     // of HTTP
  bool is_readable_ = false;
  bool never_lists_ = false;  // since the start; a right that is lost later is a fault
  absl::Time known_at_;
  std::unique_ptr<Bucket> bucket_;  // last, since its threads use the rest
};

// For a service whose only client is its own user: any path of this machine, and the buckets that
// the user has named. So a path in a file, such as a checkpoint's index, leads to no other bucket.
class OwnStorages final : public Storages {
 public:
  absl::Status Start(const Options& options) {
    for (const std::string& address : options.input_buckets) {
      ASSIGN_OR_ANNOTATE(buckets_[address], Bucket::Open(address, BucketOptionsOf(options)),
                         internal::Quoted(address));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Storage> ForCall(const Waiter& waiter,
                                   const std::string& /*folder*/) const override {
    auto local = std::make_unique<DataRoot>(DataRoot::Anywhere(waiter));
    if (buckets_.empty()) return local;
    RoutedStorage::Routes routes;
    for (const auto& [address, bucket] : buckets_) routes[address] = bucket->StorageFor(waiter);
    return std::make_unique<RoutedStorage>(std::move(routes), std::move(local));
  }

 private:
  std::map<std::string, std::unique_ptr<Bucket>> buckets_;
};

absl::StatusOr<std::unique_ptr<Storages>> OpenDataRoot(const Options& options, const Log& log,
                                                       Metrics* metrics) {
  if (Bucket::IsAddress(options.data_root)) {
    auto bucket = std::make_unique<BucketStorages>(options, log);
    RETURN_IF_ERROR(bucket->Start(metrics));
    return bucket;
  }
  auto folder = std::make_unique<FolderStorages>(options.data_root);
  if (!options.data_root.empty()) RETURN_IF_ERROR(folder->Check());
  return folder;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Storages>> Storages::Open(const Options& options, const Log& log,
                                                         Metrics* metrics) {
  if (!options.read_anywhere) {
    return internal::AnnotateResult(OpenDataRoot(options, log, metrics),
                                    "--data-root " + internal::Quoted(options.data_root));
  }
  auto own = std::make_unique<OwnStorages>();
  RETURN_IF_ERROR(own->Start(options));
  return own;
}

// The text is not quoted, since a URL may hold a password or a signature.
absl::Status CheckPathOrBucket(const std::string& text) {
  using internal::Invalid;
  if (Bucket::IsAddress(text)) return internal::s3::CheckHasNoKeys(text);
  // Libraries for paths, such as Python's pathlib, make one slash of two.
  if (text.starts_with("s3:/")) return Invalid("a bucket is written s3://BUCKET, with two slashes");
  const std::string scheme = text.substr(0, text.find("://"));
  if (scheme.empty() || scheme == text || !std::ranges::all_of(scheme, absl::ascii_isalnum)) {
    return absl::OkStatus();
  }
  if (scheme == "gs") {
    return Invalid(
        "Google Cloud Storage is read through its S3 API: write s3:// for gs://, set "
        "AWS_ENDPOINT_URL=https://storage.googleapis.com, and use an HMAC key as the credentials");
  }
  if (scheme == "http" || scheme == "https") {
    return Invalid(
        "a web address is not read; for a store with S3's API, write s3://BUCKET/PATH and put the "
        "store's address in AWS_ENDPOINT_URL");
  }
  return Invalid("%s is not read; give a path of this machine, or s3://BUCKET/PATH",
                 internal::Quoted(scheme + "://"));
}

}  // namespace restride::server
