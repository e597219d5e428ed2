// How errors are made and passed on.
#ifndef RESTRIDE_BASE_ERRORS_H_
#define RESTRIDE_BASE_ERRORS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

namespace restride::internal {

// Each has one status code and one published name; see errors.cc.
enum class Reason : uint8_t {
  kInvalidRequest,
  kUnknownField,
  kSizeMismatch,
  kLimitExceeded,
  kOverMemoryBudget,
  kOutOfMemory,
  kBusy,
  kDraining,
  kFileNotFound,
  kTensorNotFound,
  kOutsideDataRoot,
  kNoDataRoot,
  kFileUnreadable,
  kFileUnwritable,
  kSourceChanged,
  kStorageTimeout,
  kStorageFailed,
  kBadToken,
};
inline constexpr Reason kLastReason = Reason::kBadToken;

absl::Status MakeError(Reason reason, const std::string& message);

// These attach what arrived as text.
absl::Status WithReason(absl::Status status, std::string_view reason);
absl::Status WithRequestId(absl::Status status, std::string_view id);

// Whether it says nothing of the data: the call has been stopped, or storage or memory has failed
// it. It must never pass for a file that is absent or damaged.
bool IsInterruption(const absl::Status& status);

// Marks an error that storage gave for a reason of its own, which may pass.
absl::Status AsFaultOfStorage(absl::Status status);

// Whether an error is that of what a source holds or lacks, and so would come again.
bool IsFaultOfData(const absl::Status& status);

// The same error with another message.
absl::Status Reworded(const absl::Status& status, const std::string& message);

template <typename... Args>
absl::Status Error(Reason reason, const absl::FormatSpec<Args...>& format, const Args&... args) {
  return MakeError(reason, absl::StrFormat(format, args...));
}

template <typename... Args>
absl::Status Invalid(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return MakeError(Reason::kInvalidRequest, absl::StrFormat(format, args...));
}

// Puts "context: " before the message of an error, and keeps the rest.
absl::Status Annotate(const absl::Status& status, std::string_view context);

// Cuts `text` between two characters, and ends it with dots, if it has more than `max_bytes`.
std::string Shortened(std::string_view text, size_t max_bytes);

// Outside text made fit for a message: in quotes, escaped, and cut short if it is long.
std::string Quoted(std::string_view text);

}  // namespace restride::internal

#define RETURN_IF_ERROR(expression)                           \
  do {                                                        \
    if (absl::Status failure = (expression); !failure.ok()) { \
      return failure;                                         \
    }                                                         \
  } while (false)

#define RESTRIDE_JOIN_INNER(a, b) a##b
#define RESTRIDE_JOIN(a, b) RESTRIDE_JOIN_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define RESTRIDE_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return std::move(result).status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, expression) \
  RESTRIDE_ASSIGN_OR_RETURN(RESTRIDE_JOIN(result_, __LINE__), target, expression)

// The same, for an error that should name the field it is about.
#define ASSIGN_OR_ANNOTATE(target, expression, context) \
  ASSIGN_OR_RETURN(target, ::restride::internal::AnnotateResult((expression), (context)))

namespace restride::internal {

template <typename Result>
Result AnnotateResult(Result result, std::string_view context) {
  if (result.ok()) return result;
  return Annotate(result.status(), context);
}

}  // namespace restride::internal

#endif  // RESTRIDE_BASE_ERRORS_H_
