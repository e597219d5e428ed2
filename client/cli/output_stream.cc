#include "client/cli/output_stream.h"

#include "base/errors.h"
#include "client/cli/streams.h"

namespace restride::cli {

absl::StatusOr<std::unique_ptr<Output>> OutputStream::Open(const std::string& path) {
  const std::string context =
      "cannot write to " + (path == "-" ? "standard output" : internal::Quoted(path));
  ASSIGN_OR_ANNOTATE(internal::Descriptor descriptor, OpenStream(path, Direction::kOut), context);
  return std::unique_ptr<Output>(new OutputStream(std::move(descriptor), context));
}

absl::Status OutputStream::WriteAt(int64_t offset, absl::Span<const std::byte> data) {
  if (data.empty()) return absl::OkStatus();
  const std::string_view bytes(reinterpret_cast<const char*>(data.data()), data.size());
  if (!rest_) {
    if (offset == appended_) return Append(bytes);
    ASSIGN_OR_RETURN(rest_, ScratchFile::Create());
  }
  return rest_->WriteAt(offset - appended_, bytes);
}

absl::Status OutputStream::Commit() {
  if (rest_) {
    const internal::Descriptor rest = std::move(*rest_).Finish();
    std::string buffer;
    while (true) {
      ASSIGN_OR_RETURN(const std::string_view data, ReadSome(rest.get(), buffer));
      if (data.empty()) break;
      RETURN_IF_ERROR(Append(data));
    }
  }
  return SendAllBut(0);
}

absl::Status OutputStream::Append(std::string_view data) {
  constexpr size_t kPipeBytes = 64 << 10;
  appended_ += std::ssize(data);
  unsent_ += data;
  return unsent_.size() > kPipeBytes ? SendAllBut(1) : absl::OkStatus();
}

absl::Status OutputStream::SendAllBut(size_t count) {
  const std::string_view ready(unsent_.data(), unsent_.size() - count);
  RETURN_IF_ERROR(internal::Annotate(WriteAll(descriptor_.get(), ready), context_));
  unsent_.erase(0, ready.size());
  return absl::OkStatus();
}

}  // namespace restride::cli
