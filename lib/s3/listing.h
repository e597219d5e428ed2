// The folders of a bucket, which has only keys.
#ifndef RESTRIDE_S3_LISTING_H_
#define RESTRIDE_S3_LISTING_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "storage/storage.h"

namespace restride::internal::s3 {

// For one page of ListObjectsV2.
struct KeyQuery {
  static constexpr int64_t kMostKeys = 1000;

  std::string prefix;
  bool one_level = false;  // a folder then comes as one key, which ends with its slash
  int64_t most_keys = kMostKeys;
  std::string start_after{};
  std::string token{};  // from the page before
  int repeats = 0;      // of that token

  std::string Encoded() const;
  // Fails if the store keeps coming back to the same page.
  absl::Status GoOn(std::string next_token);
};

struct KeyPage {
  struct Key {
    std::string name;
    int64_t bytes = 0;
  };

  static absl::StatusOr<KeyPage> Parse(std::string_view xml, const KeyQuery& query);

  std::vector<Key> keys;  // in no order; there may be none, and yet a next page
  std::string token;      // empty if this page is the last
};

using KeySource = absl::FunctionRef<absl::StatusOr<KeyPage>(const KeyQuery&)>;

absl::StatusOr<bool> HasKeys(KeySource source, const std::string& prefix);

struct Listing {
  std::string prefix;  // empty, or with a slash at its end
  bool all_levels = false;
  std::string after{};
  int64_t expected_entries = KeyQuery::kMostKeys;
};

// As Storage::List and ListAllLevels. Where a file and a folder have one name, the entry is the
// file's, and what the folder holds follows it. A key to which no path leads is unusable.
absl::Status ListKeys(KeySource source, const Listing& listing, Storage::EntryVisitor visit);

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_LISTING_H_
