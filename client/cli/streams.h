// Pipes, devices and inherited descriptors, which go only from front to back.
#ifndef RESTRIDE_CLIENT_CLI_STREAMS_H_
#define RESTRIDE_CLIENT_CLI_STREAMS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/file.h"

namespace restride::cli {

// It decides what "-" stands for.
enum class Direction : uint8_t { kIn, kOut };

// Whether `path` is "-", a name such as /dev/stdout or /dev/fd/3, or a pipe. To write to, a device
// is one too; to read, it may have no end.
bool IsStream(const std::string& path, Direction direction);

bool IsTerminal(const std::string& path, Direction direction);

// Whether text on standard output would land among what is written to `path`.
bool SharesStandardOutput(const std::string& path);

// Waits for the other end of a named pipe. Errors here name no path.
absl::StatusOr<internal::Descriptor> OpenStream(const std::string& path, Direction direction);

// If the reader has left, this ends the process in silence, by SIGPIPE.
absl::Status WriteAll(int descriptor, std::string_view data);

// The next bytes, in `buffer`. Empty at the end.
absl::StatusOr<std::string_view> ReadSome(int descriptor, std::string& buffer);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_STREAMS_H_
