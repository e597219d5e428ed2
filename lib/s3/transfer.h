#ifndef RESTRIDE_S3_TRANSFER_H_
#define RESTRIDE_S3_TRANSFER_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/buffer.h"
#include "base/byte_range.h"
#include "base/mutex.h"
#include "s3/refusal.h"
#include "storage/storage.h"

namespace restride::internal::s3 {

// One version of an object.
struct ObjectVersion {
  std::string etag;  // as the store sent it
  int64_t size = 0;
};

// One thing that is wanted of a bucket, however many requests it takes: a range of one version of
// an object, or a page of a listing. It says what to ask for, and takes the replies. Several may
// arrive at once, since they all bring the same bytes. Thread-safe.
class Transfer {
 public:
  struct Question {
    std::string_view method;
    HttpHeaders headers;
  };

  struct Result {
    ObjectVersion object{};
    int64_t offset = 0;  // of `held`
    Buffer held{};       // of a first read
    std::string page{};  // of a listing
  };

  // Of whichever version there is, and of a known one. `out` must last until the end, or Abandon.
  Transfer(std::string key, FirstRead first) : key_(std::move(key)), first_(std::move(first)) {}
  Transfer(std::string key, ObjectVersion object, int64_t offset, absl::Span<std::byte> out);
  // For a listing. The query is encoded.
  explicit Transfer(std::string query) : query_(std::move(query)) {}

  const std::string& key() const { return key_; }
  const std::string& query() const { return query_; }
  bool is_listing() const { return !query_.empty(); }

  // For the sender.

  // For all that has yet to come. Nothing if that is nothing.
  std::optional<Question> NextQuestion();
  // Of a 200 or 206 for an object. Returns the part of the object that the body has.
  absl::StatusOr<ByteRange> TakeHead(const HttpResponse& head, bool has_body);
  // Returns where the bytes end that are still of use.
  int64_t TakeBody(int64_t offset, std::string_view bytes);
  // UNAVAILABLE, from this and from TakeHead, means that it should be asked again.
  absl::Status TakePage(std::string page);
  // Makes of a refusal what it means for this transfer.
  Refusal Weigh(int status, bool of_head, Refusal refusal);
  void NoteSetback(absl::Status setback);
  void End(absl::Status status);
  bool has_ended() const;

  // For the one who wants it.

  // Absent if it has not ended by then.
  std::optional<absl::Status> WaitUntil(std::chrono::steady_clock::time_point deadline);
  // After it has ended well.
  Result TakeResult();
  void Abandon() { End(absl::CancelledError()); }
  // Why the last request was in vain, if one was.
  absl::Status last_setback() const;
  bool was_asked() const;
  int64_t bytes_received() const;

 private:
  absl::Status BeginFirstRead(ObjectVersion object, bool has_body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string key_;
  const std::string query_;
  mutable Mutex mutex_;
  std::condition_variable ended_;
  FirstRead first_ ABSL_GUARDED_BY(mutex_);
  bool was_asked_ ABSL_GUARDED_BY(mutex_) = false;
  bool asks_for_head_ ABSL_GUARDED_BY(mutex_) = false;  // since a GET has not told the size
  Result result_ ABSL_GUARDED_BY(mutex_);
  // Known once the version is. `out_` is for the byte at `result_.offset`.
  ByteRange missing_ ABSL_GUARDED_BY(mutex_);
  std::byte* out_ ABSL_GUARDED_BY(mutex_) = nullptr;
  absl::Status setback_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_TRANSFER_H_
