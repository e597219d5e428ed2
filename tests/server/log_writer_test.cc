#include "server/telemetry/log_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string>

#include "gtest/gtest.h"
#include "storage/file.h"

namespace restride::server {
namespace {

std::string LossNotice(int64_t lines) { return "lost " + std::to_string(lines) + "\n"; }

// The parameter holds the flags of the end that is written.
class LogWriterTest : public testing::TestWithParam<int> {
 protected:
  LogWriterTest() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    reading_ = internal::Descriptor(ends[0]);
    writing_ = internal::Descriptor(ends[1]);
    fcntl(writing_.get(), F_SETFL, GetParam());
  }

  std::string Read(size_t bytes) const {
    std::string text(bytes, '\0');
    for (size_t done = 0; done < bytes;) done += read(reading_.get(), &text[done], bytes - done);
    return text;
  }

  internal::Descriptor reading_;
  internal::Descriptor writing_;
};

TEST_P(LogWriterTest, FlushedLinesAreThereToRead) {
  LogWriter writer(writing_.get(), LossNotice);
  fcntl(reading_.get(), F_SETFL, O_NONBLOCK);
  for (int i = 0; i < 100; ++i) {
    writer.Write("one\n");
    writer.Write("two\n");
    writer.Flush(std::chrono::hours(1));
    std::array<char, 16> text{};
    ASSERT_EQ(read(reading_.get(), text.data(), text.size()), 8);
    ASSERT_STREQ(text.data(), "one\ntwo\n");
  }
}

TEST_P(LogWriterTest, CountsWhatAStoppedReaderMissesAndTellsItLater) {
  LogWriter writer(writing_.get(), LossNotice);
  // The first line is more than the pipe holds, so the thread is stuck in it.
  const std::string first(LogWriter::kMaxQueuedBytes - 5, 'x');
  writer.Write(first);
  Read(1);
  writer.Write("kept\n");
  for (int i = 0; i < 10'000; ++i) {
    writer.Write("dropped\n");
    writer.Flush(std::chrono::milliseconds(100));  // a wait for each would pass the test's timeout
  }
  EXPECT_EQ(writer.dropped_lines(), 10'000);
  Read(first.size() - 1);
  EXPECT_EQ(Read(16), "lost 10000\nkept\n");
  writer.Flush(std::chrono::hours(1));
}

INSTANTIATE_TEST_SUITE_P(BlockingOrNot, LogWriterTest, testing::Values(0, O_NONBLOCK));

TEST(LogWriter, CountsLinesThatAFullDiskRefuses) {
  const internal::Descriptor full(open("/dev/full", O_WRONLY | O_CLOEXEC));
  LogWriter writer(full.get(), LossNotice);
  for (int i = 0; i < 3; ++i) writer.Write("line\n");
  writer.Flush(std::chrono::hours(1));
  EXPECT_EQ(writer.dropped_lines(), 3);
}

}  // namespace
}  // namespace restride::server
