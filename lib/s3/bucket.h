#ifndef RESTRIDE_S3_BUCKET_H_
#define RESTRIDE_S3_BUCKET_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/storage.h"
#include "storage/waiter.h"

namespace restride::internal {

// One request that was sent to a bucket, once it has ended.
struct BucketRequest {
  enum class Kind : uint8_t { kGet, kHead, kList };
  // A retry follows a failure. A hedge runs beside a request that is slow.
  enum class Cause : uint8_t { kFirst, kRetry, kHedge };

  Kind kind = Kind::kGet;
  Cause cause = Cause::kFirst;
  int status = 0;            // of HTTP, or 0 if none came
  bool abandoned = false;    // its twin was faster, or its call has ended
  bool cut = false;          // the status came, and then the connection failed
  int64_t bytes = 0;         // of the body, as far as it came
  absl::Duration latency{};  // until the status came, or else the end
};

struct BucketOptions {
  bool anonymous = false;                // requests are not signed
  bool instance_credentials = false;     // the instance's service may be asked for credentials
  int64_t connection_bytes = INT64_MAX;  // of memory; with less, fewer are in flight
  // Runs on the bucket's one thread, which it must not block, until the bucket is destroyed.
  std::function<void(const BucketRequest&)> observer{};
  // Is told of each renewal of credentials, good or failed, on another thread.
  std::function<void(const absl::Status&)> on_renewal{};
};

// The objects under one prefix of an S3 bucket, with the connections and credentials that all calls
// share. Thread-safe.
class Bucket {
 public:
  // Whether it is meant as `s3://bucket/prefix`, well-formed or not.
  static bool IsAddress(std::string_view text);

  // Takes the endpoint and the region from the environment, gets the first credentials, and asks
  // the bucket nothing. The prefix may be empty, and is taken as it is written, with no decoding.
  static absl::StatusOr<std::unique_ptr<Bucket>> Open(std::string_view address,
                                                      BucketOptions options = {});

  virtual ~Bucket() = default;

  // Asks the bucket, and fails if nothing could be read from it. Wrong credentials, a wrong region,
  // a missing bucket and a skewed clock are NO_DATA_ROOT, with a message that says which. A store
  // that cannot be reached is tried for as long as the waiter allows, and is then STORAGE_TIMEOUT.
  // Reads may work in spite of two more: STORAGE_FAILED if the prefix may not be listed, and
  // FILE_NOT_FOUND if it is not empty and no object lies under it.
  virtual absl::Status Check(const Waiter& waiter) const = 0;

  // One call's way to `folder`, which is relative to the prefix and may be empty. No path leaves
  // it. It costs no request. The bucket must outlive it and its files.
  virtual std::unique_ptr<Storage> StorageFor(const Waiter& waiter,
                                              const std::string& folder = "") const = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_S3_BUCKET_H_
