#include "s3/listing.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/errors.h"
#include "s3/keys.h"
#include "s3/refusal.h"
#include "s3/signature.h"
#include "s3/xml.h"

namespace restride::internal::s3 {
namespace {

// Beside those that are expected, since the last of a page may have to wait for the next.
constexpr int64_t kSpareKeys = 32;
constexpr int kMostRepeats = 16;
constexpr std::string_view kLastCharacter = "\xF4\x8F\xBF\xBF";

std::string FormDecoded(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = text[at] == '+' ? ' ' : text[at];
    if (text[at] == '%' && at + 2 < text.size()) {
      const char* const digits = text.data() + at + 1;
      uint8_t value = 0;
      if (std::from_chars(digits, digits + 2, value, 16).ptr == digits + 2) {
        byte = value;
        at += 2;
      }
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

// In which a folder comes just before what it holds. A bucket has "a.txt" between "a" and "a/b".
struct TreeOrder {
  bool operator()(std::string_view a, std::string_view b) const {
    const auto [in_a, in_b] = std::ranges::mismatch(a, b);
    if (in_a == a.end() || in_b == b.end()) return in_b != b.end();
    const auto rank = [](char c) { return c == '/' ? -1 : static_cast<uint8_t>(c); };
    return rank(*in_a) < rank(*in_b);
  }
};

// Turns the bucket's order into that of a tree, and holds about a page for that. All names here
// are without the listing's prefix, and a folder's is empty or ends with a slash.
class KeyLister {
 public:
  KeyLister(KeySource source, const Listing& listing, Storage::EntryVisitor visit)
      : source_(source), listing_(listing), visit_(visit), shown_(listing.after) {}

  // What follows a path is in the path itself, then in the rest of its folder, and so on upwards.
  absl::Status Run() {
    const std::string& after = listing_.after;
    std::vector<std::string> way;  // to `after`, as far as it is plain
    bool arrived = after.empty();
    for (size_t begin = 0; !arrived;) {
      const size_t end = std::min(after.find('/', begin), after.size());
      const std::string name = after.substr(begin, end - begin);
      if (!IsPlainName(name) || !IsUtf8(name) || end > kLongestKey) break;
      way.push_back(after.substr(0, end));
      begin = end + 1;
      arrived = end == after.size() || !listing_.all_levels;
    }
    if (way.empty() || listing_.all_levels) {
      RETURN_IF_ERROR(Walk(way.empty() ? "" : way.back() + "/", ""));
    }
    for (; !way.empty(); way.pop_back()) {
      const std::string& done = way.back();
      walked_.insert(done + "/");
      RETURN_IF_ERROR(Walk(done.substr(0, done.rfind('/') + 1), done));
    }
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kLongestKey = 1024;
  using Names = std::map<std::string, int64_t, TreeOrder>;  // with their sizes

  absl::Status Walk(const std::string& folder, const std::string& start_after) {
    const std::string& prefix = listing_.prefix;
    KeyQuery query{.prefix = prefix + folder,
                   .one_level = !listing_.all_levels,
                   .start_after = start_after.empty() ? "" : prefix + start_after};
    for (Names waiting; goes_on_;) {
      const int64_t expected = listing_.expected_entries - count_;
      query.most_keys =
          expected > 0 ? std::min(expected + kSpareKeys, KeyQuery::kMostKeys) : KeyQuery::kMostKeys;
      ASSIGN_OR_RETURN(KeyPage page, source_(query));
      std::string last;
      for (KeyPage::Key& key : page.keys) {
        key.name.erase(0, prefix.size());
        last = std::max(last, key.name);
        if (TreeOrder()(shown_, key.name)) {
          waiting.emplace(std::move(key.name), key.bytes);
        } else if (key.name != shown_ && TreeOrder()(listing_.after, key.name) &&
                   key.name != folder && !WalkedAround(key.name, folder)) {
          return StoreFault(
              "does not list keys in order, which a directory bucket does not either");
        }
      }
      if (page.token.empty()) {
        Show(waiting, waiting.end());
        break;
      }
      RETURN_IF_ERROR(query.GoOn(std::move(page.token)));
      RETURN_IF_ERROR(ShowSettled(waiting, folder, last, query.most_keys / 2));
      if (const auto done = WalkedAround(last, folder)) {
        std::string beyond = prefix + *done + std::string(kLastCharacter);
        if (beyond <= std::max(prefix + last, query.start_after)) continue;
        query.start_after = std::move(beyond);
        query.token.clear();
      }
    }
    return absl::OkStatus();
  }

  // Shows what no later page can come before. Only a folder can, whose name is the start of the
  // last key so far, where a character that is less than a slash follows. Rather than let
  // many names wait, it asks whether there is such a folder.
  absl::Status ShowSettled(Names& waiting, const std::string& folder, const std::string& last,
                           int64_t most_waiting) {
    const size_t open = WalkedAround(last, folder).value_or(last).size();
    for (size_t begin = folder.size(), end = begin; end < open && goes_on_; ++end) {
      const bool is_plain = IsPlainName(std::string_view(last).substr(begin, end - begin));
      if (last[end] == '/' && !is_plain) break;
      if (last[end] == '/') begin = end + 1;
      if (static_cast<uint8_t>(last[end]) >= '/' || !is_plain) continue;
      const std::string earlier = last.substr(0, end + 1).replace(end, 1, "/");
      if (walked_.contains(earlier) || !IsUtf8(earlier) || IsPassed(earlier)) continue;
      Show(waiting, waiting.lower_bound(earlier));
      if (std::ssize(waiting) <= most_waiting || !goes_on_) return absl::OkStatus();
      RETURN_IF_ERROR(Enter(earlier));
      walked_.insert(earlier);
    }
    Show(waiting, waiting.upper_bound(last));
    return absl::OkStatus();
  }

  absl::Status Enter(const std::string& folder) {
    if (listing_.all_levels) return Walk(folder, "");
    ASSIGN_OR_RETURN(const bool exists, HasKeys(source_, listing_.prefix + folder));
    if (exists) ShowKey(folder, 0);
    return absl::OkStatus();
  }

  // Whether all that it could hold came before the listing's start.
  bool IsPassed(const std::string& folder) const {
    return TreeOrder()(folder, listing_.after) && !listing_.after.starts_with(folder);
  }

  // The folder within `top` that has the name, if there is one of which nothing is left to show.
  std::optional<std::string> WalkedAround(const std::string& name, const std::string& top) const {
    for (size_t slash = name.find('/', top.size()); slash != std::string::npos;
         slash = name.find('/', slash + 1)) {
      std::string folder = name.substr(0, slash + 1);
      if (walked_.contains(folder) || IsPassed(folder)) return folder;
    }
    return std::nullopt;
  }

  void Show(Names& waiting, Names::iterator end) {
    for (auto at = waiting.begin(); at != end; at = waiting.erase(at))
      ShowKey(at->first, at->second);
  }

  // With the folders on the way to it that have not been shown.
  void ShowKey(const std::string& key, int64_t bytes) {
    using Kind = FolderEntry::Kind;
    for (size_t begin = 0; begin < key.size();) {
      const size_t end = std::min(key.find('/', begin), key.size());
      const std::string name = key.substr(begin, end - begin);
      if (!IsPlainName(name) || !IsUtf8(name)) return ShowEntry({key, Kind::kUnusable});
      if (end == key.size()) return ShowEntry({key, Kind::kFile, bytes});
      ShowEntry({key.substr(0, end), Kind::kFolder});
      if (!listing_.all_levels) return;
      begin = end + 1;
    }
  }

  void ShowEntry(FolderEntry entry) {
    if (!goes_on_ || !TreeOrder()(shown_, entry.name)) return;
    goes_on_ = visit_(entry);
    ++count_;
    shown_ = std::move(entry.name);
  }

  const KeySource source_;
  const Listing& listing_;
  const Storage::EntryVisitor visit_;
  std::string shown_;             // last
  std::set<std::string> walked_;  // folders that were shown before the pages had reached them
  int64_t count_ = 0;             // of entries shown
  bool goes_on_ = true;
};

}  // namespace

std::string KeyQuery::Encoded() const {
  Fields fields{{"list-type", "2"},
                {"encoding-type", "url"},
                {"max-keys", std::to_string(most_keys)},
                {"prefix", prefix}};
  if (one_level) fields.emplace_back("delimiter", "/");
  if (!token.empty()) fields.emplace_back("continuation-token", token);
  if (token.empty() && !start_after.empty()) fields.emplace_back("start-after", start_after);
  return EncodeQuery(std::move(fields));
}

absl::Status KeyQuery::GoOn(std::string next_token) {
  repeats = next_token == token ? repeats + 1 : 0;
  token = std::move(next_token);
  return repeats < kMostRepeats ? absl::OkStatus()
                                : StoreFault("gives one page of a listing again and again");
}

absl::StatusOr<KeyPage> KeyPage::Parse(std::string_view xml, const KeyQuery& query) {
  constexpr std::string_view kRoot = "ListBucketResult/";
  KeyPage page;
  Key key{"", -1};
  std::optional<bool> truncated;
  bool encoded = false;
  const bool well_formed = VisitXml(xml, [&](const std::string& path, const std::string& text) {
    if (!path.starts_with(kRoot)) return;
    const std::string_view field = std::string_view(path).substr(kRoot.size());
    if (field == "Contents/Key") key.name = text;
    if (field == "Contents/Size" && !absl::SimpleAtoi(text, &key.bytes)) key.bytes = -1;
    if (field == "Contents") page.keys.push_back(std::exchange(key, {"", -1}));
    if (field == "CommonPrefixes/Prefix") page.keys.push_back({text});
    if (field == "IsTruncated") truncated = !absl::EqualsIgnoreCase(text, "false");
    if (field == "NextContinuationToken") page.token = text;
    if (field == "EncodingType") encoded = text == "url";
  });
  if (!well_formed) return StoreFault("sent a listing that is malformed");
  for (Key& listed : page.keys) {
    if (encoded) listed.name = FormDecoded(listed.name);
    if (listed.bytes < 0) return StoreFault("listed a key without its size");
    if (!listed.name.starts_with(query.prefix)) return StoreFault("listed a key of another folder");
  }
  if (truncated == false) page.token.clear();
  if (truncated == true && page.token.empty()) {
    return StoreFault("does not say how its listing goes on, as ListObjectsV2 must");
  }
  return page;
}

absl::StatusOr<bool> HasKeys(KeySource source, const std::string& prefix) {
  for (KeyQuery query{.prefix = prefix, .one_level = true, .most_keys = 1};;) {
    ASSIGN_OR_RETURN(KeyPage page, source(query));
    if (!page.keys.empty() || page.token.empty()) return !page.keys.empty();
    RETURN_IF_ERROR(query.GoOn(std::move(page.token)));
  }
}

absl::Status ListKeys(KeySource source, const Listing& listing, Storage::EntryVisitor visit) {
  return KeyLister(source, listing, visit).Run();
}

}  // namespace restride::internal::s3
