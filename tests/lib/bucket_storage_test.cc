#include "s3/bucket_storage.h"

#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/errors.h"
#include "tests/support/testing.h"

namespace restride::internal::s3 {
namespace {

// Takes the place of the network, on a real client's thread. Every key has the same content.
class FakeNetwork final : public HttpClient {
 public:
  enum class Fault : uint8_t { kNone, kThrottle, kCut, kReset, kIgnoreRange, kLate };

  void Post(std::function<void()> task, absl::Duration delay) override {
    thread_->Post(std::move(task), delay);
  }

  void Start(const HttpRequest& request, std::shared_ptr<HttpReceiver> receiver) override {
    using enum Fault;
    ++requests;
    in_flight_.insert(receiver.get());
    const Fault fault = faulty && random_.OneIn(3)
                            ? random_.Pick({kThrottle, kCut, kReset, kIgnoreRange, kLate})
                            : kNone;
    Post(
        [=, this] {
          if (!in_flight_.contains(receiver.get())) return;
          absl::Status end = Answer(request, fault, *receiver);
          in_flight_.erase(receiver.get());
          receiver->OnEnd(std::move(end));
        },
        absl::Milliseconds(fault == kLate ? 150 : random_.Between(0, 2)));
  }

  void Cancel(const HttpReceiver& receiver) override { in_flight_.erase(&receiver); }
  int connecting() const override { return 0; }

  const Bytes content = Random(0).Data(300 << 10);
  std::atomic<bool> faulty = false;
  std::atomic<int> version = 0;
  std::atomic<int> requests = 0;

 private:
  // It pays no heed to If-Match.
  absl::Status Answer(const HttpRequest& request, Fault fault, HttpReceiver& receiver) const {
    if (fault == Fault::kReset) return absl::UnavailableError("reset");
    if (fault == Fault::kThrottle) {
      receiver.OnHead({503});
      return absl::OkStatus();
    }
    const std::string asked(HttpResponse{.headers = request.headers}.Header("Range"));
    ByteRange range{0, std::ssize(content)};
    HttpResponse head{200, {{"etag", absl::StrCat("\"", version.load(), "\"")}}};
    if (fault != Fault::kIgnoreRange) {
      range = Overlap(
          range, {std::stoll(asked.substr(6)), std::stoll(asked.substr(asked.find('-') + 1)) + 1});
      head.status = 206;
      head.headers.emplace_back("content-range", absl::StrFormat("bytes %d-%d/%d", range.begin,
                                                                 range.end - 1, content.size()));
    }
    head.headers.emplace_back("content-length", absl::StrCat(range.size()));
    if (!receiver.OnHead(head)) return absl::OkStatus();
    if (fault == Fault::kCut) range.end -= (range.size() + 1) / 2;
    for (int64_t at = range.begin; at < range.end; at += 7000) {
      const size_t size = std::min<int64_t>(7000, range.end - at);
      if (!receiver.OnBody({reinterpret_cast<const char*>(content.data() + at), size}))
        return absl::OkStatus();
    }
    return fault == Fault::kCut ? absl::UnavailableError("cut") : absl::OkStatus();
  }

  Random random_{1};
  std::set<const HttpReceiver*> in_flight_;
  const std::unique_ptr<HttpClient> thread_ = HttpClient::Create().value();
};

class BucketStorageTest : public testing::Test {
 protected:
  Dispatcher::Parts MakeParts() {
    auto network = std::make_unique<FakeNetwork>();
    network_ = network.get();
    return {{"http://store", "store", "/bucket", "store"},
            "region",
            CredentialKeeper::Start({}, {.anonymous = true, .on_renewal = nullptr}).value(),
            nullptr,
            std::move(network)};
  }

  BucketStorage Call(const Waiter& waiter = {}) { return {dispatcher_, "bucket", "top/", waiter}; }

  Bytes ContentAt(int64_t offset, int64_t size) const {
    return {network_->content.begin() + offset, network_->content.begin() + offset + size};
  }

  FakeNetwork* network_ = nullptr;
  Dispatcher dispatcher_{MakeParts()};
};

TEST_F(BucketStorageTest, CallsGetTheRightBytesThroughFaultsWhileOthersWalkAway) {
  network_->faulty = true;
  std::vector<std::jthread> calls;
  calls.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    calls.emplace_back([this, seed] {
      const BucketStorage storage = Call({.patience = absl::Seconds(60)});
      const auto begin = [&](int64_t i) -> Pending<absl::Status> {
        Random random((seed * 1000) + i);
        const FirstRead first{random.Between(0, 100000), random.Between(0, 100000)};
        return [this, random, opening = storage.BeginOpen(absl::StrCat(i), first)]() mutable {
          ASSIGN_OR_RETURN(const std::unique_ptr<StorageFile> file, opening());
          const int64_t offset = random.Between(0, 150000);
          Bytes out(random.Between(0, 150000), kDirt);
          Pending<absl::Status> read = file->BeginRead(offset, absl::MakeSpan(out));
          if (random.OneIn(3)) {
            absl::SleepFor(absl::Microseconds(random.Between(0, 2000)));
            return absl::OkStatus();
          }
          RETURN_IF_ERROR(read());
          EXPECT_TRUE(out == ContentAt(offset, std::ssize(out)));
          return absl::OkStatus();
        };
      };
      EXPECT_THAT(storage.BeginEach(40, begin), IsOk());
    });
  }
}

TEST_F(BucketStorageTest, WhatWasBegunIsFinishedOnTheCallersThread) {
  const BucketStorage storage = Call();
  const std::thread::id caller = std::this_thread::get_id();
  const auto begin = [&](int64_t i) -> Pending<absl::Status> {
    return [&, opening = storage.BeginOpen(absl::StrCat(i), {.bytes = 1 << 20})]() mutable {
      ASSIGN_OR_RETURN(const std::unique_ptr<StorageFile> file, opening());
      EXPECT_TRUE(file->is_in_memory());
      EXPECT_EQ(std::this_thread::get_id(), caller);
      return file->ReadString(0, file->size()).status();
    };
  };
  EXPECT_THAT(storage.BeginEach(100, begin), IsOk());
  EXPECT_LE(network_->requests, 105);
}

TEST_F(BucketStorageTest, ACallNeverSeesASecondVersion) {
  const BucketStorage storage = Call();
  const std::unique_ptr<StorageFile> file = storage.Open("a", nullptr).value();
  ++network_->version;
  EXPECT_THAT(file->ReadString(0, 10), Fails("SOURCE_CHANGED", ""));
  EXPECT_THAT(storage.Open("./a", nullptr), Fails("SOURCE_CHANGED", ""));
  EXPECT_NE(Call().Stat("a").value().version, file->state().version);
}

}  // namespace
}  // namespace restride::internal::s3
