#ifndef RESTRIDE_CLIENT_CLI_OUTPUT_FILE_H_
#define RESTRIDE_CLIENT_CLI_OUTPUT_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/output.h"
#include "storage/file.h"

namespace restride::cli {

// A file that appears whole or not at all. It grows under a temporary name beside its destination,
// which is removed on destruction and on the signals that end a command. One may exist at a time.
class OutputFile final : public Output {
 public:
  static absl::StatusOr<std::unique_ptr<Output>> Create(const std::string& path);
  ~OutputFile() override;

  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  absl::Status WriteAt(int64_t offset, absl::Span<const std::byte> data) override;
  absl::Status Commit() override;

 private:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}

  absl::Status Failure(int error_number) const;

  std::string path_;
  std::string destination_;  // with links followed
  std::string temporary_;    // empty unless that file exists
  bool replaces_ = false;
  internal::Descriptor descriptor_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_OUTPUT_FILE_H_
