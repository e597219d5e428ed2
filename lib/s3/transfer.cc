#include "s3/transfer.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/errors.h"

namespace restride::internal::s3 {
namespace {

std::optional<int64_t> CountIn(std::string_view digits) {
  int64_t count = 0;
  const char* const end = std::to_address(digits.end());
  const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), end, count);
  if (error != std::errc() || stop != end || count < 0 || count > INT64_MAX / 2)
    return std::nullopt;
  return count;
}

// Where a body lies in its object, as far as the head says.
struct Placement {
  std::optional<int64_t> begin;
  std::optional<int64_t> length;
  std::optional<int64_t> object_size;
};

Placement PlacementOf(const HttpResponse& head) {
  const std::optional<int64_t> length = CountIn(head.Header("content-length"));
  std::string_view range = head.Header("content-range");  // "bytes FIRST-LAST/SIZE"
  if (range.empty() && head.status == 200) return {0, length, length};
  if (!range.starts_with("bytes ")) return {};
  range.remove_prefix(6);
  return {CountIn(range.substr(0, range.find('-'))), length,
          CountIn(range.substr(range.find('/') + 1))};
}

// A proxy that may compress a reply makes its tag weak.
bool IsWeak(std::string_view etag) { return etag.starts_with("W/"); }

}  // namespace

Transfer::Transfer(std::string key, ObjectVersion object, int64_t offset, absl::Span<std::byte> out)
    : key_(std::move(key)),
      result_{std::move(object), offset},
      missing_{offset, offset + std::ssize(out)},
      out_(out.data()) {}

std::optional<Transfer::Question> Transfer::NextQuestion() {
  const Lock lock(mutex_);
  was_asked_ = true;
  if (is_listing()) return result_.page.empty() ? std::optional(Question{"GET", {}}) : std::nullopt;
  const auto get = [](int64_t begin, int64_t end) {
    return Question{"GET",
                    {{"Range", begin < 0 ? absl::StrFormat("bytes=%d", begin)
                                         : absl::StrFormat("bytes=%d-%d", begin, end - 1)}}};
  };
  const std::string& etag = result_.object.etag;
  if (etag.empty()) {
    if (asks_for_head_) return Question{"HEAD", {}};
    // Even for no bytes, since the refusal of a HEAD does not say why.
    return get(first_.offset, first_.offset + std::max<int64_t>(first_.bytes, 1));
  }
  if (missing_.empty()) return std::nullopt;
  Question question = get(missing_.begin, missing_.end);
  if (!IsWeak(etag)) question.headers.emplace_back("If-Match", etag);
  return question;
}

absl::StatusOr<ByteRange> Transfer::TakeHead(const HttpResponse& head, bool has_body) {
  const Lock lock(mutex_);
  if (end_) return absl::CancelledError();
  const std::string_view etag = head.Header("etag");
  if (etag.empty()) return StoreFault("sends no ETag, so versions of an object could be mixed");
  const auto [begin, length, size] = PlacementOf(head);
  if (!begin) return StoreFault("does not say which range it sends");
  const ObjectVersion& object = result_.object;
  if (object.etag.empty()) {
    if (!size && !has_body) return StoreFault("does not say how large the object is");
    if ((asks_for_head_ = !size)) return absl::UnavailableError("the store sent no size");
    RETURN_IF_ERROR(BeginFirstRead({std::string(etag), *size}, has_body));
  }
  // Some stores pay no heed to If-Match.
  if (etag != object.etag || size.value_or(object.size) != object.size) return ChangedWhileRead();
  if (*begin > missing_.begin && !missing_.empty()) {
    return absl::UnavailableError("the store sent another range than was asked for");
  }
  return ByteRange{*begin, length ? *begin + *length : object.size};
}

absl::Status Transfer::BeginFirstRead(ObjectVersion object, bool has_body) {
  const ByteRange asked = ByteRange{0, has_body ? first_.bytes : 0} +
                          (first_.offset < 0 ? object.size + first_.offset : first_.offset);
  const ByteRange there = Overlap(asked, {0, object.size});
  ASSIGN_OR_RETURN(
      result_.held,
      Buffer::Allocate(first_.keep ? first_.keep(there.size()) : there.size(), first_.buffers));
  result_.object = std::move(object);
  result_.offset = there.begin;
  missing_ = ByteRange{0, result_.held.size()} + there.begin;
  out_ = result_.held.data();
  return absl::OkStatus();
}

int64_t Transfer::TakeBody(int64_t offset, std::string_view bytes) {
  const Lock lock(mutex_);
  if (end_) return 0;
  const ByteRange fresh = Overlap(missing_, {offset, offset + std::ssize(bytes)});
  if (!fresh.empty() && fresh.begin == missing_.begin) {
    std::memcpy(out_ + (fresh.begin - result_.offset), bytes.data() + (fresh.begin - offset),
                fresh.size());
    missing_.begin = fresh.end;
  }
  return missing_.empty() ? 0 : missing_.end;
}

absl::Status Transfer::TakePage(std::string page) {
  // A body of no stated length can be cut with no other sign.
  const size_t end = page.rfind("</");
  if (end == std::string::npos || page.find("ListBucketResult>", end) == std::string::npos) {
    return absl::UnavailableError("the reply is no whole listing of a bucket");
  }
  const Lock lock(mutex_);
  if (!end_) result_.page = std::move(page);
  return absl::OkStatus();
}

Refusal Transfer::Weigh(int status, bool of_head, Refusal refusal) {
  const Lock lock(mutex_);
  const bool is_absent = absl::IsNotFound(refusal.error);
  if (is_listing()) {
    if (is_absent)
      refusal.error = StoreFault("took a listing for an object; check AWS_ENDPOINT_URL");
  } else if (!result_.object.etag.empty()) {
    if (is_absent || status == 416) refusal.error = ChangedWhileRead();
  } else if (of_head || status == 416) {
    // An object that is empty, or ends before the range, has yet to tell its version.
    asks_for_head_ = !of_head;
    refusal.remedy = Refusal::Remedy::kRetry;
  }
  return refusal;
}

void Transfer::NoteSetback(absl::Status setback) {
  const Lock lock(mutex_);
  setback_ = std::move(setback);
}

void Transfer::End(absl::Status status) {
  Lock lock(mutex_);
  if (end_) {
    // What nobody takes must go while its pool and its budget last.
    if (absl::IsCancelled(status)) result_.held = {};
    return;
  }
  if (!status.ok()) result_.held = {};
  first_ = {};
  end_ = std::move(status);
  lock.unlock();
  ended_.notify_all();
}

bool Transfer::has_ended() const {
  const Lock lock(mutex_);
  return end_.has_value();
}

std::optional<absl::Status> Transfer::WaitUntil(std::chrono::steady_clock::time_point deadline) {
  const Lock lock(mutex_);
  while (!end_ && mutex_.WaitUntil(ended_, deadline)) {
  }
  return end_;
}

Transfer::Result Transfer::TakeResult() {
  const Lock lock(mutex_);
  return std::move(result_);
}

absl::Status Transfer::last_setback() const {
  const Lock lock(mutex_);
  return setback_;
}

bool Transfer::was_asked() const {
  const Lock lock(mutex_);
  return was_asked_;
}

int64_t Transfer::bytes_received() const {
  const Lock lock(mutex_);
  return missing_.begin - result_.offset;
}

}  // namespace restride::internal::s3
