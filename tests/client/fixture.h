// A real server on a socket of its own, and a client of it.
#ifndef RESTRIDE_TESTS_CLIENT_FIXTURE_H_
#define RESTRIDE_TESTS_CLIENT_FIXTURE_H_

#include <filesystem>
#include <fstream>
#include <functional>

#include "restride/client.h"
#include "restride/plan.h"
#include "server/server.h"
#include "tests/support/testing.h"

namespace restride::client_test {

inline constexpr int64_t kMiB = 1 << 20;

// Calls `interrupt` once, after the first data.
class InterruptedSink final : public Sink {
 public:
  explicit InterruptedSink(std::function<absl::Status()> interrupt)
      : interrupt_(std::move(interrupt)) {}

  absl::Status Begin(const ResultInfo& /*info*/) override {
    ++begun;
    return absl::OkStatus();
  }

  absl::Status Write(absl::Span<const std::byte> more) override {
    data.insert(data.end(), more.begin(), more.end());
    return interrupt_ ? std::exchange(interrupt_, nullptr)() : absl::OkStatus();
  }

  absl::Status Report(const SampleReport& report) override {
    reasons.emplace_back(report.sample, ErrorReason(report.status));
    return absl::OkStatus();
  }

  int begun = 0;
  Bytes data;
  std::vector<std::pair<int64_t, std::string>> reasons;  // by sample, as they were reported

 private:
  std::function<absl::Status()> interrupt_;
};

class ClientTest : public testing::Test {
 protected:
  ClientTest() {
    std::filesystem::create_directories(root_);
    options_.listen = "unix:" + root_ + "/socket";
    options_.data_root = root_;
    options_.memory_budget = 32 * kMiB;
    options_.log_level = "error";
    Restart();
  }
  ~ClientTest() override { std::filesystem::remove_all(root_); }

  void Restart() {
    server_.reset();
    server_ = *server::Server::Start(options_);
  }

  RemoteFile Save(const TensorSpec& spec, const Bytes& data,
                  const std::string& path = "x.bin") const {
    std::ofstream(root_ + "/" + path)
        .write(reinterpret_cast<const char*>(data.data()), std::ssize(data));
    return {.path = path, .dtype = spec.dtype, .raw_shape = spec.shape};
  }

  static Bytes Locally(const TensorView& x, absl::Span<const Operation> operations) {
    const Plan plan = *Plan::Create(x.spec, operations);
    Bytes output(plan.output_bytes());
    EXPECT_THAT(plan.Execute(x.data, absl::MakeSpan(output)), IsOk());
    return output;
  }

  const std::string root_ = testing::TempDir() + std::to_string(std::random_device()());
  server::Options options_;
  std::unique_ptr<server::Server> server_;
  const Client client_ = *Client::Connect("unix:" + root_ + "/socket");
};

}  // namespace restride::client_test

#endif  // RESTRIDE_TESTS_CLIENT_FIXTURE_H_
