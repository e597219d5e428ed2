#ifndef RESTRIDE_CLIENT_CLI_OUTPUT_H_
#define RESTRIDE_CLIENT_CLI_OUTPUT_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace restride::cli {

// Where a result goes. Each byte is written once. No reader sees all of them before Commit.
class Output {
 public:
  virtual ~Output() = default;
  virtual absl::Status WriteAt(int64_t offset, absl::Span<const std::byte> data) = 0;
  virtual absl::Status Commit() = 0;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_OUTPUT_H_
