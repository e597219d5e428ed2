#ifndef RESTRIDE_SERVER_RPC_TOKENS_H_
#define RESTRIDE_SERVER_RPC_TOKENS_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"

namespace restride::server {

// Who makes a call.
struct Caller {
  std::string name{};    // may be empty
  std::string folder{};  // all that it can reach of the data root; empty for the whole

  bool operator==(const Caller&) const = default;
};

// The bearer tokens that the server takes. Until the first Set, everybody passes. Thread-safe.
class Tokens {
 public:
  struct Summary {
    int64_t tokens = 0;
    int64_t without_folder = 0;
    bool looks_like_comment = false;  // the file is one word, which starts with #
  };

  // `text` is that of a token file. Errors name a line, and quote nothing of it. They add and
  // change no token, but revoke those that no longer start a line.
  absl::StatusOr<Summary> Set(std::string_view text);

  void RevokeAll();

  // `authorization` is the value of that header, or empty.
  absl::StatusOr<Caller> Check(std::string_view authorization) const;

 private:
  // The time that it takes to find a digest tells nothing about any token.
  using Digest = std::array<unsigned char, 32>;
  using Callers = std::map<Digest, Caller>;

  static Digest DigestOf(std::string_view token);
  // `words` are those of one line, and at least one.
  static absl::Status AddLine(const std::vector<std::string>& words, Callers& callers);
  static absl::StatusOr<Callers> ParseLines(std::string_view text);
  void RevokeThoseMissingFrom(std::string_view text);

  mutable internal::Mutex mutex_;
  std::optional<Callers> callers_ ABSL_GUARDED_BY(mutex_);
  bool may_look_like_comment_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_RPC_TOKENS_H_
