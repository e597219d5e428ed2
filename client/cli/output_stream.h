#ifndef RESTRIDE_CLIENT_CLI_OUTPUT_STREAM_H_
#define RESTRIDE_CLIENT_CLI_OUTPUT_STREAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "client/cli/output.h"
#include "client/cli/scratch_file.h"
#include "storage/file.h"

namespace restride::cli {

// A pipe, a device or an inherited descriptor. The last byte waits for Commit, so that a reader
// finds the result of a failed command cut short.
class OutputStream final : public Output {
 public:
  static absl::StatusOr<std::unique_ptr<Output>> Open(const std::string& path);

  absl::Status WriteAt(int64_t offset, absl::Span<const std::byte> data) override;
  absl::Status Commit() override;

 private:
  OutputStream(internal::Descriptor descriptor, std::string context)
      : descriptor_(std::move(descriptor)), context_(std::move(context)) {}

  absl::Status Append(std::string_view data);
  absl::Status SendAllBut(size_t count);

  const internal::Descriptor descriptor_;
  const std::string context_;  // of errors
  int64_t appended_ = 0;
  std::string unsent_;
  // From the first write that is out of order: all that follows the appended bytes.
  std::optional<ScratchFile> rest_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_OUTPUT_STREAM_H_
