#include "formats/file_set.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "formats/npy.h"
#include "tests/support/testing.h"

namespace restride::internal {
namespace {

// Files in one folder in memory, with a count of all that is asked of them.
class CountingStorage final : public Storage {
 public:
  struct Stored {
    std::string content;
    FileState state;
  };

  Stored& Put(const std::string& path, const std::string& content) {
    const absl::Time long_ago = absl::FromUnixSeconds(1000);
    return files_[path] = {content,
                           {.identity = {1, ++inodes_},
                            .size = std::ssize(content),
                            .version = absl::StrFormat("%x", content.size()),
                            .touched = long_ago}};
  }

  Profile profile() const override { return {.waits = waits, .reads_in_flight = 8}; }

  absl::StatusOr<FileState> Stat(const std::string& path) const override {
    ++stats;
    if (path.empty()) return FileState{.kind = FileState::Kind::kFolder, .size = inodes_};
    if (!files_.contains(path)) return Error(Reason::kFileNotFound, "no such file");
    return files_.at(path).state;
  }

  absl::StatusOr<std::unique_ptr<StorageFile>> Open(const std::string& path,
                                                    const FileState* /*earlier*/) const override {
    if (!files_.contains(path)) return Error(Reason::kFileNotFound, "no such file");
    ++opens;
    RETURN_IF_ERROR(open_fault);
    return std::make_unique<Opened>(*this, files_.at(path));
  }

  absl::Status Scan(const std::string& /*path*/, NameVisitor visit) const override {
    ++scans;
    for (auto at = files_.rbegin(); at != files_.rend(); ++at)
      RETURN_IF_ERROR(visit(at->first, true));
    return absl::OkStatus();
  }

  mutable std::atomic<int64_t> stats = 0, opens = 0, open_now = 0, bytes_read = 0, scans = 0;
  bool waits = false;
  absl::Status open_fault;
  absl::Status read_fault;

 private:
  class Opened final : public StorageFile {
   public:
    Opened(const CountingStorage& storage, const Stored& stored)
        : storage_(storage), content_(stored.content), state_(stored.state) {
      ++storage_.open_now;
    }
    ~Opened() override { --storage_.open_now; }

    const FileState& state() const override { return state_; }

    absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override {
      storage_.bytes_read += std::ssize(out);
      content_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
      return storage_.read_fault;
    }

   private:
    const CountingStorage& storage_;
    const std::string& content_;
    FileState state_;
  };

  std::map<std::string, Stored> files_;
  int64_t inodes_ = 0;
};

std::string AsBytes(int64_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }

std::string NpyOf(int64_t value) { return *MakeNpyHeader({Dtype::kInt64, {}}) + AsBytes(value); }

// The tensor called `prefix` and a number holds that number.
std::string SafetensorsOf(int count, const std::string& prefix = "t") {
  std::string header;
  std::string data;
  for (int i = 0; i < count; ++i) {
    absl::StrAppendFormat(&header, R"(%s"%s%d":{"dtype":"I64","shape":[],"data_offsets":[%d,%d]})",
                          i == 0 ? "{" : ",", prefix, i, 8 * i, (8 * i) + 8);
    data += AsBytes(i);
  }
  return AsBytes(std::ssize(header) + 1) + header + "}" + data;
}

absl::StatusOr<int64_t> ValueOf(const OpenTensor& tensor) {
  int64_t value = 0;
  RETURN_IF_ERROR(tensor.node->Read(0, {reinterpret_cast<std::byte*>(&value), sizeof value}, {}));
  return value;
}

class FileSetTest : public testing::Test {
 protected:
  static constexpr int kKept = KeptFiles::kFirst + KeptFiles::kLatest;

  // File "i" holds i.
  std::vector<OpenTensor> OpenFiles(int count) {
    std::vector<OpenTensor> tensors;
    tensors.reserve(count);
    for (int i = 0; i < count; ++i) {
      storage_.Put(absl::StrCat(i), NpyOf(i));
      tensors.push_back(files_.Open(absl::StrCat(i), {}, "").value());
    }
    return tensors;
  }

  // Whether a call of its own has to parse the header to open the tensor.
  bool Parses(const std::string& path, const std::string& name = "t0") {
    storage_.bytes_read = 0;
    EXPECT_THAT(FileSet(storage_, &cache_, nullptr).Open(path, {.name = name}, ""), IsOk());
    return storage_.bytes_read > HeaderInput::kStartBytes;
  }

  // All pages, each as by a call of its own.
  std::vector<std::string> ListInPages(HeaderCache& cache) {
    std::vector<std::string> names;
    for (size_t before = 1; before != names.size();) {
      before = names.size();
      const auto add = [&](const FolderEntry& entry) {
        names.push_back(entry.name);
        return names.size() < before + 100;
      };
      const Cover cover = [](int64_t) { return absl::OkStatus(); };
      EXPECT_THAT(storage_.List({"", names.empty() ? "" : names.back(), 100, cache, cover}, add),
                  IsOk());
    }
    return names;
  }

  CountingStorage storage_;
  HeaderCache cache_{1 << 20};
  FileSet files_{storage_, nullptr, nullptr};
};

TEST_F(FileSetTest, OpensAndParsesAFileOnceForAllItsTensors) {
  constexpr int kCount = 32768;
  const int64_t size = storage_.Put("m", SafetensorsOf(kCount)).state.size;
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(*ValueOf(*files_.Open("m", {.name = absl::StrCat("t", i)}, "")), i);
  }
  EXPECT_THAT(files_.CheckUnchanged(), IsOk());
  EXPECT_EQ(storage_.stats, 1);
  EXPECT_EQ(storage_.opens, 1);
  EXPECT_EQ(storage_.bytes_read, size + HeaderInput::kStartBytes);
}

TEST_F(FileSetTest, ManyThreadsReadManyFilesWithFewOpen) {
  constexpr int kCount = 5000;
  constexpr int kThreads = 4;
  const std::vector<OpenTensor> tensors = OpenFiles(kCount);
  EXPECT_EQ(storage_.stats, 0);
  EXPECT_EQ(storage_.opens, kCount);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) {
    threads.emplace_back([&, seed] {
      Random random(seed);
      for (int step = 0; step < kCount; ++step) {
        const int64_t i = random.Between(0, random.OneIn(2) ? 2 * kKept : kCount - 1);
        ASSERT_EQ(ValueOf(tensors[i]).value_or(-1), i);
        ASSERT_LE(storage_.open_now, kKept + (2 * kThreads));
      }
    });
  }
}

TEST_F(FileSetTest, FilesThatMustBeWaitedForOpenTogetherAndAreReadOnce) {
  constexpr int kCount = 200;
  for (int i = 0; i < kCount; ++i) storage_.Put(absl::StrCat(i), NpyOf(i));
  storage_.waits = true;
  FileSet files(storage_, &cache_, nullptr, [](int64_t) { return true; });
  const auto open_and_read = [&](int64_t i) {
    ASSIGN_OR_RETURN(const OpenTensor tensor, files.Open(absl::StrCat(i / 3), {}, ""));
    EXPECT_EQ(ValueOf(tensor).value_or(-1), i / 3);
    return absl::OkStatus();
  };
  EXPECT_THAT(storage_.ForEach(int64_t{3} * kCount + 30, open_and_read),
              Fails("FILE_NOT_FOUND", "\"200\""));
  EXPECT_EQ(storage_.opens, kCount);
  EXPECT_EQ(storage_.bytes_read, kCount * std::ssize(NpyOf(0)));
  EXPECT_EQ(storage_.open_now, 0);
}

TEST_F(FileSetTest, ReadsInARowReopenOnce) {
  const std::vector<OpenTensor> tensors = OpenFiles(100);
  storage_.opens = 0;
  for (int i = 0; i < 10; ++i) EXPECT_EQ(*ValueOf(tensors[50]), 50);
  EXPECT_EQ(storage_.opens, 1);
}

TEST_F(FileSetTest, AFileThatIsAnotherWhenReopenedIsNotRead) {
  const std::vector<OpenTensor> tensors = OpenFiles(100);
  storage_.Put("50", NpyOf(-1));
  EXPECT_THAT(ValueOf(tensors[50]), Fails("SOURCE_CHANGED", "\"50\""));
  EXPECT_THAT(files_.CheckUnchanged(), Fails("SOURCE_CHANGED", "\"50\""));
}

TEST_F(FileSetTest, FaultsNameThePathAndAreNotTakenForChanges) {
  const std::vector<OpenTensor> tensors = OpenFiles(100);
  storage_.read_fault = Error(Reason::kFileUnreadable, "bad disk");
  EXPECT_THAT(ValueOf(tensors[0]), Fails("FILE_UNREADABLE", "\"0\": bad disk"));
  storage_.open_fault = Error(Reason::kBusy, "no descriptors");
  EXPECT_THAT(ValueOf(tensors[50]), Fails("BUSY", "\"50\": no descriptors"));
}

TEST_F(FileSetTest, CoversAllTheHeadersThatItHolds) {
  int asked = 0;
  FileSet files(storage_, nullptr, [&asked](int64_t bytes) {
    ++asked;
    return bytes < (4 << 20) ? absl::OkStatus() : Error(Reason::kOverMemoryBudget, "too much");
  });
  absl::Status status;
  int opened = 0;
  for (; opened < 5000 && status.ok(); ++opened) {
    storage_.Put(absl::StrCat(opened), SafetensorsOf(10));
    status = files.Open(absl::StrCat(opened), {.name = "t0"}, "").status();
  }
  EXPECT_THAT(status, Fails("OVER_MEMORY_BUDGET", "too much"));
  EXPECT_GT(opened, 1000);
  EXPECT_LT(asked, 50);
}

TEST_F(FileSetTest, TheCacheServesOnlyTheSameStateOfAFile) {
  CountingStorage::Stored& stored = storage_.Put("m", SafetensorsOf(500));
  EXPECT_TRUE(Parses("m"));
  EXPECT_FALSE(Parses("m"));
  stored.content = SafetensorsOf(500, "u");
  stored.state.touched += absl::Nanoseconds(1);
  EXPECT_TRUE(Parses("m", "u0"));
}

TEST_F(FileSetTest, TheCacheRemembersThatRawDataHasNoFormat) {
  storage_.Put("raw", std::string(1 << 20, 'x'));
  for (const bool first : {true, false}) {
    storage_.bytes_read = 0;
    const TensorChoice bytes{.dtype = Dtype::kUint8, .raw_shape = Shape{-1}};
    EXPECT_THAT(FileSet(storage_, &cache_, nullptr).Open("raw", bytes, ""), IsOk());
    EXPECT_EQ(storage_.bytes_read > 0, first);
  }
}

TEST_F(FileSetTest, TheCacheSkipsAFileThatCouldChangeUnseen) {
  storage_.Put("m", SafetensorsOf(500)).state.touched = absl::Now() + absl::Hours(1);
  EXPECT_TRUE(Parses("m"));
  EXPECT_TRUE(Parses("m"));
}

TEST_F(FileSetTest, TheCacheDropsWhatWasUsedLeastRecently) {
  for (const char* path : {"a", "b", "c"}) storage_.Put(path, SafetensorsOf(1600));  // two fit
  EXPECT_TRUE(Parses("a") && Parses("b"));
  EXPECT_FALSE(Parses("a"));
  EXPECT_TRUE(Parses("c"));
  EXPECT_FALSE(Parses("a"));
  EXPECT_TRUE(Parses("b"));
}

TEST_F(FileSetTest, AFolderIsScannedOnceForEachCacheful) {
  std::vector<std::string> names;
  names.reserve(20'000);
  for (int i = 0; i < 20'000; ++i) storage_.Put(names.emplace_back(absl::StrCat(i)), "");
  std::ranges::sort(names);
  for (const auto& [capacity, scans] : {std::pair{4 << 20, 1}, {1 << 20, 3}}) {
    HeaderCache cache(capacity);
    storage_.scans = 0;
    EXPECT_EQ(ListInPages(cache), names);
    EXPECT_GE(storage_.scans, scans);
    EXPECT_LE(storage_.scans, 2 * scans);
  }
}

}  // namespace
}  // namespace restride::internal
