#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "s3/keys.h"
#include "s3/listing.h"
#include "tests/support/testing.h"

namespace restride::internal::s3 {
namespace {

using testing::ElementsAre;

// Answers as ListObjectsV2 does, in pages of any length.
struct KeyStore {
  absl::StatusOr<KeyPage> Page(const KeyQuery& query) {
    ++requests;
    KeyPage page;
    std::string after = query.token.empty() ? query.start_after : query.token.substr(1);
    const int64_t size = std::min(query.most_keys, random.Between(least_page, most_page));
    for (auto at = keys.lower_bound(std::max(after, query.prefix));
         at != keys.end() && at->first.starts_with(query.prefix); ++at) {
      if (at->first == after) continue;
      const size_t slash = at->first.find('/', query.prefix.size());
      const bool rolled_up = query.one_level && slash != std::string::npos;
      const std::string name = rolled_up ? at->first.substr(0, slash + 1) : at->first;
      if (name != after && std::ssize(page.keys) == size) {
        page.token = ">" + after;
        break;
      }
      if (name != after) page.keys.push_back({after = name, rolled_up ? 0 : at->second});
    }
    return page;
  }

  // Each page is a listing of its own. A folder has a slash here, and an unusable key a mark.
  std::vector<std::string> List(bool all_levels, int64_t page_size) {
    std::vector<std::string> shown;
    Listing listing{"top/", all_levels, "", page_size};
    for (bool more = true; std::exchange(more, false);) {
      int64_t count = 0;
      std::string last;
      const auto add = [&](const FolderEntry& entry) {
        if (entry.kind == FolderEntry::Kind::kUnusable) {
          shown.push_back("!" + entry.name);
          return true;
        }
        if ((more = count++ == page_size)) return false;
        last = entry.name;
        shown.push_back(entry.kind == FolderEntry::Kind::kFolder ? last + "/" : last);
        return true;
      };
      EXPECT_THAT(ListKeys([this](const KeyQuery& query) { return Page(query); }, listing, add),
                  IsOk());
      listing.after = last;
    }
    return shown;
  }

  std::map<std::string, int64_t> keys;
  int64_t least_page = KeyQuery::kMostKeys;
  int64_t most_page = KeyQuery::kMostKeys;
  int64_t requests = 0;
  Random random{0};
};

// As a tree of folders with these files would be listed.
std::vector<std::string> TreeOf(const std::map<std::string, int64_t>& keys, bool all_levels) {
  std::map<std::vector<std::string>, bool> is_file;
  for (const auto& [key, bytes] : keys) {
    if (!key.starts_with("top/")) continue;
    std::vector<std::string> parts = absl::StrSplit(key.substr(4), '/');
    if (!parts.back().empty()) is_file[parts] = true;
    for (parts.pop_back(); !parts.empty(); parts.pop_back()) is_file.emplace(parts, false);
  }
  std::vector<std::string> names;
  for (const auto& [parts, file] : is_file) {
    if (all_levels || parts.size() == 1)
      names.push_back(absl::StrJoin(parts, "/") + (file ? "" : "/"));
  }
  return names;
}

TEST(BucketListing, HasTheOrderOfATreeHoweverItsPagesFall) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    KeyStore store{.keys = {{"top", 1}, {"top-", 1}, {"top0/a", 1}},
                   .least_page = 0,
                   .most_page = random.Pick({2, 9, 80, 1000})};
    for (int64_t count = random.Between(0, 400); count > 0; --count) {
      std::string key = "top";
      for (int64_t depth = random.Between(1, 3); depth > 0; --depth) {
        key += random.Pick({"/a", "/a", "/a", "/b", "/\xC3\xA9"});
        for (int64_t more = random.Between(0, 4); more > 0; --more) {
          key += random.Pick({"-", ".", " ", "0", "a"});
        }
      }
      store.keys[random.OneIn(10) ? key + "/" : key] = 1;
    }
    for (const bool all_levels : {false, true}) {
      ASSERT_EQ(store.List(all_levels, random.Pick({3, 50, 10000})), TreeOf(store.keys, all_levels))
          << "seed " << seed << ", all levels " << all_levels;
    }
  }
}

TEST(BucketListing, TakesAboutARequestForEachThousandKeys) {
  KeyStore store;
  for (int i = 0; i < 20000; ++i) {
    store.keys[absl::StrFormat("top/class-%03d/img-%05d.jpg", i / 50, i)] = 1;
  }
  EXPECT_EQ(store.List(true, 100000).size(), 20400);
  EXPECT_LE(store.requests, 25);
}

TEST(BucketListing, CountsKeysToWhichNoPathLeads) {
  KeyStore store{
      .keys = {{"top/", 0}, {"top//x", 1}, {"top/../y", 1}, {"top/a/./z", 1}, {"top/b", 1}}};
  EXPECT_THAT(store.List(false, 10), ElementsAre("!/", "!../", "a/", "b"));
  EXPECT_THAT(store.List(true, 10), ElementsAre("!/x", "!../y", "a/", "!a/./z", "b"));
}

TEST(BucketListing, FailsRatherThanDropKeysThatComeOutOfOrder) {
  const auto source = [](const KeyQuery& query) -> absl::StatusOr<KeyPage> {
    return query.token.empty() ? KeyPage{{{"m", 1}}, "more"} : KeyPage{{{"c", 1}}, ""};
  };
  EXPECT_THAT(ListKeys(source, {}, [](const FolderEntry&) { return true; }),
              Fails("STORAGE_FAILED", "in order"));
}

TEST(BucketListing, DecodesKeysOnlyIfTheStoreHasEncodedThem) {
  const auto name = [](const std::string& more) {
    return KeyPage::Parse(
               "<ListBucketResult><Contents><Key>a+%2B%zz&amp;%41</Key><Size>1</Size></Contents>" +
                   more + "</ListBucketResult>",
               {})
        .value()
        .keys.at(0)
        .name;
  };
  EXPECT_EQ(name("<EncodingType>url</EncodingType>"), "a +%zz&A");
  EXPECT_EQ(name(""), "a+%2B%zz&%41");
}

TEST(BucketListing, RefusesAPageThatCannotBeTrusted) {
  for (const auto& [content, words] : std::map<std::string, std::string>{
           {"<IsTruncated>true</IsTruncated>", "how its listing goes on"},
           {"<Contents><Key>top/a</Key></Contents>", "without its size"},
           {"<Contents><Key>topple</Key><Size>1</Size></Contents>", "another folder"},
           {"<Contents>", "malformed"}}) {
    EXPECT_THAT(KeyPage::Parse("<ListBucketResult>" + content + "</ListBucketResult>", {"top/"}),
                Fails("STORAGE_FAILED", words));
  }
}

TEST(BucketKeys, NoSpellingOfAPathLeavesItsTop) {
  EXPECT_EQ(PlainPathOf("./a//b/../c/").value(), "a/c");
  EXPECT_EQ(PlainPathOf("a/..").value(), "");
  EXPECT_EQ(PlainPathOf("%2e%2e/.../a\\b").value(), "%2e%2e/.../a\\b");
  for (const char* path : {"..", "/a", "a/../../a", "./../a", "a\\..\\..\\b", ".. /a"}) {
    EXPECT_THAT(PlainPathOf(path), Fails("OUTSIDE_DATA_ROOT", "")) << path;
  }
}

}  // namespace
}  // namespace restride::internal::s3
