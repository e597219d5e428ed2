#include "base/errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/utf8.h"
#include "restride/status.h"

namespace restride {
namespace {

constexpr char kReasonPayload[] = "restride.v1/reason";
constexpr char kRequestIdPayload[] = "restride.v1/request-id";
constexpr char kStoragePayload[] = "restride.v1/storage";

absl::Status WithPayload(absl::Status status, const char* key, std::string_view text) {
  // From a view: Clang 18 and later cannot link to Cord(std::string&&) in an Abseil built by GCC.
  const absl::Cord payload(absl::string_view(text.data(), text.size()));
  if (!text.empty()) status.SetPayload(key, payload);
  return status;
}

}  // namespace

std::string ErrorReason(const absl::Status& status) {
  return std::string(status.GetPayload(kReasonPayload).value_or(absl::Cord()));
}

std::string ErrorRequestId(const absl::Status& status) {
  return std::string(status.GetPayload(kRequestIdPayload).value_or(absl::Cord()));
}

namespace internal {
namespace {

std::pair<absl::StatusCode, std::string_view> CodeAndName(Reason reason) {
  using enum absl::StatusCode;
  switch (reason) {
    case Reason::kInvalidRequest:
      return {kInvalidArgument, "INVALID_REQUEST"};
    case Reason::kUnknownField:
      return {kInvalidArgument, "UNKNOWN_FIELD"};
    case Reason::kSizeMismatch:
      return {kInvalidArgument, "SIZE_MISMATCH"};
    case Reason::kLimitExceeded:
      return {kResourceExhausted, "LIMIT_EXCEEDED"};
    case Reason::kOverMemoryBudget:
      return {kResourceExhausted, "OVER_MEMORY_BUDGET"};
    case Reason::kOutOfMemory:
      return {kResourceExhausted, "OUT_OF_MEMORY"};
    case Reason::kBusy:
      return {kUnavailable, "BUSY"};
    case Reason::kDraining:
      return {kUnavailable, "DRAINING"};
    case Reason::kFileNotFound:
      return {kNotFound, "FILE_NOT_FOUND"};
    case Reason::kTensorNotFound:
      return {kNotFound, "TENSOR_NOT_FOUND"};
    case Reason::kOutsideDataRoot:
      return {kPermissionDenied, "OUTSIDE_DATA_ROOT"};
    case Reason::kNoDataRoot:
      return {kFailedPrecondition, "NO_DATA_ROOT"};
    case Reason::kFileUnreadable:
      return {kFailedPrecondition, "FILE_UNREADABLE"};
    case Reason::kFileUnwritable:
      return {kFailedPrecondition, "FILE_UNWRITABLE"};
    case Reason::kSourceChanged:
      return {kFailedPrecondition, "SOURCE_CHANGED"};
    case Reason::kStorageTimeout:
      return {kUnavailable, "STORAGE_TIMEOUT"};
    case Reason::kStorageFailed:
      return {kFailedPrecondition, "STORAGE_FAILED"};
    case Reason::kBadToken:
      return {kUnauthenticated, "BAD_TOKEN"};
  }
  __builtin_unreachable();
}

// Messages go into string fields, and a client drops a reply whose text is not UTF-8. Libraries put
// a file's bytes into their own messages, so quoting is not enough.
std::string WithStrayBytesEscaped(std::string_view text) {
  std::string escaped;
  for (;;) {
    const size_t good = Utf8PrefixBytes(text);
    escaped.append(text.substr(0, good));
    if (good == text.size()) return escaped;
    absl::StrAppendFormat(&escaped, "\\x%02x", static_cast<uint8_t>(text[good]));
    text.remove_prefix(good + 1);
  }
}

}  // namespace

absl::Status MakeError(Reason reason, const std::string& message) {
  const auto [code, name] = CodeAndName(reason);
  return WithReason(absl::Status(code, WithStrayBytesEscaped(message)), name);
}

absl::Status WithReason(absl::Status status, std::string_view reason) {
  return WithPayload(std::move(status), kReasonPayload, reason);
}

absl::Status WithRequestId(absl::Status status, std::string_view id) {
  return WithPayload(std::move(status), kRequestIdPayload, id);
}

bool IsInterruption(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         absl::IsDeadlineExceeded(status) || absl::IsResourceExhausted(status) ||
         status.GetPayload(kStoragePayload).has_value();
}

absl::Status AsFaultOfStorage(absl::Status status) {
  return WithPayload(std::move(status), kStoragePayload, "yes");
}

bool IsFaultOfData(const absl::Status& status) {
  const std::string reason = ErrorReason(status);
  const auto is = [&reason](Reason one) { return reason == CodeAndName(one).second; };
  return is(Reason::kLimitExceeded) || (!reason.empty() && !IsInterruption(status) &&
                                        !is(Reason::kSourceChanged) && !is(Reason::kNoDataRoot));
}

absl::Status Reworded(const absl::Status& status, const std::string& message) {
  absl::Status reworded(status.code(), WithStrayBytesEscaped(message));
  status.ForEachPayload([&reworded](absl::string_view key, const absl::Cord& value) {
    reworded.SetPayload(key, value);
  });
  return reworded;
}

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return Reworded(status, absl::StrFormat("%s: %s", context, status.message()));
}

std::string Shortened(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  while (max_bytes > 0 && (text[max_bytes] & 0xC0) == 0x80) --max_bytes;
  return std::string(text.substr(0, max_bytes)) + "...";
}

std::string Quoted(std::string_view text) {
  const std::string escaped = absl::Utf8SafeCHexEscape(Shortened(text, 160));
  return absl::StrCat("\"", WithStrayBytesEscaped(escaped), "\"");
}

}  // namespace internal
}  // namespace restride
