#ifndef RESTRIDE_CLIENT_CLI_RESULT_WRITER_H_
#define RESTRIDE_CLIENT_CLI_RESULT_WRITER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/byte_range.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/cpp/result_cursor.h"
#include "codecs/png_writer.h"
#include "restride/client.h"

namespace restride::cli {

enum class FileKind : uint8_t { kNpy, kSafetensors, kRaw, kPng };

// By the path's ending.
std::optional<FileKind> OutputKind(const std::string& path);

// Writes results to a file as they arrive. Only .safetensors takes several, and uses their names
// and the attributes. Without a kind it writes .npy, or .safetensors for a dtype that .npy lacks.
class ResultWriter final : public Sink {
 public:
  ResultWriter(std::optional<FileKind> kind, std::vector<std::string> names, Attributes attributes,
               Output& file, Progress& progress)
      : kind_(kind),
        names_(std::move(names)),
        attributes_(std::move(attributes)),
        file_(file),
        progress_(progress) {}

  absl::Status Begin(const ResultInfo& info) override;
  absl::Status Write(absl::Span<const std::byte> data) override;
  absl::Status Finish();

 private:
  absl::Status BeginNpy(const TensorSpec& spec);
  absl::Status BeginSafetensors(const std::vector<TensorSpec>& specs);
  absl::Status BeginPng(const TensorSpec& spec);
  absl::Status WriteHeader(const std::string& header);

  const std::optional<FileKind> kind_;
  const std::vector<std::string> names_;
  const Attributes attributes_;
  Output& file_;
  Progress& progress_;
  std::unique_ptr<internal::PngWriter> png_;
  std::vector<internal::ByteRange> unwritten_;  // of the file, for each result
  internal::ResultCursor cursor_;
  int64_t done_ = 0;
  int64_t total_ = 0;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_RESULT_WRITER_H_
